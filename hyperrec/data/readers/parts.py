"""One table from several: daily files, a workbook's sheets, or train and test."""

import re
from collections.abc import Sequence

import pandas as pd

from hyperrec.data.ids import as_ids
from hyperrec.data.names import INTERACTION_COLUMNS, squash, standard_names
from hyperrec.data.options import DataOptions
from hyperrec.data.table import Table
from hyperrec.data.time_column import with_time_column
from hyperrec.data.vocabulary import holds_collections
from hyperrec.errors import HyperrecError

_MONTH = (
    "jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?|"
    "sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?"
)
_ROWS_OF_A_COPY = 20
_COUNTING = (
    r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}|\d+|"
    rf"(?<![a-z])(?:{_MONTH}|(?:mon|tues|wednes|thurs|fri|satur|sun)day|part|prior|train)(?![a-z])"
)


def series_of(name: str) -> str:
    """A name without what numbers or dates it: `orders` for `orders_2024-Mar-01`."""
    return squash(re.sub(_COUNTING, " ", name.lower()))


def natural_order(path: object) -> list[object]:
    """A sort key under which `day2` comes before `day10`."""
    return [int(x) if n % 2 else x for n, x in enumerate(re.split(r"(\d+)", str(path)))]


def refuse_copies(tables: Sequence[Table]) -> None:
    """`orders (1).csv`, or an export that repeats the last one, would give its events twice."""
    sources: dict[str, str] = {}
    for table in (table for table in tables if len(table.frame) >= _ROWS_OF_A_COPY):
        start = table.frame.head(_ROWS_OF_A_COPY).to_csv(index=False, header=False)
        if (earlier := sources.setdefault(start, table.source)) != table.source:
            raise HyperrecError(
                f"{earlier} and {table.source} start with the same {_ROWS_OF_A_COPY} rows, which "
                "would count twice; give the one file, or a glob that leaves out the copy"
            )


def joined(tables: Sequence[Table], source: str, options: DataOptions) -> Table:
    """The tables' rows in turn. A column that they spell differently takes its first spelling."""
    tables = [table for table in tables if len(table.frame)] or tables[:1]
    alike = len({frozenset(table.frame.columns) for table in tables}) == 1
    meant = ["user", "item", "basket", "session"] if alike else INTERACTION_COLUMNS
    frames, meanings = [], []
    spelled: dict[str, str] = {}
    for table in tables:
        if table.frame.columns.has_duplicates:
            raise HyperrecError(f"{table.source} has two columns of one name: {table.columns()}")
        frame, its = (table.frame, options) if alike else with_time_column(table, options)
        names = standard_names(frame.columns, meant, its, source=None)
        for column, name in names.items():
            if name in ("user", "item", "basket", "session") and not holds_collections(
                frame[column]
            ):
                # One file's blank cell makes floats of its IDs, and of no other file's.
                frame = frame.assign(**{column: as_ids(frame[column], table.where(column))})
        keys = {column: names.get(column) or squash(column) for column in frame}
        if not alike and len({*keys.values()}) == len(keys):
            frame = frame.rename(columns={c: spelled.setdefault(k, c) for c, k in keys.items()})
        meanings.append({*names.values()} & {"user", "item"})
        if meanings[-1] != meanings[0]:
            raise HyperrecError(
                f"{tables[0].source} and {table.source} are not parts of one table: one has "
                f"{tables[0].columns()}; the other has {table.columns()}"
            )
        frames.append(frame)
    first, notes = tables[0], [note for table in tables for note in table.notes]
    rows, untyped = pd.concat(frames, ignore_index=True), any(table.untyped for table in tables)
    return Table(rows, source, first.encoding, untyped, first.kinds, notes=notes)
