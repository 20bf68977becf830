"""Encoders that read users' histories of item vectors."""

from abc import ABC, abstractmethod
from collections.abc import Collection
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.utils.rnn import PackedSequence

from hyperrec.data import Histories
from hyperrec.data.ranges import ranges
from hyperrec.errors import extra
from hyperrec.hypergraph.sparse import Pattern
from hyperrec.nn.dropout import Dropout
from hyperrec.nn.pieces import in_pieces
from hyperrec.nn.precision import working_type
from hyperrec.nn.transformer import Transformer

NOTHING = -1
"""In place of an event: the state before any."""
_AT_ONCE = 4096
"""Events outside training: few enough for the caches."""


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


def events_of(
    histories: Histories, read: np.ndarray, preferred: np.ndarray | None = None
) -> Events:
    """The events that `read` marks: the `preferred` ones alone, in each history that has any."""
    if preferred is not None:
        has_own = np.bincount(histories.query[read & preferred], minlength=len(histories)) > 0
        read = read & (preferred | ~has_own[histories.query])
    lengths = np.bincount(histories.query[read], minlength=len(histories))
    return Events(histories.item[read], histories.weight[read], lengths)


class HistoryEncoder(nn.Module, ABC):
    length: int | None = None
    """The most events of one history. `None` for an encoder that ignores order."""
    frozen: Collection[nn.Parameter] = ()
    """The parameters that no stage may train."""
    shuffled = False
    """A control: each query gets another's state."""

    def __init__(self, dim: int, dropout: float) -> None:
        super().__init__()
        self.start = nn.Parameter(torch.randn(1, dim))
        self.dropout = Dropout(dropout)

    def forward(self, items: Tensor, events: Events, after: np.ndarray) -> Tensor:
        """A unit vector for the state after each of the events numbered in `after`."""
        if self.shuffled:
            after = np.random.default_rng(len(after)).permutation(after)
        states, known = working_type(self.start), after != NOTHING
        if known.any():
            read = self.read(items, events, torch.as_tensor(after[known], device=items.device))
            states = torch.cat([states, working_type(read)])
        rows = torch.as_tensor(np.cumsum(known) * known, device=items.device)
        return F.normalize(states.index_select(0, rows), dim=1)

    def states(self, items: Tensor, events: Events) -> Tensor:
        """The state after each whole history."""
        if self.length is None:
            return self(items, events, events.last)
        ends, lengths = np.cumsum(events.lengths), np.minimum(events.lengths, self.length)
        by_length = np.argsort(lengths, kind="stable")  # so that short histories get short rows
        cuts = np.flatnonzero(np.diff(np.cumsum(lengths[by_length]) // _AT_ONCE)) + 1

        def of(some: np.ndarray) -> list[Tensor]:
            rows = ranges(ends[some] - lengths[some], lengths[some])
            recent = Events(events.item[rows], events.weight[rows], lengths[some])
            return [self(items, recent, recent.last)]

        return in_pieces(of, np.split(by_length, cuts))[0]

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


class BidirectionalTransformer(HistoryEncoder):
    """PRECISE's targeted encoder: no causal mask, and an MLP over the states of all positions.

    It has one state for each history: the whole. The MLP's result is added to the last position's
    state and starts at 0, so that a `CausalTransformer`'s weights are a good start.
    """

    length: int

    def __init__(
        self, dim: int, layers: int = 2, heads: int = 2, length: int = 50, dropout: float = 0.3
    ) -> None:
        super().__init__(dim, dropout)
        self.length = length
        self.transformer = Transformer(dim, layers, heads, length, dropout, causal=False)
        self.positions, self.output = nn.Linear(length * dim, dim), nn.Linear(dim, dim)
        nn.init.zeros_(self.output.weight)
        nn.init.zeros_(self.output.bias)

    def read(self, items: Tensor, events: Events, after: Tensor) -> Tensor:
        states = self.transformer(self.tokens(items, events.item), events.lengths)
        owners = np.repeat(np.arange(len(events.lengths)), events.lengths)
        ages = events.last[owners] - np.arange(len(owners))
        owner, age = (torch.as_tensor(a, device=items.device) for a in (owners, ages))
        # The last event comes first, so the padding that no history reaches can be left out.
        longest = int(events.lengths.max())
        rows = states.new_zeros(len(events.lengths) * longest, states.shape[1])
        rows = rows.index_copy(0, owner * longest + age, self.dropout(states))
        rows = rows.view(len(events.lengths), -1)
        hidden = F.linear(rows, self.positions.weight[:, : rows.shape[1]], self.positions.bias)
        summary = self.output(F.gelu(hidden))
        return states.index_select(0, after) + summary.index_select(0, owner[after])


class PretrainedTransformer(HistoryEncoder):
    """A causal Transformer whose weights are frozen. With a `rank`, LoRA adapts each projection."""

    def __init__(
        self, transformer: Transformer, dim: int, length: int, dropout: float, rank: int = 0
    ) -> None:
        super().__init__(dim, dropout)
        self.length, self.transformer = length, transformer
        self.frozen = set(transformer.parameters())
        # Frozen blocks add a fixed amount, so the inputs' length decides how much they matter.
        self.log_gain = nn.Parameter(torch.tensor([1.5]))
        if rank:
            with extra("text"):
                from peft import LoraConfig, inject_adapter_in_model
            linear = [n for n, m in transformer.named_modules() if isinstance(m, nn.Linear)]
            config = LoraConfig(r=rank, lora_alpha=rank, target_modules=linear)
            inject_adapter_in_model(config, transformer)

    def read(self, items: Tensor, events: Events, after: Tensor) -> Tensor:
        x = self.tokens(items, events.item)
        return self.transformer(x * self.log_gain.exp().to(x.dtype), events.lengths, after)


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
