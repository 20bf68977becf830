"""Recipes judged through `recommend`, after they have learned from every row but the test's.

    python benchmarks/served.py last data/tafeng fused links buy-again
    python benchmarks/served.py sessions data/tmall_sessions fused links
    python benchmarks/served.py given data/taobao fused links

With `last`, each user's last event or basket is the test; with `given`, the rows marked so. With
`sessions`, the folder has `train/` and `queries.csv.gz`, whose histories are asked as raw ones.
"""

import argparse
import time
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import hyperrec as hr
from hyperrec.data import Feedback, Vocabulary
from hyperrec.data.histories import indicator
from hyperrec.ranking.metrics import per_query
from hyperrec.recipes import RECIPES

FIGURES = ["hr@10", "recall@10", "ndcg@10", "hr@20", "mrr@20"]


def cut(protocol: str, path: Path) -> tuple[hr.Dataset, pd.DataFrame, dict[str, Any]]:
    """What to train on, the test's `user` and `item`, and whom to ask `recommend` about."""
    if protocol == "sessions":
        queries = pd.read_csv(path / "queries.csv.gz", dtype=str)
        test = pd.DataFrame({"user": queries.index.astype("str"), "item": queries["target"]})
        return hr.load(path / "train"), test, {"history": queries["history"].str.split()}
    data = hr.load(path)
    rows, moment = data.interactions, pd.Series(data.moment)
    if protocol == "given":
        held_out = rows["split"] == "test"
    else:
        held_out = moment == moment.groupby(data.user_num).transform("max")
    known = rows[~held_out].drop(columns="split", errors="ignore")
    test = rows[held_out & (data.feedback == Feedback.TARGET)][["user", "item"]]
    return hr.Dataset(known), test, {"users": test["user"].unique()}


def figures(lists: pd.DataFrame, test: pd.DataFrame) -> list[float]:
    users, items = (Vocabulary(pd.concat([test[n], lists[n]]).unique()) for n in ("user", "item"))
    ranked = np.full((len(users), 20), -1)
    ranked[users.nums(lists["user"]), lists["rank"] - 1] = items.nums(lists["item"])
    targets = indicator(
        users.nums(test["user"]), items.nums(test["item"]), (len(users), len(items))
    )
    parts = (figure.split("@") for figure in FIGURES)
    return [per_query(ranked, targets, int(k))[name].mean() for name, k in parts]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("protocol", choices=["last", "given", "sessions"])
    parser.add_argument("data", type=Path)
    parser.add_argument("recipes", nargs="+", choices=RECIPES)
    parser.add_argument("--device", default="cpu")
    arguments = parser.parse_args()
    data, test, asked = cut(arguments.protocol, arguments.data)

    header = ["model", *FIGURES, "seconds to fit", "to rank"]
    print(f"| {' | '.join(header)} |\n|{'---|' * len(header)}")
    for recipe in arguments.recipes:
        started = time.perf_counter()
        run = hr.fit(data, recipe, device=arguments.device, baselines=False, verbose=False)
        fitted = time.perf_counter() - started
        for name, rerank in {recipe: True, "its vectors alone": False}.items():
            if rerank or run.manifest.vectors:
                started = time.perf_counter()
                lists = run.recommend(k=20, rerank=rerank, **asked)
                times = f"{fitted:.0f} | {time.perf_counter() - started:.0f}"
                cells = " | ".join(f"{value:.4f}" for value in figures(lists, test))
                print(f"| {name} | {cells} | {times} |", flush=True)


if __name__ == "__main__":
    main()
