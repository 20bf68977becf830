"""How well a run's vectors do when they are narrowed, and in an approximate index.

    python benchmarks/index.py runs/beauty --dims 64 32

The index is FAISS's HNSW with 32 links. Its recall is the share of each query's exact top ten that
it finds, for at most 5,000 known users. NDCG@10 needs a run that was trained with `--no-refit`.
"""

import argparse

import faiss
import numpy as np

import hyperrec as hr
from hyperrec.ranking.evaluation import evaluate
from hyperrec.ranking.outputs import Vectors


def recall(users: np.ndarray, items: np.ndarray, search: int) -> float:
    index = faiss.IndexHNSWFlat(items.shape[1], 32, faiss.METRIC_INNER_PRODUCT)
    index.add(items)
    index.hnsw.efSearch = search
    exact = faiss.knn(users, items, 10, faiss.METRIC_INNER_PRODUCT)[0]
    # By score, so that either of two equal items counts.
    return float((index.search(users, 10)[0] >= exact[:, -1:] - 1e-4).mean())


def ndcg_of(run: hr.Run, dim: int) -> float | None:
    outputs = run.contents.outputs()
    if "test" not in outputs.users:
        return None
    items, users = (x[:, :dim].copy() for x in (outputs.nodes["item"], outputs.users["test"]))
    narrow, queries = (
        Vectors({"item": items}, {}, {"test": users}, {}),
        run.contents.histories("test"),
    )
    return evaluate(narrow, "test", queries, [10], mask_seen=run.manifest.mask_seen)["ndcg@10"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run")
    parser.add_argument("--dims", nargs="*", type=int, default=[64])
    parser.add_argument("--ef-search", type=int, default=64)
    arguments = parser.parse_args()
    run = hr.load_run(arguments.run)
    users, items = (run.embeddings(node).to_numpy() for node in ("user", "item"))
    users = np.random.default_rng(0).permutation(users)[:5000]

    print("| columns | test ndcg@10 | recall of the index |\n|---|---|---|")
    for dim in (items.shape[1], *arguments.dims):
        found = recall(users[:, :dim].copy(), items[:, :dim].copy(), arguments.ef_search)
        ndcg = ndcg_of(run, dim)
        print(f"| {dim} | {'' if ndcg is None else f'{ndcg:.4f}'} | {found:.3f} |", flush=True)


if __name__ == "__main__":
    main()
