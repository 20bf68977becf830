"""Which rows of two exports of one log are the same event."""

import numpy as np
import pandas as pd

from hyperrec.data import Vocabulary
from hyperrec.data.cuts import DAY
from hyperrec.data.groups import first_rows

_PRECISIONS = (DAY, 60, 1, 1e-3, 1e-6)
"""In seconds, to which exports write their dates."""


def pair_codes(
    tables: tuple[pd.DataFrame, pd.DataFrame], nodes: dict[str, Vocabulary]
) -> np.ndarray:
    """For the rows of both tables in turn, a number that those of one user and item share."""
    user, item = (np.concatenate([nodes[n].nums(t[n]) for t in tables]) for n in ("user", "item"))
    return first_rows(user, item)


def found_in(key: np.ndarray, old: int, times: np.ndarray | None, dated: bool) -> np.ndarray:
    """Marks the later rows that one of the first `old` rows stands for. Each stands for one.

    Rows are alike if they share `key` and any `times`. Dates are compared as coarsely as either
    side writes them, whether it has cut off or rounded the fractions of a second.
    """
    if times is None or not dated:
        return _paired(key if times is None else first_rows(key, pd.Series(times)), old)[old:]
    micro = np.round(times * 1e6).astype(np.int64)
    step = max(_precision(side) for side in (micro[:old], micro[old:]))
    found = _paired(first_rows(key, pd.Series(micro // step)), old)
    if 1 < step <= 10**6:
        left = np.flatnonzero(~found)
        rounded = first_rows(key[left], pd.Series((micro[left] + step // 2) // step))
        found[left] = _paired(rounded, int((left < old).sum()))
    return found[old:]


def _precision(micro: np.ndarray) -> int:
    steps = (round(seconds * 1e6) for seconds in _PRECISIONS)
    return next(step for step in steps if not (micro % step).any())


def _paired(key: np.ndarray, old: int) -> np.ndarray:
    """Marks the rows of each side that have a partner on the other, the earliest first."""
    sides = key[:old], key[old:]
    counts = [np.bincount(side, minlength=len(key)) for side in sides]
    places = [pd.Series(side).groupby(side).cumcount().to_numpy() for side in sides]
    return np.concatenate([places[0] < counts[1][sides[0]], places[1] < counts[0][sides[1]]])
