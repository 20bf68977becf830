"""The few items that can be among a query's best, found in bfloat16, which is twice as fast."""

import numpy as np
import torch
from torch import Tensor

BLOCK = 32
_ROUNDING = 2**-8
"""The most by which rounding to bfloat16 changes a number, as a share of it."""
_ROWS_AT_ONCE = 1024


class Shortlist:
    """It is no approximation: an item is left out only if a bound on the errors proves it worse.

    `like` is a sample of the queries. Columns are rescaled to suit it, which tightens the bound.
    """

    def __init__(self, items: Tensor, like: Tensor) -> None:
        self._items, sample = items.bfloat16(), items[:_ROWS_AT_ONCE]
        self._scale = ((like.norm(dim=0) + 1e-9) / (sample.norm(dim=0) + 1e-9)).sqrt()
        self._scores = self._items[:0]
        lengths = [self._lengths(rows, self._scale) for rows in items.split(_ROWS_AT_ONCE)]
        self._length, self._error = torch.cat(lengths, 1).amax(1)

    def scores(self, queries: Tensor) -> Tensor:
        """[queries, items], for the caller to mask. The next call overwrites them."""
        if len(self._scores) < len(queries):  # fresh memory would take longer than the product
            self._scores = self._items.new_empty(len(queries), len(self._items))
        return torch.mm(queries.bfloat16(), self._items.T, out=self._scores[: len(queries)])

    def pairs(self, queries: Tensor, scores: Tensor, k: int) -> tuple[Tensor, Tensor]:
        """Queries and items, sorted by query. A query that it cannot narrow down has none."""
        length, error = self._lengths(queries, 1 / self._scale)
        bound = error * (self._length + self._error) + length * (self._error + 1e-5 * self._length)
        # Positive floats sort like their bits, and integers have the quicker kernels.
        bits = scores.view(torch.int16).unflatten(1, (BLOCK, -1))
        maxima = bits.amax(1)
        reached = maxima.topk(k, sorted=False).values.amin(1).view(torch.bfloat16).float()
        floor = reached * (1 - 3 * _ROUNDING) - 2 * bound
        floor_bits = floor.bfloat16().view(torch.int16)[:, None]
        floor_bits[floor <= 0] = torch.iinfo(torch.int16).max
        near = np.divmod(np.flatnonzero((maxima >= floor_bits).numpy()), maxima.shape[1])
        few = np.bincount(near[0])[near[0]] <= max(4 * k, maxima.shape[1] // 8)
        query, block = (torch.from_numpy(x[few]) for x in near)
        pair, place = (bits[query, :, block] >= floor_bits[query]).nonzero().T
        return query[pair], place * maxima.shape[1] + block[pair]

    @staticmethod
    def _lengths(x: Tensor, scale: Tensor) -> Tensor:
        """Those of the rows, and of their rounding errors."""
        return torch.stack([(y * scale).norm(dim=1) for y in (x, x - x.bfloat16().float())])
