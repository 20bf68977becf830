"""What a run keeps of a model, to read histories and to place items that training never saw."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
import torch
from scipy import sparse
from torch import Tensor

from hyperrec.console import Reporter
from hyperrec.data import Histories
from hyperrec.hypergraph import TypedHypergraph
from hyperrec.hypergraph.sparse import Pattern, SparseMatrix
from hyperrec.nn.precision import on_device
from hyperrec.recipes.placing import place

EVERYWHERE = "all"
"""The key of the snapshot that answers where no scenario's own does."""


class NewItems(NamedTuple):
    graphs: TypedHypergraph
    """The run's own, with the new items after the old."""
    table: pd.DataFrame
    """The new items' attributes."""
    reporter: Reporter


@dataclass
class Snapshot(ABC):
    tensors: dict[str, Tensor]
    """All that is saved of it."""

    @classmethod
    def tensors_of(cls, arrays: Mapping[str, np.ndarray]) -> dict[str, Tensor]:
        return {name: torch.from_numpy(array) for name, array in arrays.items()}

    def arrays(self) -> dict[str, np.ndarray]:
        return {name: x.detach().cpu().numpy() for name, x in self.tensors.items()}

    @abstractmethod
    def users(
        self, histories: Histories, items: Tensor, in_scenario: np.ndarray | None = None
    ) -> tuple[Tensor, Tensor]:
        """Vectors from the histories alone, and a mask of those that got the fallback.

        `in_scenario` marks the events that a scenario's own model reads.
        """

    def shift(self, scenario: int) -> Tensor | float:
        """What to add to a user who asks in a scenario."""
        return 0

    @abstractmethod
    def extended(self, items: Tensor, new: NewItems) -> tuple[Self, Tensor, Tensor]:
        """A snapshot with the new items, their vectors, and a mask of those that nothing placed."""


class LinearSnapshot(Snapshot):
    """A user is `offset` + Σ w · `table`[item] / (Σ w)^`power`, over the history."""

    def sums(self, histories: Histories) -> Tensor:
        weights = histories.faded(1) if self.tensors["weighted"] else histories.liked
        scale = np.maximum(weights.sum(1), 1e-12) ** -float(self.tensors["power"])
        table = self.tensors["table"]
        return as_matrix(weights.multiply(scale[:, None]), table.device) @ table

    def users(
        self, histories: Histories, items: Tensor, in_scenario: np.ndarray | None = None
    ) -> tuple[Tensor, Tensor]:
        blank = ~(sums := self.sums(histories)).any(1)
        return torch.where(
            blank[:, None], self.tensors["popular"], sums + self.tensors["offset"]
        ), blank

    def extended(self, items: Tensor, new: NewItems) -> tuple[Self, Tensor, Tensor]:
        table, _ = by_co_members(self.tensors["table"], new)
        vectors, lost = by_co_members(items, new)
        return (
            type(self)(self.tensors | {"table": table}),
            vectors[len(items) :],
            lost[len(items) :],
        )


def by_co_members(old: Tensor, new: NewItems) -> tuple[Tensor, Tensor]:
    """The old rows as they are, and after them the new items, placed as cold ones are."""
    vectors = padded(old, len(old) + len(new.table))
    placed, lost = place(
        vectors, new.graphs.interactions("item").covered, new.graphs.over("item").values()
    )
    return torch.cat([old, placed[len(old) :]]), lost


def padded(x: Tensor, rows: int) -> Tensor:
    return torch.cat([x, x.new_zeros(rows - len(x), *x.shape[1:])])


def as_matrix(matrix: sparse.sparray, device: torch.device) -> SparseMatrix:
    entries = matrix.tocoo()
    row, column, values = (on_device(a, device) for a in (*entries.coords, entries.data))
    return Pattern(row.long(), column.long(), entries.shape).matrix(values.float())
