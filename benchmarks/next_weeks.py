"""Recipes that learn from a shop's log up to a date, judged through `recommend` on what followed.

    python benchmarks/next_weeks.py data/online_retail 2011-11-10 fused links buy-again ease

The figures are NDCG@10 of the customers who are known at the date: on all their later purchases; on
those of items that are new to them; and on those after the first week, without and with that week
given to `update`.
"""

import argparse
import time

import pandas as pd
from served import FIGURES, figures

import hyperrec as hr
from hyperrec.data import Feedback
from hyperrec.recipes import RECIPES


def ndcg(run: hr.Run, test: pd.DataFrame, excluded: pd.DataFrame | None = None) -> str:
    lists = run.recommend(test["user"].unique(), k=20, excluded=excluded)
    return f"{figures(lists, test)[FIGURES.index('ndcg@10')]:.4f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("cut", type=pd.Timestamp)
    parser.add_argument("recipes", nargs="+", choices=RECIPES)
    parser.add_argument("--device", default="cpu")
    arguments = parser.parse_args()
    data = hr.load(arguments.data)
    rows, bought = data.interactions, data.feedback == Feedback.TARGET
    before = rows["timestamp"] < arguments.cut
    after_a_week = rows["timestamp"] >= arguments.cut + pd.Timedelta(days=7)
    later = bought & ~before & rows["user"].isin(rows["user"][before])
    pairs = rows[["user", "item"]]
    owned = pairs[before & bought]
    new = later & ~pd.MultiIndex.from_frame(pairs).isin(pd.MultiIndex.from_frame(owned))

    header = ["model", "all", "new items", "after a week", "updated", "seconds to update"]
    print(f"| {' | '.join(header)} |\n|{'---|' * len(header)}")
    for recipe in arguments.recipes:
        options = {"baselines": False, "verbose": False, "device": arguments.device}
        run = hr.fit(hr.Dataset(rows[before]), recipe, **options)
        cells = [ndcg(run, pairs[later]), ndcg(run, pairs[new], owned)]
        cells.append(ndcg(run, pairs[later & after_a_week]))
        started = time.perf_counter()
        run = hr.update(run, hr.Dataset(rows[~before & ~after_a_week]), verbose=False)
        seconds = time.perf_counter() - started
        cells += [ndcg(run, pairs[later & after_a_week]), f"{seconds:.1f}"]
        print(f"| {recipe} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
