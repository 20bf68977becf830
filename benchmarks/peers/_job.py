"""How `ratios.py` talks to a peer: arrays and options in one file, and arrays back in another."""

import json
import sys
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np


def answer(work: Callable[..., dict[str, Any]]) -> None:
    warnings.simplefilter("ignore")
    folder, options = Path(sys.argv[1]), json.loads(sys.argv[2])
    np.savez(folder / "answer.npz", **work(**np.load(folder / "question.npz"), **options))


def fastest(work: Callable[[], Any], repeats: int) -> tuple[float, Any]:
    """The least seconds of some calls, and the last result."""
    times = []
    for _ in range(repeats):
        started, result = time.perf_counter(), work()
        times.append(time.perf_counter() - started)
    return min(times), result
