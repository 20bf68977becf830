"""Items that come close together in a user's events: sessions, windows, and what follows what."""

from dataclasses import dataclass
from functools import partial
from typing import Literal

import numpy as np
import pandas as pd
import pyarrow as pa

from hyperrec.data import Train
from hyperrec.data.groups import first_rows, opens_run
from hyperrec.data.ranges import ranges
from hyperrec.data.vocabulary import coded, in_one_piece
from hyperrec.tasks.base import Task
from hyperrec.tasks.transitions import transitions


@dataclass(frozen=True)
class SequenceTask(Task):
    """A task over items, whose hyperedges come from each user's events in their order.

    Args:
        scenario: read only this scenario's events; `None` reads across all.
    """

    scenario: str | None = None

    def events(self, train: Train, *columns: str) -> pd.DataFrame:
        """The scenario's events that show an interest, with `user`, `item` and the `columns`."""
        if self.scenario is None:
            return train.positive.columns("user", "item", *columns)
        events = train.positive.columns("user", "item", "scenario", *columns)
        return events[events["scenario"] == self.scenario]


@dataclass(frozen=True)
class Sessions(SequenceTask):
    """A hyperedge for each visit of a user that has two items or more.

    Args:
        column: the log's column that names the visit, such as `session` or `basket`. With `None`,
            visits are found from the timestamps.
        pause_minutes: without a column, a longer pause than this starts a new visit.
    """

    column: str | None = None
    pause_minutes: float = 30

    def apply(self, train: Train, fitted: None) -> pd.DataFrame:
        events = self.events(train, self.column or "timestamp")
        if self.column is not None:
            events = events.dropna(subset=self.column)
            return _groups(events, *coded(events[self.column]))
        new_user = opens_run(events["user"].array.codes)
        pause = events["timestamp"].diff() > pd.Timedelta(minutes=self.pause_minutes)
        pauses = np.cumsum(pause.to_numpy())
        return _groups(events, pauses - np.maximum.accumulate(pauses * new_user))


@dataclass(frozen=True)
class Windows(SequenceTask):
    """A hyperedge for each window of a user's consecutive events. Windows overlap by half.

    Args:
        size: the number of events in a window. An odd number is rounded down, to no less than 2.
    """

    size: int = 4

    def apply(self, train: Train, fitted: None) -> pd.DataFrame:
        events, half = self.events(train), max(self.size // 2, 1)
        lengths = np.bincount(events["user"].array.codes)
        count = np.maximum((lengths - 1) // half, 1) * (lengths > 0)
        window, ends = ranges(np.zeros_like(count), count), np.repeat(np.cumsum(lengths), count)
        starts = ends - np.repeat(lengths, count) + window * half
        sizes = np.minimum(ends - starts, 2 * half)
        return _groups(
            events, np.repeat(window.astype(np.int32), sizes), rows=ranges(starts, sizes)
        )


@dataclass(frozen=True)
class Neighbours(SequenceTask):
    """A directed hyperedge from each item to the items that users took soon after it, or before.

    The item is the source. A target weighs log(1 + 2 · count), where each time that the two occur
    together counts 1 / their distance in events.

    Args:
        targets: whether they are the items `after` the source or those `before` it.
        reach: the greatest distance that counts.
    """

    targets: Literal["after", "before"] = "after"
    reach: int = 5

    def apply(self, train: Train, fitted: None) -> pd.DataFrame:
        events = self.events(train)
        forward = slice(None, None, -1 if self.targets == "before" else 1)
        user, item = (events[node].array.codes[forward] for node in ("user", "item"))
        source, target, weight = transitions(user, item, self.reach)
        heads = source[opens_run(source)]
        ids = partial(pd.Categorical.from_codes, dtype=events["item"].dtype, validate=False)
        role = np.repeat(np.arange(2, dtype=np.int8), [len(heads), len(target)])
        columns = {
            "item": ids(np.concatenate([heads, target])),
            "hyperedge": ids(np.concatenate([heads, source])),
            "weight": np.concatenate([np.ones(len(heads), weight.dtype), weight]),
            "role": pd.Categorical.from_codes(role, ["source", "target"]),
        }
        return pd.DataFrame(columns, copy=False)


def _groups(
    events: pd.DataFrame,
    label: np.ndarray,
    names: pd.Index | None = None,
    rows: np.ndarray | slice = slice(None),
) -> pd.DataFrame:
    """A hyperedge for each user and label, if it joins two items or more.

    There is a label for each of the `rows`. It is a place in `names`, or stands for itself.
    """
    user, item = (events[node].array[rows] for node in ("user", "item"))
    group = first_rows(user.codes, label)
    joins = np.zeros(len(group), dtype=bool)
    joins[group[item.codes != item.codes[group]]] = True
    names = pd.RangeIndex(label.max(initial=0) + 1) if names is None else names
    spelled = (" #" + names.astype("str")).take(label[joins])
    spelled = user.categories.take(user.codes[joins]) + spelled
    # A pandas categorical would check that the millions of names are distinct.
    kept = joins[group]
    hyperedge = pa.DictionaryArray.from_arrays(
        (np.cumsum(joins, dtype=np.int32) - 1)[group[kept]],
        in_one_piece(spelled),
    )
    return pd.DataFrame({"item": item[kept], "hyperedge": pd.arrays.ArrowExtensionArray(hyperedge)})
