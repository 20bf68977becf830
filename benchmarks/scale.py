"""How the default's time and memory grow, on data from `long_tail.py`.

    python benchmarks/scale.py data/small data/large

Each step runs in a process of its own, and its memory is that process's peak so far, on Linux.
"""

import argparse
import multiprocessing
import resource
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import _papers

import hyperrec as hr

Figures = dict[str, tuple[float, float]]
"""By step, the seconds and the peak gigabytes."""


def peak() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9


def prepare(data: Path, scratch: Path) -> Figures:
    from hyperrec.data import Folds, make_split
    from hyperrec.tasks import compile_tasks

    started, dataset = time.perf_counter(), hr.load(data)
    figures, started = {"load": (time.perf_counter() - started, peak())}, time.perf_counter()
    split = make_split(dataset, "last")
    compile_tasks(hr.default_tasks(dataset), split, Folds(split, 4, ordered=True))
    return figures | {"split and compile, with 4 folds": (time.perf_counter() - started, peak())}


def train(data: Path, scratch: Path) -> Figures:
    from hyperrec.run.store import CHECKPOINT

    peaks: list[float] = []

    def watch() -> None:  # the checkpoint appears as the epoch ends
        while not (scratch / "run" / CHECKPOINT).exists():
            time.sleep(0.1)
        peaks.append(peak())

    threading.Thread(target=watch, daemon=True).start()
    started = time.perf_counter()
    run = _papers.fit(hr.load(data), settings={"train.epochs": 1}, out=scratch / "run")
    for name, figures in (("fused", "metrics"), ("popular", "popularity")):
        print(f"{name}: test NDCG@10 {getattr(run.manifest, figures)['test']['ndcg@10']:.4f}")
    return {
        "an epoch, with its validation": (run.manifest.log[0]["seconds"], peaks[0]),
        "from the files to the saved run": (time.perf_counter() - started, peak()),
    }


def export(data: Path, scratch: Path) -> Figures:
    load_run, started = hr.load_run, time.perf_counter()
    load_run(scratch / "run").export(scratch / "vectors")
    return {"open the run and export": (time.perf_counter() - started, peak())}


def measure(data: Path, steps: list[Callable[[Path, Path], Figures]]) -> Figures:
    figures: Figures = {}
    with tempfile.TemporaryDirectory() as scratch:
        for step in steps:
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
                figures |= process.submit(step, data, Path(scratch)).result()
            print(figures, file=sys.stderr)
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs=2, type=Path)
    parser.add_argument("--no-training", action="store_true")
    arguments = parser.parse_args()
    steps = [prepare] if arguments.no_training else [prepare, train, export]
    small, large = (measure(data, steps) for data in arguments.data)
    print("| Step | Small | Large | Growth of time | Of memory |\n|---|---|---|---|---|")
    for step in small:
        cells = ["{:.1f} s, {:.1f} GB".format(*figures[step]) for figures in (small, large)]
        cells += [f"{b / a:.1f}" for a, b in zip(small[step], large[step], strict=True)]
        print(f"| {step} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
