"""Recipes on a shop's log, read with no options and cut at a date, as rows of a Markdown table.

    python benchmarks/shops.py data/online_retail fused buy-again ease --split time:2011-11-10

The figures are NDCG@10 of the measured model; that of its vectors alone is of the known users. The
refit's time stands beside that of all before it.
"""

import argparse

import hyperrec as hr
from hyperrec.recipes import RECIPES


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("recipes", nargs="+", choices=RECIPES)
    parser.add_argument("--split")
    parser.add_argument("--device", default="cpu")
    arguments = parser.parse_args()
    data = hr.load(arguments.data)
    options = {"split": arguments.split, "device": arguments.device}

    header = ["model", "validation", "test", "known users", "new users", "vectors alone"]
    header += ["seconds", "refit"]
    print(f"| {' | '.join(header)} |\n|{'---|' * len(header)}")
    for recipe in arguments.recipes:
        run = hr.fit(data, recipe, baselines=False, verbose=False, **options)
        figures, seconds = run.evaluate(), dict(run.manifest.seconds)
        apart = figures["test"].get("users", {"known": figures["test"]})
        alone = run.manifest.vectors.get("test", {})
        parts = [figures["valid"], figures["test"], apart.get("known"), apart.get("new")]
        parts.append(alone.get("users", {"known": alone})["known"])
        cells = [f"{part['ndcg@10']:.4f}" if part else "" for part in parts]
        refit = seconds.pop("refit", 0)
        times = f"{sum(seconds.values()):.0f} | {refit:.0f}"
        print(f"| {recipe} | {' | '.join(cells)} | {times} |", flush=True)


if __name__ == "__main__":
    main()
