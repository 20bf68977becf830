"""What a rating is predicted from: the other ratings and reviews of its user and of its item."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from hyperrec.data.ranges import ranges
from hyperrec.encoders.ubert.layers import Tokens
from hyperrec.mappings import under


class Pairs(NamedTuple):
    """An unknown user or item is numbered -1, and so is the domain of a pair that has none."""

    history: np.ndarray
    """Its owner on the users' side."""
    user: np.ndarray
    item: np.ndarray
    domain: np.ndarray

    def take(self, rows: np.ndarray) -> Pairs:
        """The pairs in these `rows`."""
        return Pairs(*(column[rows] for column in self))


@dataclass(frozen=True)
class Side:
    """The rows of each user or of each item, oldest first. The owner -1 has none.

    Whatever is asked for a pair, that pair's own rows are left out: here and nowhere else.
    """

    offsets: np.ndarray
    other: np.ndarray
    """Each row's item on the users' side, and its user on the items'."""
    surplus: np.ndarray
    """Its rating, less the mean and the other's bias; NaN without one."""
    text: np.ndarray
    """The number of its review; -1 without one."""
    shrink: np.ndarray
    """One number: the ratings of no surplus that each owner is taken to have."""

    def bias(self, owner: np.ndarray, other: np.ndarray) -> np.ndarray:
        """[pairs]: each owner's shrunk mean surplus of rating, without its ratings of `other`."""
        other = np.minimum(other, self._ratings[0][0].shape[1] - 1)
        surplus, count = (totals[owner] - table[owner, other] for table, totals in self._ratings)
        return surplus / (count + self.shrink)

    def reviews(self, owner: np.ndarray, other: np.ndarray | None, most: int) -> np.ndarray:
        """[owners, places] numbers of the latest `most` reviews, with -1 in the empty places."""
        starts, ends, others, texts = self._reviewed
        rows = ends[owner, None] - np.arange(2 * most, 0, -1)
        kept = rows >= starts[owner, None]
        rows = np.where(kept, rows, -1)
        if other is not None:
            kept &= others[rows] != other[:, None]
        kept &= kept[:, ::-1].cumsum(1)[:, ::-1] <= most
        return np.where(kept, texts[rows], -1)

    @cached_property
    def _owner(self) -> np.ndarray:
        return np.repeat(np.arange(len(self.offsets) - 1), np.diff(self.offsets))

    @cached_property
    def _ratings(self) -> list[tuple[sparse.csr_array, np.ndarray]]:
        """Surpluses and counts, by pair and by owner. The last row and column are empty."""
        rated = np.isfinite(self.surplus)
        pairs = self._owner[rated], self.other[rated]
        shape = len(self.offsets), self.other.max(initial=0) + 2
        tables = [
            sparse.csr_array((x, pairs), shape) for x in (self.surplus[rated], np.ones(rated.sum()))
        ]
        return [(table, table.sum(1)) for table in tables]

    @cached_property
    def _reviewed(self) -> list[np.ndarray]:
        """Each array ends in an entry for -1."""
        kept = self.text >= 0
        bounds = np.append(0, np.cumsum(kept))[self.offsets]
        columns = bounds[:-1], bounds[1:], self.other[kept], self.text[kept]
        return [np.append(column, -1) for column in columns]


@dataclass(frozen=True)
class ReviewStates:
    """All reviews' token states, end to end."""

    states: Tensor
    lengths: np.ndarray

    @cached_property
    def _starts(self) -> np.ndarray:
        return np.cumsum(self.lengths) - self.lengths

    def join(self, reviews: np.ndarray) -> Tokens:
        """The tokens of each row of `Side.reviews`."""
        lengths = np.where(reviews >= 0, self.lengths[reviews], 0)
        totals = lengths.sum(1)
        mask = np.arange(totals.max(initial=1)) < totals[:, None]
        slots = np.zeros(mask.shape, np.int64)
        slots[mask] = ranges(self._starts[reviews].ravel(), lengths.ravel())
        rows, known = (torch.as_tensor(a, device=self.states.device) for a in (slots, mask))
        return Tokens(self.states.index_select(0, rows.flatten()).unflatten(0, mask.shape), known)


@dataclass(frozen=True)
class Evidence:
    """All that a rating is predicted from."""

    users: Side
    items: Side
    reviews: ReviewStates
    scale: np.ndarray
    """The training ratings' mean, standard deviation, lowest and highest."""

    def biases(self, pairs: Pairs) -> np.ndarray:
        """[pairs]: the user's bias plus the item's, in standard deviations."""
        return self.users.bias(pairs.history, pairs.item) + self.items.bias(pairs.item, pairs.user)

    def ratings(self, standard: np.ndarray) -> np.ndarray:
        """From standard deviations to the data's own scale."""
        mean, unit, lowest, highest = self.scale
        return (mean + unit * standard).clip(lowest, highest)

    def arrays(self) -> dict[str, np.ndarray]:
        """As a run keeps it."""
        arrays = {"states": self.reviews.states.half().cpu().numpy(), "scale": self.scale}
        for name, side in (("users", self.users), ("items", self.items)):
            arrays |= {f"{name}/{its.name}": getattr(side, its.name) for its in fields(side)}
        return arrays | {"lengths": self.reviews.lengths}

    @classmethod
    def of(cls, arrays: Mapping[str, np.ndarray]) -> Evidence:
        """The inverse of `arrays`."""
        users, items = (Side(**under(name, arrays)) for name in ("users", "items"))
        reviews = ReviewStates(torch.tensor(arrays["states"]).float(), arrays["lengths"])
        return cls(users, items, reviews, arrays["scale"])
