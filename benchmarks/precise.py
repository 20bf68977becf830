"""PRECISE's stages and ablations in each scenario, as rows of a Markdown table.

    python benchmarks/precise.py data/food_kitchen stages
    python benchmarks/precise.py data/food_kitchen "mean pooling" "text frozen"

`stages` trains one universal model, and every targeted row starts from it. The ablations are
universal models. Each cell is test NDCG@10, with validation's in brackets.
"""

import argparse
import time
from typing import Any

import _papers

import hyperrec as hr

UNIVERSAL = {"targeted.epochs": 0}
ABLATIONS = {
    "mean pooling": {"model.experts": 0},
    "text frozen": {"model.thaw": "never"},
    "text thawed at once": {"model.thaw": "always"},
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("rows", nargs="+", choices=["stages", *ABLATIONS])
    parser.add_argument("--epochs", type=int, help="in place of the default, to save time")
    parser.add_argument("--device", default="cpu")
    arguments = parser.parse_args()
    data = _papers.load(arguments.data)

    def row(name: str, settings: dict[str, Any], source: hr.Run | None = None) -> hr.Run:
        started, settings = time.perf_counter(), settings | {"train.epochs": arguments.epochs}
        options = {"warm_start": source, "device": arguments.device}
        run = _papers.fit(data, "precise", settings=settings, **options)
        figures = (run.evaluate(scenario=scenario) for scenario in [*data.scenarios, None])
        cells = [f"{f['test']['ndcg@10']:.4f} ({f['valid']['ndcg@10']:.4f})" for f in figures]
        print(f"| {name} | {' | '.join(cells)} | {time.perf_counter() - started:.0f} |", flush=True)
        return run

    header = ["model", *data.scenarios, "all", "seconds"]
    print(f"| {' | '.join(header)} |\n|{'---|' * len(header)}")
    for name in arguments.rows:
        if name != "stages":
            row(name, UNIVERSAL | ABLATIONS[name])
            continue
        universal = row("universal", UNIVERSAL)
        for start in ("universal", "scratch"):
            for negatives in ("items", "users"):
                targeted = {"only": True, "keep": "always", "start": start, "negatives": negatives}
                row(
                    f"targeted from {start}, against {negatives}", {"targeted": targeted}, universal
                )


if __name__ == "__main__":
    main()
