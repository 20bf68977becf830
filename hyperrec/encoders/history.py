"""Encoders that read users' histories of item vectors."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.utils.rnn import PackedSequence

from hyperrec.data.ranges import ranges
from hyperrec.hypergraph.sparse import Pattern
from hyperrec.nn.dropout import Dropout
from hyperrec.nn.precision import working_type
from hyperrec.nn.transformer import Transformer

NOTHING = -1
"""In place of an event: the state before any."""


class Events(NamedTuple):
    """Histories end to end, each oldest first."""

    item: np.ndarray
    """Rows of the item vectors."""
    weight: np.ndarray
    lengths: np.ndarray

    @property
    def last(self) -> np.ndarray:
        """Each history's last event."""
        return np.where(self.lengths > 0, np.cumsum(self.lengths) - 1, NOTHING)


class HistoryEncoder(nn.Module, ABC):
    length: int | None = None
    """The most events of one history. `None` for an encoder that ignores order."""

    def __init__(self, dim: int, dropout: float) -> None:
        super().__init__()
        self.start = nn.Parameter(torch.randn(1, dim))
        self.dropout = Dropout(dropout)

    def forward(self, items: Tensor, events: Events, after: np.ndarray) -> Tensor:
        """A unit vector for the state after each of the events numbered in `after`."""
        states, known = working_type(self.start), after != NOTHING
        if known.any():
            read = self.read(items, events, torch.as_tensor(after[known], device=items.device))
            states = torch.cat([states, working_type(read)])
        rows = torch.as_tensor(np.cumsum(known) * known, device=items.device)
        return F.normalize(states.index_select(0, rows), dim=1)

    @abstractmethod
    def read(self, items: Tensor, events: Events, after: Tensor) -> Tensor: ...

    def tokens(self, items: Tensor, item: np.ndarray) -> Tensor:
        """Unit vectors, scaled so that their entries have the variance 1."""
        rows = torch.as_tensor(item, device=items.device)
        return self.dropout(items.index_select(0, rows) * items.shape[1] ** 0.5)


class CausalTransformer(HistoryEncoder):
    def __init__(
        self, dim: int, layers: int = 2, heads: int = 2, length: int = 50, dropout: float = 0.3
    ) -> None:
        super().__init__(dim, dropout)
        self.length, self.transformer = length, Transformer(dim, layers, heads, length, dropout)

    def read(self, items: Tensor, events: Events, after: Tensor) -> Tensor:
        return self.transformer(self.tokens(items, events.item), events.lengths, after)


class Gru(HistoryEncoder):
    def __init__(self, dim: int, layers: int = 1, length: int = 50, dropout: float = 0.3) -> None:
        super().__init__(dim, dropout)
        self.length, self.gru, self.project = length, nn.GRU(dim, dim, layers), nn.Linear(dim, dim)

    def read(self, items: Tensor, events: Events, after: Tensor) -> Tensor:
        # torch's packed layout: every first event, then every second one, longest history first.
        step = ranges(np.zeros_like(events.lengths), events.lengths)
        order = np.lexsort([-np.repeat(events.lengths, events.lengths), step])
        x = self.tokens(items, events.item[order]).float()
        with torch.autocast(x.device.type, enabled=False):
            states, _ = self.gru(PackedSequence(x, torch.as_tensor(np.bincount(step))))
        slots = torch.as_tensor(np.argsort(order), device=x.device)[after]
        return self.project(self.dropout(states.data.index_select(0, slots)))


class Pooling(HistoryEncoder):
    """The weighted mean of a history's items. It has one state for each history: the whole."""

    def read(self, items: Tensor, events: Events, after: Tensor) -> Tensor:
        owners = np.repeat(np.arange(len(events.lengths)), events.lengths)
        owner, item, weight = (
            torch.as_tensor(array, device=items.device)
            for array in (owners, events.item, events.weight)
        )
        bags = Pattern(owner, item, (len(events.lengths), len(items))).matrix(weight)
        return (bags @ self.dropout(items).float()).index_select(0, owner[after])
