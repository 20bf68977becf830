"""Giving each kind of table its standard column names and types."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa

from hyperrec.data.kinds import Column, split_lists, type_column
from hyperrec.data.names import (
    INTERACTION_COLUMNS,
    PART_NAMES,
    SIDE_COLUMNS,
    chosen_column,
    squash,
    standard_names,
)
from hyperrec.data.numbers import plain_numbers, require_numbers
from hyperrec.data.options import DataOptions
from hyperrec.data.table import Table
from hyperrec.data.times import parse_times, with_clock_in_date
from hyperrec.data.vocabulary import as_text, holds_collections
from hyperrec.errors import HyperrecError, listing

_LARGEST_WEIGHT = float(np.finfo(np.float32).max)
# With more gaps than this, the column dates only some events, as `shipped_at` does.
_MOST_UNDATED = 0.25
_LABELS = ("review", "scenario", "event", "basket", "session", "related", "hyperedge", "role")


def clean_interactions(table: Table, options: DataOptions, notes: list[str]) -> pd.DataFrame:
    require_columns(table, (chosen_column(name, options) for name in INTERACTION_COLUMNS))
    table.frame = with_clock_in_date(table.frame, options)
    frame = _with_user_and_item(table, INTERACTION_COLUMNS, options)
    frame = _with_ids(frame, ["user", "item"], table, notes)
    if frame.empty:
        raise HyperrecError(f"{table.source} has no interactions")
    empty = [name for name in INTERACTION_COLUMNS if name in frame and frame[name].isna().all()]
    frame = _typed(frame.drop(columns=empty), INTERACTION_COLUMNS, ["user", "item"], table, options)
    if "timestamp" in frame and (undated := frame["timestamp"].isna()).any():
        where = table.where("timestamp")
        if undated.mean() > _MOST_UNDATED and undated.sum() > 1:
            raise HyperrecError(
                f"{where}: {undated.sum():,} of {len(frame):,} rows have no time; remove them, "
                'name another column with --time, or pass --time "" to read no time'
            )
        notes.append(f"{where}: left out {undated.sum():,} rows with no time")
        frame = frame[~undated].reset_index(drop=True)
    for name in ("position", "scenario", "weight"):
        if name in frame and frame[name].isna().any():
            gaps = frame[frame[name].isna()]
            raise HyperrecError(
                f"{table.where(name)}: {len(gaps):,} rows have no value, the first for user "
                f"{gaps['user'].iloc[0]!r} and item {gaps['item'].iloc[0]!r}"
            )
    if "split" in frame:
        given = as_text(frame["split"]).fillna("")
        parts = {name: PART_NAMES.get(name.strip().lower()) for name in given.unique()}
        frame["split"] = given.astype("category").map(parts).astype("str")
        if frame["split"].isna().any():
            odd = given[frame["split"].isna()].iloc[0]
            raise HyperrecError(f"{table.where('split')}: {odd!r} is not train, valid or test")
    return frame


def require_columns(table: Table, names: Iterable[str | None]) -> None:
    for name in filter(None, names):
        if squash(name) not in [squash(str(column)) for column in table.frame.columns]:
            raise HyperrecError(
                f"{table.source} has no column {name!r}; it has {listing(table.frame.columns)}"
            )


def clean_pairs(table: Table, options: DataOptions) -> pd.DataFrame:
    """No row is left out, so that the answers line up with the questions."""
    wanted = ["user", "item", "scenario"]
    frame = _with_user_and_item(table, wanted, options).filter(wanted)
    frame = frame.assign(**{name: as_text(values) for name, values in frame.items()})
    for name in ("user", "item"):
        if len(gaps := frame.index[frame[name].isna()]):
            raise HyperrecError(f"{table.where(name)}: pair {gaps[0] + 1} has no {name}")
    return frame


def clean_nodes(
    table: Table, node: str, options: DataOptions, notes: list[str]
) -> tuple[pd.DataFrame, list[Column]]:
    frame = _renamed(table, [node, "label"], options)
    if node not in frame:
        frame = frame.rename(columns=standard_names(frame.columns, ["id"], options, table.source))
        frame = frame.rename(columns={"id": node})
    if node not in frame:
        raise HyperrecError(f"{table.source} has no {node} column among {listing(frame.columns)}")
    frame = _with_ids(frame, [node], table, notes)
    if frame[node].duplicated().any():
        frame = frame[~frame.astype("str").duplicated()].reset_index(drop=True)
        if len(twice := frame[node][frame[node].duplicated()]):
            raise HyperrecError(
                f"{table.source} lists {node} {twice.iloc[0]!r} twice, with different values; "
                "keep one row, and join several values with |"
            )
    declared = table.kinds | options.columns.get(node, {})
    columns = []
    for name in frame.columns.drop(node):
        frame[name], column = type_column(
            frame[name], node, declared.get(name), options, table.where(name)
        )
        if column.kind == "list" and _lists_nodes(frame[name], frame[node]):
            remark = f"it lists other {node}s, with no dates, so it may describe the test period"
            column = replace(column, remark=remark)
        columns.append(column)
    return frame, columns


def _lists_nodes(cells: pd.Series, ids: pd.Series) -> bool:
    listed = split_lists(cells.dropna().head(1000))
    # Small numbers may be IDs, and as well be sizes.
    return ids.isin(listed[listed.str.len() > 2].unique()).sum() > 0.1 * listed.nunique()


def clean_side_table(
    table: Table, node_types: list[str], options: DataOptions, notes: list[str]
) -> pd.DataFrame:
    # These two choices describe the interactions, not this table.
    options = options.model_copy(update={"weight": None, "timestamp": options.timestamp or None})
    frame = _renamed(table, [*node_types, *SIDE_COLUMNS], options)
    ids = [node for node in node_types if node in frame]
    if len(ids) > 1 and ("related" in frame or "hyperedge" in frame):
        raise HyperrecError(
            f"{table.source} has the columns {listing(ids)}, but a hyperedge joins one node type"
        )
    frame = _with_ids(frame, ids, table, notes)
    if "related" in frame and frame["related"].dtype == object:
        frame = frame.explode("related", ignore_index=True)
    frame = _typed(frame, SIDE_COLUMNS, ids, table, options)
    if "related" in frame and frame["related"].str.contains("|", regex=False).any():
        related = split_lists(frame["related"])
        frame = frame.loc[related.index].assign(related=related.array).reset_index(drop=True)
    return frame


def _with_user_and_item(table: Table, wanted: Iterable[str], options: DataOptions) -> pd.DataFrame:
    frame = _renamed(table, wanted, options)
    for name in ("user", "item"):
        if name not in frame:
            raise HyperrecError(
                f"{table.source} has no {name} column among {listing(frame.columns)}; "
                f"name it with --{name}"
            )
    return frame


def _renamed(table: Table, wanted: Iterable[str], options: DataOptions) -> pd.DataFrame:
    frame = table.frame.rename(columns=str)
    if frame.columns.has_duplicates:
        twice = frame.columns[frame.columns.duplicated()][0]
        raise HyperrecError(f"{table.source} has two columns named {twice!r}")
    renaming = standard_names(frame.columns, wanted, options, table.source)
    table.written = {name: written for written, name in renaming.items()}
    for name, dtype in frame.dtypes.items():
        if isinstance(dtype, pd.ArrowDtype) and pa.types.is_nested(dtype.pyarrow_dtype):
            frame[name] = frame[name].astype(object)
    return frame.rename(columns=renaming).reset_index(drop=True)


def _with_ids(frame: pd.DataFrame, ids: list[str], table: Table, notes: list[str]) -> pd.DataFrame:
    for name in ids:
        if holds_collections(frame[name]):
            raise HyperrecError(
                f"{table.where(name)} holds lists; give each {name} a row of its own"
            )
    frame = frame.assign(**{name: as_text(frame[name]) for name in ids})
    named = frame[ids].notna().all(axis="columns")
    if named.all():
        return frame
    notes.append(f"{table.source}: left out {(~named).sum():,} rows with no {' or no '.join(ids)}")
    return frame[named].reset_index(drop=True)


def _typed(
    frame: pd.DataFrame, standard: Iterable[str], ids: list[str], table: Table, options: DataOptions
) -> pd.DataFrame:
    for name in frame.columns.drop(ids):
        values, where = frame[name], table.where(name)
        if name not in standard:
            frame[name] = plain_numbers(values) if table.untyped else values
        elif name == "timestamp":
            frame[name] = parse_times(values, options.date_format, options.decimal, where)
        elif name in ("position", "rating", "weight"):
            frame[name] = require_numbers(values, options.decimal, where)
        elif name in _LABELS:
            frame[name] = as_text(values)
    if "weight" in frame and not (fine := frame["weight"].between(0, _LARGEST_WEIGHT)).all():
        odd = frame["weight"][~fine]
        raise HyperrecError(f"{table.where('weight')}: {odd.iloc[0]} is not a number of 0 or more")
    return frame
