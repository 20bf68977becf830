"""UPRTH, its ablations and the baselines on one data set, as a Markdown table of test figures.

    python benchmarks/accuracy.py data/steam --seeds 3

UPRTH and its ablations run with their defaults. Each baseline also gets a grid, searched on
validation NDCG@10 with the first seed.
"""

import argparse
from typing import Any

import _papers
import numpy as np

import hyperrec as hr

ABLATIONS = {
    "no pretraining": {"pretrain.epochs": 0},
    "fusion by sum": {"model.fusion": "sum"},
    "fusion by concatenation": {"model.fusion": "concat"},
    "no TA layer": {"model.fusion": "none"},
    "no offset": {"model.offset": False},
    "no offset, no pretraining": {"model.offset": False, "pretrain.epochs": 0},
    "no offset, no TA layer": {"model.offset": False, "model.fusion": "none"},
}
LIGHTGCN_GRID = [{"model.layers": layers} for layers in (1, 2, 3)]
KNN_GRID = [
    {"model.neighbours": n, "model.shrink": s} for n in (20, 200, 1000) for s in (0, 10, 100)
]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--patience", type=int, help="for every trained model, to save time")
    arguments = parser.parse_args()
    shared = {"train.patience": arguments.patience} if arguments.patience else {}
    data, seeds = _papers.load(arguments.data), range(arguments.seeds)

    def fit(recipe: str, settings: dict[str, Any], **options: Any) -> hr.Run:
        return _papers.fit(data, recipe, settings=shared | settings, **options)

    def search(recipe: str, grid: list[dict[str, Any]]) -> tuple[hr.Run, dict[str, Any]]:
        tried = ((fit(recipe, settings), settings) for settings in grid)
        return max(tried, key=lambda pair: pair[0].evaluate()["valid"]["ndcg@10"])

    def report(name: str, runs: list[hr.Run], chosen: dict[str, Any] | None = None) -> None:
        cells = [
            name + "".join(f", {key.partition('.')[2]} {v}" for key, v in (chosen or {}).items())
        ]
        for part, metric in [("test", "recall@10"), ("test", "ndcg@10"), ("valid", "ndcg@10")]:
            values = [run.evaluate()[part][metric] for run in runs]
            spread = f" ± {np.std(values, ddof=1):.4f}" if len(values) > 1 else ""
            cells.append(f"{np.mean(values):.4f}{spread}")
        print(f"| {' | '.join(cells)} |", flush=True)

    print("| Model | Recall@10 | NDCG@10 | Validation NDCG@10 |\n|---|---|---|---|")
    for name, settings in {"uprth": {}, **ABLATIONS}.items():
        report(name, [fit("uprth", settings, seed=seed) for seed in seeds])
    first, chosen = search("lightgcn", LIGHTGCN_GRID)
    report("lightgcn", [first, *(fit("lightgcn", chosen, seed=seed) for seed in seeds[1:])], chosen)
    offset = chosen | {"model.offset": True}
    report("lightgcn with the offset", [fit("lightgcn", offset, seed=seed) for seed in seeds])
    pretrained = {seed: fit("uprth", {"pretrain.only": True}, seed=seed) for seed in seeds}
    warm = [fit("lightgcn", chosen, seed=seed, warm_start=run) for seed, run in pretrained.items()]
    report("lightgcn from pretrained tables", warm)
    best, chosen = search("itemknn", KNN_GRID)
    report("itemknn", [best], chosen)
    report("popular", [fit("popular", {})])


if __name__ == "__main__":
    main()
