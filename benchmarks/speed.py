"""The time of every recipe and every command, from Python and from the command line.

    python benchmarks/speed.py data/instruments --recipes fused sasrec --set train.epochs=2

The commands that need a run use the first recipe's. Run it on an idle machine. A command's time
includes starting Python and importing libraries; a call's does not. The call comes second, and so
finds the text encoded.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import chdir
from functools import partial
from pathlib import Path
from typing import Any

import hyperrec as hr
from hyperrec.recipes import RECIPES


def timed(work: Callable[[], Any]) -> str:
    started = time.perf_counter()
    work()
    return f"{time.perf_counter() - started:.2f}"


def row(name: str, call: Callable[[], Any] | None, *arguments: object) -> None:
    line = [sys.executable, "-m", "hyperrec", *map(str, arguments)]
    command = timed(lambda: subprocess.run(line, capture_output=True, check=True))
    print(f"| {name} | {timed(call) if call else ''} | {command} |", flush=True)


def training(path: Path, recipes: list[str], changes: list[str]) -> None:
    data, settings = hr.load(path), dict(change.split("=") for change in changes)
    hr.fit(
        hr.Dataset(data.interactions[:500]), "sasrec", settings=settings, verbose=False
    )  # imports
    for recipe in recipes:
        # An untrained backbone takes as long to fine-tune, and `pretrain-mpt` has its own figure.
        own = settings | ({"model.backbone": "random"} if recipe == "mpt" else {})
        row(
            f"train `{recipe}`",
            partial(
                hr.fit, path, recipe, settings=own, refit=False, baselines=False, verbose=False
            ),
            *("train", path, "--out", recipe, "--recipe", recipe, "--no-refit", "--no-baselines"),
            *(f"--set={key}={value}" for key, value in own.items()),
        )


def asking(path: Path, folder: str) -> None:
    run, update, report, compare = hr.load_run(folder), hr.update, hr.report, hr.compare
    pairs = run.recommend(k=1)[["user", "item"]]
    pairs.to_csv("pairs.csv", index=False)
    user, item = pairs.iloc[0]
    row("--help", None, "--help")
    row("inspect", lambda: hr.hypergraphs(path), "inspect", path)
    row("evaluate at a new k", lambda: run.evaluate(5), "evaluate", folder, "-k", 5)
    row("recommend, for all", run.recommend, "recommend", folder, "--out", "top.csv")
    row("recommend, for one", lambda: run.recommend(user), "recommend", folder, user)
    row("similar, for all", run.similar, "similar", folder, "--out", "similar.csv")
    row("predict, a pair a user", lambda: run.predict(pairs), "predict", folder, "pairs.csv")
    row("explain", lambda: run.explain(user, item), "explain", folder, user, item)
    row("export", lambda: run.export("vectors"), "export", folder, "--out", "vectors")
    row("update", lambda: update(run, path, verbose=False), "update", folder, path, "--out", "new")
    row("report", lambda: report(run, "report.html"), "report", folder)
    row(
        "compare",
        lambda: compare({"a": [run], "b": [run]}),
        "compare",
        f"a={folder}",
        f"b={folder}",
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--recipes", nargs="+", choices=RECIPES, default=["fused"])
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    parser.add_argument("--only-training", action="store_true")
    arguments = parser.parse_args()
    path = arguments.data.resolve()
    print("| Seconds | Python | Command |\n|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        training(path, arguments.recipes, arguments.set)
        if not arguments.only_training:
            asking(path, arguments.recipes[0])


if __name__ == "__main__":
    main()
