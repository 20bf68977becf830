"""The few rules by which the default follows the data. They read the training rows alone."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from hyperrec.data import Split
from hyperrec.data.groups import distinct, is_first

if TYPE_CHECKING:
    from hyperrec.models.fused.recipe import FusedRecipe

BY_ORDER = {True: "transformer", False: "pool"}
"""The history encoder for a log whose histories have an order, and that for any other."""
_WITH_HISTORY = 0.1
"""With a smaller share of events that follow another, training cannot teach reading a history."""
_WIDTHS = ((500_000, 256), (5_000, 128), (0, 64))
"""From so many events with a history on, this width."""
_LONG_HISTORY = 20
_SMALL_TABLE = 48_000
_TARGETS_IN_ALL = 10_000_000
"""Large data needs fewer epochs, since each has more steps."""


@dataclass(frozen=True)
class Plan:
    """The settings that were left to the rules, and what the rules found."""

    has_histories: bool
    """Whether enough events follow another for training to teach reading a history."""
    sequence: str
    """The history encoder's name."""
    reason: str
    """Why that one."""
    reads_order: bool
    dim: int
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
        names = "has_histories", "sequence"
        return all(chosen.get(name) == getattr(self, name) for name in names)

    @property
    def large_table(self) -> int:
        """Of a table with more rows, a step touches so few that only those are updated."""
        return max(16 * self.batch_size, _SMALL_TABLE)

    def describe(self) -> str:
        """The main choices, as a line for the user."""
        return (
            f"histories: {self.sequence} ({self.reason}); width {self.dim}; "
            f"dropout {self.dropout:g}; at most {self.epochs} epochs"
        )


def make_plan(split: Split, recipe: FusedRecipe, novelty: float = 1) -> Plan:
    """Apply the rules to a split's training rows. A setting of the recipe overrides its rule.

    `novelty` is the share of the training rows that a warm start has not trained on.
    """
    model, train = recipe.model, recipe.train
    data = split.data
    rows = split.training_rows
    events = int(rows.sum())
    user = data.user_num[rows]
    users, items = len(distinct(user)), len(distinct(data.item_num[rows]))

    # The busiest hundredth of the users count as the next one does, so that no one user decides.
    units = np.sort(np.bincount(user[is_first(split.unit[rows])]))[-users:]
    total = np.minimum(units, units[-min(users, 1 + users // 100)]).sum()
    has_histories = bool(total - users >= _WITH_HISTORY * total)
    sequence, reason = _sequence(recipe, split.ordered, has_histories)
    pooled = not getattr(recipe.history_encoder(sequence).function, "reads_order", True)
    if not (pooled or split.ordered):
        reason += "; there is no order, so it reads the rows as they stand"

    dim = model.dim or next(width for least, width in _WIDTHS if events - users >= least)
    # The fewer events an item has, the more a network memorises them. Pooling has no network.
    dropout = round(float(np.interp(events / items, [20, 60], [0.38, 0.15])), 2)
    if pooled:
        dropout = 0.1 if has_histories else 0.3
    # A pooled step touches most of the catalogue whatever its size, so it may as well be large.
    size = train.batch_size or int(np.clip(events // 40, 512, 30_000 if pooled else 3_000))
    epochs = int(np.clip(_TARGETS_IN_ALL // events, 4, 32 if has_histories else 10))
    return Plan(
        has_histories,
        sequence,
        reason,
        not pooled,
        dim,
        model.layers or (2 if events / users >= _LONG_HISTORY else 1),
        dropout if model.dropout is None else model.dropout,
        train.epochs or math.ceil(epochs * min(0.15 + novelty, 1)),
        size,
        train.negatives or int(np.clip(size // 4, 1024, 4096)),
        # A bag of items says less surely what comes next than a last event does.
        train.temperature or (0.08 if pooled else 0.06),
    )


def _sequence(recipe: FusedRecipe, ordered: bool, has_histories: bool) -> tuple[str, str]:
    names = [plugin.name for plugin in recipe.encoders if plugin.kind == "history encoder"]
    if len(names) == 1:
        return names[0], "as set"
    if not has_histories:
        reason = "nearly every user has one event or basket, so only tasks relate the items"
        return BY_ORDER[False], reason
    return BY_ORDER[ordered], f"the events have {'an' if ordered else 'no'} order"
