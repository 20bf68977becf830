"""The time of each call that serves a saved run, with its reranker and without.

    python benchmarks/serving.py runs/beauty

Each call is made for 500 random users, after one call that lays out the run. Use an idle machine.
"""

import argparse
import time
from collections.abc import Callable, Iterable

import numpy as np

import hyperrec as hr


def milliseconds(call: Callable[[str], object], users: Iterable[str]) -> str:
    """The median and the 99th percentile."""
    times = []
    for user in users:
        started = time.perf_counter()
        call(user)
        times.append(1000 * (time.perf_counter() - started))
    return " | ".join(f"{x:.1f}" for x in np.quantile(times[1:], [0.5, 0.99]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run")
    run = hr.load_run(parser.parse_args().run)
    past = run.contents.tables["events"].groupby("user")["item"].agg(list)
    past = past.sample(min(len(past), 501), random_state=0)
    candidates = run.recommend(past.index, k=100).groupby("user")["item"].agg(list)
    calls: dict[str, Callable[[str], object]] = {
        "a known user": run.recommend,
        "a raw history": lambda user: run.recommend(history=past[user]),
        "a known user with a session": lambda user: run.recommend(user, history=past.iloc[0][:3]),
        "`rerank`, 100 candidates": lambda user: run.rerank(candidates[user], user=user),
        "`explain`": lambda user: run.explain(user, candidates[user][0]),
    }
    batches = {"all users": True}
    if run.manifest.vectors:
        calls["a known user, not reranked"] = lambda user: run.recommend(user, rerank=False)
        calls["a raw history, not reranked"] = lambda user: run.recommend(
            history=past[user], rerank=False
        )
        batches["all users, not reranked"] = False

    print("| call | median, ms | 99th percentile |\n|---|---|---|")
    for name, call in calls.items():
        print(f"| {name} | {milliseconds(call, past.index)} |", flush=True)
    for name, rerank in batches.items():
        started = time.perf_counter()
        users = run.recommend(rerank=rerank)["user"].nunique()
        print(f"{name}: {users:,} in {time.perf_counter() - started:.1f} s")


if __name__ == "__main__":
    main()
