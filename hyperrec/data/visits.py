"""Items for each of several queries, as callers pass them: sessions, carts, candidates."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from hyperrec.data.clean import clean_visits
from hyperrec.data.dataset import as_table
from hyperrec.data.dates import DatesInDoubt
from hyperrec.data.id_lists import refuse_file_name
from hyperrec.data.layout import id_columns
from hyperrec.data.options import DataOptions
from hyperrec.data.readers import read_table
from hyperrec.data.table import Table
from hyperrec.data.times import as_numbers
from hyperrec.data.vocabulary import Vocabulary
from hyperrec.errors import HyperrecError


class Visits(NamedTuple):
    """Events, sorted by their visit and then by time."""

    names: list[object]
    """Of the visits. A single list has a blank one, and each of a list of lists has its place."""
    named_by: Literal["user", "session"] | None
    """What the names are, if the caller gave them. The keys of a mapping count as users."""
    visit: np.ndarray
    item: np.ndarray
    """-1 for an unknown one."""
    unknown: list[str]
    table: pd.DataFrame | None = None
    """The events' other columns, under their standard names."""


@dataclass(frozen=True)
class VisitReader:
    """Reads visits as a log was read.

    Args:
        options: those of the log, whose names for the columns count beside the usual ones.
        items: the known items.
        last_date: the log's. A day that could be either of two is the one that is near it.
    """

    options: DataOptions
    items: Vocabulary
    last_date: pd.Timestamp | None = None

    def read(self, source: object, ids_only: bool = False) -> Visits:
        """The visits that a caller means.

        Args:
            source: one visit's item IDs, oldest first; a list of such lists; a mapping from names
                to such lists; or a frame or the `Path` of a table with a row for each event. The
                table's user column tells the visits apart or, where it has none, the session does.
            ids_only: whether a table's other columns are left unread.
        """
        if not isinstance(source, os.PathLike | pd.DataFrame):
            refuse_file_name(source, "item", self.items)
            return self._of_lists(source)
        try:
            events = clean_visits(self._table(source), self.options, ids_only)
        except DatesInDoubt as doubt:
            if not (form := doubt.format_near(self.last_date)):
                cause = str(doubt).partition("; pass")[0]
                raise HyperrecError(f"{cause}; write the dates as 2024-12-31") from None
            options = self.options.model_copy(update={"date_format": form})
            events = clean_visits(self._table(source), options, ids_only)
        return self._of_events(events)

    def _table(self, source: os.PathLike[str] | pd.DataFrame) -> Table:
        if isinstance(source, pd.DataFrame):
            return as_table("events", source)
        if not (path := Path(source)).exists():
            raise HyperrecError(f"{path} does not exist")
        return read_table(path, id_columns("visits", self.options), self.options)

    def _of_lists(self, source: object) -> Visits:
        parts = _listed(source.values() if isinstance(source, Mapping) else source)
        names: list[object] = [*map(str, range(len(parts)))]
        named = isinstance(source, Mapping | pd.Series)
        if not isinstance(source, Mapping) and not any(map(_is_list, parts)):
            names, named, parts = [""], False, [parts]
        elif isinstance(source, Mapping | pd.Series):
            names = list(source.keys())
        lists = [[part] if isinstance(part, Mapping) else _listed(part) for part in parts]
        if any(_is_list(cell) for its in lists for cell in its):
            raise HyperrecError(
                "a history is a list of item IDs; for times and kinds, pass a frame"
            )
        ids = [self.items.spelling(cell) for its in lists for cell in its]
        item = np.array([self.items.row_of(name) for name in ids], np.int64)
        visit = np.repeat(np.arange(len(lists)), [len(its) for its in lists])
        unknown = dict.fromkeys(ids[place] for place in np.flatnonzero(item < 0))
        return Visits(names, "user" if named else None, visit, item, list(unknown))

    def _of_events(self, events: pd.DataFrame) -> Visits:
        whose = events.filter(["user", "session"])
        visit, names = np.zeros(len(events), np.int64), [""]
        if len(whose.columns):
            visit, names = pd.factorize(_visitors(whose))
        clocks = [as_numbers(x) for _, x in events.filter(["position", "timestamp"]).items()]
        order = np.lexsort([*clocks, visit])
        events = events.take(order).reset_index(drop=True)
        item = self.items.nums(events["item"])
        unknown = list(events["item"][item < 0].unique())
        return Visits(list(names), next(iter(whose), None), visit[order], item, unknown, events)


def has_a_list_for_each(source: object, queries: int) -> bool:
    """Whether it is a series of lists, or as many lists as there are queries."""
    if not isinstance(source, pd.Series | list | tuple) and getattr(source, "ndim", 0) != 2:
        return False
    if isinstance(source, pd.DataFrame) or not any(map(_is_list, parts := _listed(source))):
        return False
    return isinstance(source, pd.Series) or len(parts) == queries


def _visitors(whose: pd.DataFrame) -> pd.Series:
    """Each event's user or, for a guest, its session."""
    first, last = whose.iloc[:, 0], whose.iloc[:, -1]
    if len(both := last[first.isna() & last.isin(first.dropna())]):
        raise HyperrecError(f"{both.iloc[0]!r} is both a user and the session of a guest")
    return first.fillna(last)


def _is_list(value: object) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str | bytes)


def _listed(value: object) -> list[object]:
    value = value.tolist() if hasattr(value, "tolist") else value
    return list(value) if isinstance(value, Iterable) and _is_list(value) else [value]
