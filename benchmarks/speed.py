"""The time of each step of the main job, from Python and from the command line.

    python benchmarks/speed.py data/ml-100k --set train.epochs=5

Run it on an idle machine. A command's time includes starting Python and importing libraries.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import hyperrec as hr
from hyperrec.data import make_split
from hyperrec.tasks import compile_tasks


def timed(work: Callable[[], Any]) -> tuple[Any, str]:
    started = time.perf_counter()
    return work(), f"{time.perf_counter() - started:.2f} s"


def command(*arguments: object) -> str:
    line = [sys.executable, "-m", "hyperrec", *map(str, arguments)]
    process = subprocess.Popen(line, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    (_, status, usage), seconds = timed(lambda: os.wait4(process.pid, 0))
    if status:
        sys.exit(f"failed: {' '.join(line)}")
    return f"{seconds}, {usage.ru_maxrss / 2**20:.1f} GB"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("--recipe", default="fused")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    arguments = parser.parse_args()
    settings = dict(change.split("=") for change in arguments.set)
    options = ["--recipe", arguments.recipe, *(f"--set={change}" for change in arguments.set)]

    with tempfile.TemporaryDirectory() as scratch:
        folder, out = Path(scratch, "run"), Path(scratch, "out")
        # The commands go first, while this process is small: a child starts with its memory.
        shell = {
            "load and compile": command("inspect", arguments.data),
            "train": command("train", arguments.data, "--out", folder, *options),
            "evaluate": command("evaluate", folder, "-k", 10),
            "recommend": command("recommend", folder, "--out", out / "top.csv"),
            "export": command("export", folder, "--out", out),
        }
        fit, python = hr.fit, {}  # imports are not timed here
        data, python["load"] = timed(lambda: hr.load(arguments.data))
        _, python["compile"] = timed(
            lambda: compile_tasks(hr.default_tasks(data), make_split(data))
        )
        run, python["train"] = timed(
            lambda: fit(data, arguments.recipe, settings=settings, verbose=False)
        )
        _, python["evaluate"] = timed(lambda: run.evaluate(10))
        _, python["recommend"] = timed(run.recommend)
        _, python["export"] = timed(lambda: run.export(out))

    python["load and compile"] = f"{python['load']} + {python['compile']}"
    print(f"{data}, {len(run.manifest['log'])} epochs, test: {run.evaluate().get('test')}\n")
    print("| Step | Python | Command line, with peak memory |\n|---|---|---|")
    for step, figure in shell.items():
        print(f"| {step} | {python[step]} | {figure} |")


if __name__ == "__main__":
    main()
