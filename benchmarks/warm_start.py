"""A retraining from yesterday's run, beside one from scratch.

    python benchmarks/warm_start.py data/food_kitchen --out runs/warm

The old run has the events before the date by which nine tenths had happened. The other two have all
events, on the same split. A run that is already in `--out` is not trained again. The time is the
processor's, for the whole of `hr.fit`, with the items' text cached.
"""

import argparse
import time
from pathlib import Path

import _papers
import torch

import hyperrec as hr
from hyperrec.console import Reporter
from hyperrec.data import make_split
from hyperrec.recipes import make_recipe


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--runs", nargs="+", default=["old", "scratch", "warm"])
    arguments = parser.parse_args()
    data = _papers.load(arguments.data)
    times = data.interactions["timestamp"]
    earlier = data.interactions[times < times.quantile(0.9)]
    old = hr.Dataset(earlier, data.items[data.items["item"].isin(earlier["item"])], basket="")

    print("| run | epochs | test ndcg@10 | validation ndcg@10 | seconds |\n|---|---|---|---|---|")
    for name in arguments.runs:
        source = arguments.out / "old" if name == "warm" else None
        if not (folder := arguments.out / name).exists():
            rows = old if name == "old" else data
            make_recipe().load(make_split(rows), torch.device("cpu"), Reporter(False))  # the text
            started = time.process_time()
            run = _papers.fit(rows, warm_start=source)
            run.manifest.seconds["processor"] = time.process_time() - started
            run.save(folder)
        run = hr.load_run(folder)
        figures = " | ".join(f"{run.evaluate()[part]['ndcg@10']:.4f}" for part in ("test", "valid"))
        seconds = run.manifest.seconds["processor"]
        print(f"| {name} | {len(run.manifest.log)} | {figures} | {seconds:.0f} |", flush=True)


if __name__ == "__main__":
    main()
