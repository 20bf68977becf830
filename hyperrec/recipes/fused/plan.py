"""The few rules by which the default follows the data. They read the training rows alone."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np

from hyperrec.data import Split
from hyperrec.data.groups import distinct, is_first
from hyperrec.errors import HyperrecError
from hyperrec.recipes.fused.settings import FusedSettings, Sequence, SoftmaxSettings

_WITH_HISTORY = 0.1
"""With a smaller share of events that follow another, training cannot teach reading a history."""
_WIDTHS = ((500_000, 256), (5_000, 128), (0, 64))
"""From so many events with a history on, this trained width."""
_FULL_WIDTH = 512
_LONG_HISTORY = 20
_SMALL_TABLE = 48_000
_TARGETS_IN_ALL = 10_000_000
"""Large data needs fewer epochs, since each has more steps."""


@dataclass(frozen=True)
class Plan:
    has_histories: bool
    single_items: bool
    """Not even a basket joins two items."""
    sequence: Sequence
    reason: str
    """Why that encoder of histories."""
    dim: int
    spectral: int
    layers: int
    dropout: float
    epochs: int
    batch_size: int
    negatives: int
    temperature: float

    @classmethod
    def of(cls, chosen: Mapping[str, Any]) -> Self:
        """The plan among a run's choices."""
        return cls(**{its.name: chosen[its.name] for its in fields(cls)})

    def reads_as(self, chosen: Mapping[str, Any]) -> bool:
        """Whether the run with these choices read histories in the same way."""
        names = "has_histories", "single_items", "sequence"
        return all(chosen.get(name) == getattr(self, name) for name in names)

    @property
    def reads_order(self) -> bool:
        return self.sequence != "pool"

    @property
    def random_codes(self) -> bool:
        """With order, the network has the smooth part of the spectrum, and lacks single links."""
        return self.has_histories and self.reads_order

    @property
    def large_table(self) -> int:
        """Of a table with more rows, a step touches so few that only those are updated."""
        return max(16 * self.batch_size, _SMALL_TABLE)

    def describe(self) -> str:
        return (
            f"histories: {self.sequence} ({self.reason}); width {self.dim} trained + "
            f"{self.spectral} counted; dropout {self.dropout:g}; at most {self.epochs} epochs"
        )


def make_plan(
    split: Split, shape: FusedSettings, train: SoftmaxSettings, novelty: float = 1
) -> Plan:
    """`novelty` is the share of the training rows that a warm start has not trained on."""
    data = split.data
    rows = split.training_rows
    events = int(rows.sum())
    user = data.user_num[rows]
    users, items = len(distinct(user)), len(distinct(data.item_num[rows]))

    def follow_another(keys: np.ndarray) -> bool:
        """Whether enough of the distinct keys are not their user's first. No one user decides."""
        counts = np.sort(np.bincount(user[is_first(keys[rows])]))[-users:]
        total = np.minimum(counts, counts[-min(users, 1 + users // 100)]).sum()
        return bool(total - users >= _WITH_HISTORY * total)

    has_histories = follow_another(split.unit)
    single_items = not has_histories and not follow_another(data.pair)
    sequence, reason = _sequence(shape.sequence, split.ordered, has_histories)
    pooled = sequence == "pool"

    dim = shape.dim or next(width for least, width in _WIDTHS if events - users >= least)
    if sequence in ("transformer", "precise") and dim % shape.heads:
        raise HyperrecError(f"model.dim={dim} is no multiple of model.heads={shape.heads}")
    if shape.spectral == 1:
        raise HyperrecError("model.spectral is 0, or 2 or more: one column holds popularity")
    spectral = min(3 * dim, max(_FULL_WIDTH - dim, dim))
    # The fewer events an item has, the more a network memorises them. Pooling has no network.
    dropout = round(float(np.interp(events / items, [20, 60], [0.38, 0.15])), 2)
    if pooled:
        dropout = 0.1 if has_histories else 0.3
    # A pooled step touches most of the catalogue whatever its size, so it may as well be large.
    size = train.batch_size or int(np.clip(events // 40, 512, 30_000 if pooled else 3_000))
    epochs = int(np.clip(_TARGETS_IN_ALL // events, 4, 32 if has_histories else 10))
    return Plan(
        has_histories,
        single_items,
        sequence,
        reason,
        dim,
        spectral if shape.spectral is None else shape.spectral,
        shape.layers or (2 if events / users >= _LONG_HISTORY else 1),
        dropout if shape.dropout is None else shape.dropout,
        train.epochs or math.ceil(epochs * min(0.15 + novelty, 1)),
        size,
        train.negatives or int(np.clip(size // 4, 1024, 4096)),
        # A bag of items says less surely what comes next than a last event does.
        train.temperature or (0.08 if pooled else 0.06),
    )


def _sequence(asked: Sequence | None, ordered: bool, has_histories: bool) -> tuple[Sequence, str]:
    if asked is not None:
        as_filed = asked != "pool" and not ordered
        return (
            asked,
            "as set" + "; there is no order, so it reads the rows as they stand" * as_filed,
        )
    if not has_histories:
        return "pool", "nearly every user has one event or basket, so only tasks relate the items"
    if ordered:
        return "transformer", "the events have an order"
    return "pool", "the events have no order"
