"""Items for each of several queries, as callers pass them: sessions, carts, candidates."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from hyperrec.data.clean import clean_visits
from hyperrec.data.dataset import as_table
from hyperrec.data.layout import id_columns
from hyperrec.data.options import DataOptions
from hyperrec.data.readers import read_table
from hyperrec.data.table import Table
from hyperrec.data.times import as_numbers
from hyperrec.data.vocabulary import Vocabulary
from hyperrec.errors import HyperrecError


class Visits(NamedTuple):
    """Events, sorted by their visit and then by time."""

    visits: int
    names: list[object] | None
    """Of the visits, if the caller named them."""
    visit: np.ndarray
    item: np.ndarray
    """-1 for an unknown one."""
    unknown: list[str]
    table: pd.DataFrame | None = None
    """The events' other columns, under their standard names."""


def read_visits(source: object, options: DataOptions, items: Vocabulary) -> Visits:
    """The visits that a caller means.

    Args:
        source: one visit's item IDs, oldest first; a list of such lists; a mapping from names to
            such lists; or a frame or the `Path` of a table with a row for each event. The table's
            user column, or else its session column, tells the visits apart.
        options: those of the log, whose names for the columns count beside the usual ones.
        items: the known items.
    """
    if isinstance(source, os.PathLike):
        if not (path := Path(source)).exists():
            raise HyperrecError(f"{path} does not exist")
        return _of_table(read_table(path, id_columns("visits", options), options), options, items)
    if isinstance(source, pd.DataFrame):
        return _of_table(as_table("events", source), options, items)
    names, parts = None, _listed(source)
    if isinstance(source, Mapping):
        names, parts = list(source), list(source.values())
    elif not any(map(_is_list, parts)):
        parts = [parts]
    elif isinstance(source, pd.Series):
        names = list(source.index)
    lists = [[part] if isinstance(part, Mapping) else _listed(part) for part in parts]
    if any(_is_list(cell) for its in lists for cell in its):
        raise HyperrecError("a history is a list of item IDs; for times and kinds, pass a frame")
    ids = [items.spelling(cell) for its in lists for cell in its]
    item = np.array([items.row_of(name) for name in ids], np.int64)
    visit = np.repeat(np.arange(len(lists)), [len(its) for its in lists])
    unknown = dict.fromkeys(ids[place] for place in np.flatnonzero(item < 0))
    return Visits(len(lists), names, visit, item, list(unknown))


def _is_list(value: object) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str | bytes)


def _listed(value: object) -> list[object]:
    value = value.tolist() if hasattr(value, "tolist") else value
    return list(value) if isinstance(value, Iterable) and _is_list(value) else [value]


def _of_table(table: Table, options: DataOptions, items: Vocabulary) -> Visits:
    events = clean_visits(table, options)
    visit, names = np.zeros(len(events), np.int64), None
    if "user" in events:
        visit, names = pd.factorize(events["user"])
    clocks = [as_numbers(x) for _, x in events.filter(["position", "timestamp"]).items()]
    order = np.lexsort([*clocks, visit])
    events = events.take(order).reset_index(drop=True)
    item = items.nums(events["item"])
    unknown = list(events["item"][item < 0].unique())
    if names is None:
        return Visits(1, None, visit, item, unknown, events)
    return Visits(len(names), list(names), visit[order], item, unknown, events)
