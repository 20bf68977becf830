"""Uniform negatives, drawn in one pass with no rejection."""

import numpy as np

from hyperrec.data.histories import indicator

NO_NEGATIVE = -1


class NegativeSampler:
    """For a row, draws a column that is in some pair but in none with that row.

    A column in no pair at all, such as a cold item, is never drawn.
    """

    def __init__(self, row: np.ndarray, column: np.ndarray, num_rows: int) -> None:
        self._columns, column = np.unique(column, return_inverse=True)
        self._stride = len(self._columns) + 1
        taken = indicator(row, column, (num_rows, len(self._columns)))
        self._starts, self._free = taken.indptr[:-1], len(self._columns) - np.diff(taken.indptr)
        owner = np.repeat(np.arange(num_rows), np.diff(taken.indptr))
        # For each taken column, how many free ones lie below it. This rises along a row.
        free_below = taken.indices - (np.arange(len(owner)) - self._starts[owner])
        self._keys = owner * self._stride + free_below

    def draw(self, rows: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
        """[rows, count] columns, or `NO_NEGATIVE` for a row that has them all."""
        rows = rows[:, None]
        free = self._free[rows]
        rank = (rng.random((len(rows), count)) * free).astype(np.int64)
        skipped = (
            np.searchsorted(self._keys, rows * self._stride + rank, "right") - self._starts[rows]
        )
        return np.where(free > 0, self._columns.take(rank + skipped, mode="clip"), NO_NEGATIVE)
