"""Rows with equal keys. They are found by sorting, which on millions of rows outruns hashing."""

import numpy as np
import pandas as pd

type Key = np.ndarray | pd.Series


def stable_order(codes: np.ndarray) -> np.ndarray:
    """`argsort` of row numbers or codes. A sort with each one's place attached is quicker."""
    bits = len(codes).bit_length()
    return np.sort(codes.astype(np.int64) << bits | np.arange(len(codes))) & (1 << bits) - 1


def opens_run(*columns: np.ndarray) -> np.ndarray:
    """Marks the rows that differ from the one before."""
    opens = np.zeros(len(columns[0]), dtype=bool)
    opens[:1] = True
    for column in columns:
        opens[1:] |= column[1:] != column[:-1]
    return opens


def first_rows(*keys: Key) -> np.ndarray:
    """For each row, the first one with the same keys. Arrays hold row numbers or codes, or -1."""
    first, *others = (k if isinstance(k, np.ndarray) else pd.factorize(k)[0] for k in keys)
    for more in others or [np.zeros(1, np.int8)]:
        joined = np.multiply(first, int(more.max(initial=0)) + 2, dtype=np.int64)
        joined += more
        if (joined[1:] >= joined[:-1]).all():
            first = _run_starts(joined)
        else:
            order = np.argsort(joined, kind="stable")  # quick where the rows are nearly in order
            first = np.empty_like(order)
            first[order] = order[_run_starts(joined[order])]
    return first


def _run_starts(values: np.ndarray) -> np.ndarray:
    starts = np.flatnonzero(opens_run(values))
    return np.repeat(starts, np.diff(starts, append=len(values)))


def is_first(*keys: Key) -> np.ndarray:
    """Marks the first row with each combination of the keys."""
    return first_rows(*keys) == np.arange(len(keys[0]))


def group_numbers(*keys: Key) -> np.ndarray:
    """A number for each distinct combination of the keys, in order of first appearance."""
    first = first_rows(*keys)
    return np.cumsum(first == np.arange(len(first)))[first] - 1


def distinct(codes: np.ndarray) -> np.ndarray:
    """`np.unique` of row numbers or codes."""
    return np.flatnonzero(np.bincount(codes))


def last_of_run(runs: np.ndarray, values: np.ndarray) -> np.ndarray:
    """For each row, the last value of its run of equal `runs`."""
    opens = opens_run(runs)
    return values[np.roll(opens, -1)][np.cumsum(opens) - 1]


def capped_weights(user: np.ndarray) -> np.ndarray:
    """A weight for each row, under which the busiest users count no more than a busy one.

    A rule that is judged by them cannot be decided by one wholesaler or one crawler.
    """
    sizes = np.bincount(user)
    return np.minimum(np.quantile(sizes[sizes > 0], 0.95, method="lower") / sizes[user], 1)
