"""hyperrec beside its peers: the same work on the same threads, one after the other.

    make peers
    python benchmarks/ratios.py propagation
    python benchmarks/ratios.py top-k data/gowalla

Run it on an idle machine. Neither side is charged for imports, reading files or its own metrics.
"""

import argparse
import json
import os
import subprocess
import tempfile
import time
import timeit
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import _papers
import numpy as np
import torch

import hyperrec as hr
from hyperrec.data import Histories, Part, make_split
from hyperrec.data.histories import indicator
from hyperrec.ranking.metrics import per_query
from hyperrec.ranking.top_k import Ranker

HERE = Path(__file__).parent
PEERS = Path(os.environ.get("PEERS_PYTHON", HERE.parent / ".venv-peers/bin/python"))
Rows = Iterator[tuple[str, float]]
"""Who did what, and in how many seconds."""

# The quickest to its best of those tried: see docs/speed.md.
SASREC = {
    "loss": "sampled_softmax",
    "n_negatives": 32,
    "session_max_len": 10,
    "n_factors": 64,
    "n_blocks": 1,
    "n_heads": 2,
    "dropout_rate": 0.3,
    "lr": 0.01,
    "batch_size": 256,
    "precision": "bf16-mixed",
    "similarity_module_kwargs": {"distance": "cosine"},
    "lightning_module_kwargs": {"logits_t": 0.1},
}
ALS = [
    {"factors": 512, "alpha": 50, "regularization": penalty, "iterations": 6}
    for penalty in (100, 60)
]


def ask(peer: str, arrays: Mapping[str, Any], **options: Any) -> dict[str, np.ndarray]:
    # An OpenBLAS that is older than the processor would pick a slow kernel by itself.
    wide = torch.backends.cpu.get_cpu_capability() == "AVX512"
    environment = os.environ | ({"OPENBLAS_CORETYPE": "SkylakeX"} if wide else {})
    environment |= {"DGLBACKEND": "pytorch"}
    with tempfile.TemporaryDirectory() as folder:
        np.savez(Path(folder, "question.npz"), **arrays)
        line = [PEERS, HERE / "peers" / f"{peer}.py", folder, json.dumps(options)]
        subprocess.run(line, env=environment, check=True)
        return dict(np.load(Path(folder, "answer.npz")))


class Data:
    """A data set with its default split, and the training rows as a peer takes them."""

    def __init__(self, path: Path) -> None:
        self.set = data = _papers.load(path)
        split = make_split(data)
        self.train = train = split.rows(Part.TRAIN)
        self.pairs = {"user": data.user_num[train], "item": data.item_num[train]}
        self.shape = len(data.users), len(data.items)
        self.valid, self.test = (Histories.held_out(split, p) for p in (Part.VALID, Part.TEST))
        _papers.fit(hr.Dataset(data.interactions[:500]), settings={"train.epochs": 1})

    def recall(self, users: np.ndarray, items: np.ndarray) -> list[float]:
        """At 20, on validation and on the test."""
        parts = self.valid, self.test
        lists = (Ranker(items)(users[part.user], 20, part.seen)[0] for part in parts)
        pairs = zip(lists, parts, strict=True)
        return [per_query(found, part.targets, 20)["recall"].mean() for found, part in pairs]


def sequential(data: Data) -> Rows:
    """Each of our fits starts from nothing, and the shortest one that gets there is reported."""
    asked = {"asked": data.valid.user, "target": data.valid.target_item}
    peer = ask("rectools_sasrec", data.pairs | asked, epochs=100, patience=5, **SASREC)
    best = peer["scores"].argmax()
    goal = peer["scores"][best]
    yield f"RecTools SASRec: {goal:.4f} after {best + 1} epochs", peer["seconds"][best]
    events = hr.Dataset(data.set.interactions)  # the peer has no catalogue either
    for recipe in ("fused", "sasrec"):
        for epochs in (1, 2, 3, 4, 6, 8, 12, 16, 32):
            started = time.perf_counter()
            settings = {"train.epochs": epochs, "rerank.enabled": False}
            run = _papers.fit(events, recipe, settings=settings)
            seconds = time.perf_counter() - started - run.manifest.seconds["evaluate"]
            if (score := run.evaluate()["valid"]["ndcg@10"]) >= goal:
                break
        yield f"{recipe}: {score:.4f} after {epochs} epochs", seconds


def unordered(data: Data) -> Rows:
    fits = [ask("implicit_als", data.pairs | {"shape": data.shape}, **its) for its in ALS]
    scores = [data.recall(fit["users"], fit["items"]) for fit in fits]
    best = int(np.argmax([valid for valid, _ in scores]))
    yield (
        "implicit ALS {}: {:.4f}, test {:.4f}".format(ALS[best], *scores[best]),
        fits[best]["seconds"],
    )
    train = hr.Dataset(data.set.interactions[data.train], data.set.items, data.set.users)
    for dim in (256, 384, 512, 768, 1024):
        started = time.perf_counter()
        run = _papers.fit(train, "spectral", settings={"model.dim": dim}, split="none")
        seconds = time.perf_counter() - started
        reached = data.recall(*(run.embeddings(node).to_numpy() for node in ("user", "item")))
        if reached[0] >= scores[best][0]:
            break
    yield "spectral, width {}: {:.4f}, test {:.4f}".format(dim, *reached), seconds


def lightgcn(data: Data, batch_size: int = 32_768) -> Rows:
    """Width 64, 3 layers, one negative."""
    for graph in ("csr", "edges"):
        arrays = data.pairs | {"shape": data.shape}
        peer = ask("pyg_lightgcn", arrays, batch_size=batch_size, graph=graph)
        yield f"PyG LightGCN, on {graph}", peer["seconds"]
    settings = {"train": {"epochs": 1, "batch_size": batch_size, "negatives": 1}}
    train = hr.Dataset(data.set.interactions[data.train], data.set.items, data.set.users)
    run = _papers.fit(train, "lightgcn", settings=settings, split="none")
    yield "lightgcn", run.manifest.log[0]["seconds"]


def propagation(_: None) -> Rows:
    """30,000 nodes, 41,000 hyperedges, a million memberships, width 64."""
    torch.manual_seed(0)
    sizes = 30_000, 41_000
    graph = hr.Hypergraph(*(torch.randint(size, [1_000_000]) for size in sizes), *sizes)
    x, probe = torch.randn(sizes[0], 64, requires_grad=True), torch.randn(sizes[0], 64)

    def work() -> tuple[torch.Tensor, ...]:
        y = graph.to_nodes(graph.to_edges(x))
        return y.detach(), *torch.autograd.grad(y, x, probe)

    arrays = {"node": graph.node, "edge": graph.hyperedge, "x": x.detach(), "probe": probe}
    for name, library in (("DGL", "dgl"), ("torch CSR", "csr"), ("PyG HypergraphConv", "pyg")):
        peer = ask("propagation", arrays, library=library)
        torch.testing.assert_close(torch.stack(work()), torch.tensor(peer["results"]))
        yield name, peer["seconds"]
    yield "hyperrec", min(timeit.repeat(work, number=1, repeat=50))


def top_k(data: Data) -> Rows:
    """The top 20 for every user, by ALS vectors of width 128."""
    settings = ALS[0] | {"factors": 128}
    fit = ask("implicit_als", data.pairs | {"shape": data.shape}, **settings)
    users, items, seen = fit["users"], fit["items"], indicator(*data.pairs.values(), data.shape)
    ours = Ranker(items)(users, 20, seen)[0]

    def scores(best: np.ndarray) -> np.ndarray:
        return np.einsum("ud,ukd->uk", users, items[best])

    for library in ("implicit", "faiss"):
        peer = ask("top_k", data.pairs | {"users": users, "items": items}, k=20, library=library)
        np.testing.assert_allclose(scores(peer["best"]), scores(ours), atol=1e-5)
        same = (np.sort(peer["best"]) == np.sort(ours)).all(1).mean()
        yield (
            f"{library}: the same items for {same:.2%} of the users; the rest tie",
            peer["seconds"],
        )
    yield "hyperrec", min(timeit.repeat(lambda: Ranker(items)(users, 20, seen), number=1, repeat=2))


WORKS = {
    "sequential": sequential,
    "unordered": unordered,
    "lightgcn": lightgcn,
    "propagation": propagation,
    "top-k": top_k,
}


def show(rows: Iterable[tuple[str, float]]) -> None:
    print(f"| On {torch.get_num_threads()} threads | Seconds |\n|---|---|", flush=True)
    for name, seconds in rows:
        print(f"| {name} | {seconds:.4g} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", choices=WORKS)
    parser.add_argument("data", type=Path, nargs="?")
    arguments = parser.parse_args()
    if arguments.data is None and arguments.work != "propagation":
        parser.error("this work needs a data folder")
    show(WORKS[arguments.work](arguments.data and Data(arguments.data)))
