"""Giving each kind of table its standard column names and types."""

from collections.abc import Callable, Iterable, Mapping

import numpy as np
import pandas as pd
import pyarrow as pa

from hyperrec.data.event_kinds import event_column
from hyperrec.data.guests import with_marks_settled, without_guests
from hyperrec.data.ids import as_coded_ids, as_ids, without_placeholders
from hyperrec.data.joins import check_match, check_spelling, key_column
from hyperrec.data.kinds import Column, type_column
from hyperrec.data.lists import split_lists
from hyperrec.data.names import (
    INTERACTION_COLUMNS,
    PART_NAMES,
    SIDE_COLUMNS,
    chosen_column,
    spellings,
    squash,
    standard_names,
)
from hyperrec.data.numbers import plain_numbers, require_numbers
from hyperrec.data.options import DataOptions
from hyperrec.data.order_lines import is_fixed_by_item
from hyperrec.data.rating_column import rating_column
from hyperrec.data.references import columns_of_references
from hyperrec.data.table import Table
from hyperrec.data.time_column import with_time_column
from hyperrec.data.times import parse_times
from hyperrec.data.vocabulary import Vocabulary, as_text, holds_collections
from hyperrec.errors import HyperrecError, listing

_LARGEST_WEIGHT = float(np.finfo(np.float32).max)
# With more gaps than this, the column dates only some events, as `shipped_at` does.
_MOST_UNDATED = 0.25
_LABELS = ("review", "scenario", "event", "role")
_GROUPS = ("basket", "session", "related", "hyperedge")


def clean_interactions(
    table: Table, given: DataOptions, notes: list[str]
) -> tuple[pd.DataFrame, DataOptions]:
    """The log under standard names and types, less the rows that lack a user, an item or a time.

    Returns:
        The rows, in which `user` and `item` are categorical; and the options under which later
        rows of this log are read alike, though they may be too few to show what these do.
    """
    require_columns(table, (chosen_column(name, given) for name in INTERACTION_COLUMNS))
    table.frame = _plain_frame(table)
    usual = spellings("timestamp", given)
    written, found = [*table.frame], {}
    table.frame, options = with_time_column(table, given)
    if options.timestamp and squash(options.timestamp) not in usual:
        notes.append(f"{table.source}: read the time from the column {options.timestamp!r}")
        if options.timestamp in written:
            found["timestamp"] = options.timestamp
    frame = _with_user_and_item(table, INTERACTION_COLUMNS, options)
    frame = _with_order_cells_repeated(frame)
    frame = _with_ids(frame, ["user", "item"], table, as_coded_ids)
    settled = with_marks_settled(frame, given)
    frame = without_guests(frame, table, settled, notes)
    frame = _with_every_id(frame, ["user", "item"], table, notes)
    if frame.empty:
        lacking = f" with both {table.written['user']!r} and {table.written['item']!r}"
        raise HyperrecError(f"{table.source} has no interactions{lacking * bool(len(table.frame))}")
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
    for name in ("basket", "session"):
        if name in frame:
            frame[name] = without_placeholders(frame[name])
    _refuse_item_figures(frame, table, options)
    if "split" in frame:
        cells = as_text(frame["split"]).fillna("")
        parts = {name: PART_NAMES.get(name.strip().lower()) for name in cells.unique()}
        frame["split"] = cells.astype("category").map(parts).astype("str")
        if frame["split"].isna().any():
            odd = cells[frame["split"].isna()].iloc[0]
            raise HyperrecError(f"{table.where('split')}: {odd!r} is not train, valid or test")
    # These two are copied, so that tasks still find them under their own names.
    for name, find, kind in (("event", event_column, "str"), ("rating", rating_column, "float64")):
        if name not in frame and chosen_column(name, given) is None and (column := find(frame)):
            frame[name], found[name] = frame[column].astype(kind), column
    return frame, settled.model_copy(update=found)


def _refuse_item_figures(frame: pd.DataFrame, table: Table, options: DataOptions) -> None:
    """Order lines may repeat the item's weight in grams, or its average rating."""
    for name in ("weight", "rating"):
        if name in frame and chosen_column(name, options) is None and is_fixed_by_item(frame, name):
            written = table.written[name]
            raise HyperrecError(
                f"{table.where(name)} has one value for each item, whoever the user is. If it "
                f"describes the item, pass --ignore {written!r}; if it is the event's {name}, set "
                f'{name} = "{written}" in dataset.toml'
            )


def require_columns(table: Table, names: Iterable[str | None]) -> None:
    """Raise unless the table has each named column, whatever its case and punctuation."""
    for name in filter(None, names):
        if squash(name) not in [squash(str(column)) for column in table.frame.columns]:
            raise HyperrecError(f"{table.source} has no column {name!r}; it has {table.columns()}")


def clean_pairs(table: Table, options: DataOptions) -> pd.DataFrame:
    """No row is left out, so that the answers line up with the questions."""
    wanted = ["user", "item", "scenario"]
    frame = _with_user_and_item(table, wanted, options).filter(wanted)
    frame = frame.assign(**{name: as_text(values) for name, values in frame.items()})
    frame = _with_ids(frame, ["user", "item"], table)
    for name in ("user", "item"):
        if len(gaps := frame.index[frame[name].isna()]):
            raise HyperrecError(f"{table.where(name)}: pair {gaps[0] + 1} has no {name}")
    return frame


def clean_visits(table: Table, log: DataOptions, ids_only: bool) -> pd.DataFrame:
    """Events to read beside a log's. A `user` is optional, and a guest's may be blank."""
    table.frame = _plain_frame(table)
    present = {"", *map(squash, table.frame.columns)}
    absent = [n for n in INTERACTION_COLUMNS if squash(chosen_column(n, log) or "") not in present]
    options, wanted = log.model_copy(update=dict.fromkeys(absent)), ["user", "item", "session"]
    if ids_only:
        frame = _renamed(table, wanted, options).filter(wanted)
    else:
        table.frame, options = with_time_column(table, options)
        frame = _renamed(table, INTERACTION_COLUMNS, options)
    if "item" not in frame:
        raise HyperrecError(f"{table.source} has no item column among {table.columns()}")
    frame = _with_ids(frame, [*frame.filter(["user", "item"])], table)
    frame = frame.drop(columns=[n for n in frame if n != "item" and _is_blank(frame[n])])
    ids = [*frame.filter(["user", "item"])]
    frame = _typed(frame, INTERACTION_COLUMNS, ids, table, options)
    whose = frame.filter(["user", "session"])
    needed = frame.filter(["item", "timestamp", "position", "weight"]).isna()
    for name, gaps in needed.assign(**dict.fromkeys(whose, whose.isna().all(axis=1))).items():
        if gaps.any():
            raise HyperrecError(f"{table.where(name)}: row {gaps.argmax() + 1} has no value")
    return frame


def _is_blank(cells: pd.Series) -> bool:
    return len(cells) > 0 and cells.isna().all()


def clean_nodes(
    table: Table,
    node: str,
    log: pd.Series | None,
    events: pd.DataFrame,
    options: DataOptions,
    notes: list[str],
) -> tuple[pd.DataFrame, list[Column]]:
    """A node type's table with a row for each ID, and what became of each attribute.

    Args:
        log: the distinct IDs of this node type in the interactions, named as their column is
            written there; `None` for a node type that they lack.
        events: the cleaned interactions.
    """
    table.frame = _plain_frame(table)
    key = key_column(table, node, log, options)
    frame = table.frame.rename(columns={node: f"{node} (original)"} | {key: node})
    frame = frame.rename(columns=standard_names(frame.columns, ["label"], options, table.source))
    table.written = {node: key}
    frame = _with_every_id(_with_ids(frame, [node], table), [node], table, notes)
    if frame[node].duplicated().any():
        frame = frame[~frame.astype("str").duplicated()].reset_index(drop=True)
        if len(twice := frame[node][frame[node].duplicated()]):
            raise HyperrecError(
                f"{table.where(node)}: it lists {node} {twice.iloc[0]!r} twice, with different "
                "values; keep one row, and join several values with |"
            )
    if log is not None:
        check_match(frame[node], log, table, node in options.keys, notes)
    chosen, columns = options.columns.get(node, {}), []
    references = columns_of_references(frame, node, log)
    named = [x for _, x in events.filter(["user", "item", "basket", "session"]).items()]
    for name in frame.columns.drop(node):
        if name not in chosen and name in references:
            remark = (
                f"it lists other {node}s, with no dates, so it may describe the test period; "
                f'to use it, set columns.{node}."{name}" = "list"'
            )
            column = Column(node, name, "ignore", remark)
        else:
            declared = chosen.get(name, table.kinds.get(name))
            frame[name], column = type_column(
                frame[name], node, declared, options, table.where(name), named
            )
        columns.append(column)
    return frame, columns


def clean_side_table(
    table: Table, nodes: Mapping[str, Vocabulary], options: DataOptions, notes: list[str]
) -> pd.DataFrame:
    """A relation, a table of memberships or any other, under standard names and types."""
    # These two choices describe the interactions, not this table.
    options = options.model_copy(update={"weight": None, "timestamp": options.timestamp or None})
    frame = _renamed(table, [*nodes, *SIDE_COLUMNS], options, exports=False)
    ids = [node for node in nodes if node in frame]
    if len(ids) > 1 and ("related" in frame or "hyperedge" in frame):
        raise HyperrecError(
            f"{table.source} has the columns {listing(map(table.written.get, ids))}, "
            "but a hyperedge joins one node type"
        )
    frame = _with_every_id(_with_ids(frame, ids, table), ids, table, notes)
    if "related" in frame and frame["related"].dtype == object:
        frame = frame.explode("related", ignore_index=True)
    frame = _typed(frame, SIDE_COLUMNS, ids, table, options)
    if "related" in frame and frame["related"].str.contains("|", regex=False).any():
        related = split_lists(frame["related"])
        frame = frame.loc[related.index].assign(related=related.array).reset_index(drop=True)
    if {"related", "hyperedge"} & {*frame}:
        for node in ids:
            for name in frame.filter([node, "related"]):
                check_spelling(frame[name], nodes[node], table.where(name))
    return frame


def _with_user_and_item(table: Table, wanted: Iterable[str], options: DataOptions) -> pd.DataFrame:
    frame = _renamed(table, wanted, options)
    for name in ("user", "item"):
        if name not in frame:
            groups = [table.written[n] for n in ("session", "basket") if n in frame]
            instead = f", or pass --user {groups[0]!r}" if name == "user" and groups else ""
            raise HyperrecError(
                f"{table.source} has no {name} column among {table.columns()}; "
                f"name it with --{name}{instead}"
            )
    return frame


def _plain_frame(table: Table) -> pd.DataFrame:
    frame = table.frame.rename(columns=str)
    if frame.columns.has_duplicates:
        twice = frame.columns[frame.columns.duplicated()][0]
        raise HyperrecError(f"{table.source} has two columns named {twice!r}")
    for name, dtype in frame.dtypes.items():
        if isinstance(dtype, pd.ArrowDtype) and pa.types.is_nested(dtype.pyarrow_dtype):
            frame[name] = frame[name].astype(object)
    return frame.reset_index(drop=True)


def _renamed(
    table: Table, wanted: Iterable[str], options: DataOptions, exports: bool = True
) -> pd.DataFrame:
    frame = _plain_frame(table)
    renaming = standard_names(frame.columns, wanted, options, table.source, exports)
    table.written = {name: written for written, name in renaming.items()}
    return frame.rename(columns=renaming)


def _with_order_cells_repeated(frame: pd.DataFrame) -> pd.DataFrame:
    """Some exports write an order's customer, time and status on its first line only."""
    names = [n for n in frame if n in ("user", "timestamp") or squash(n).endswith("status")]
    names = [name for name in names if frame[name].hasnans]
    if "basket" not in frame or not names or holds_collections(frame["basket"]):
        return frame
    basket = without_placeholders(as_text(frame["basket"]))
    later = basket.eq(basket.shift())
    first = np.maximum.accumulate(np.where(later, 0, np.arange(len(frame))))
    names = [name for name in names if frame[name][later].isna().all()]
    return frame.assign(**{name: frame[name].array.take(first) for name in names})


def _with_ids(
    frame: pd.DataFrame,
    ids: list[str],
    table: Table,
    read: Callable[[pd.Series, str], pd.Series] = as_ids,
) -> pd.DataFrame:
    for name in ids:
        if holds_collections(frame[name]):
            raise HyperrecError(
                f"{table.where(name)} holds lists; give each {name} a row of its own"
            )
    return frame.assign(**{name: read(frame[name], table.where(name)) for name in ids})


def _with_every_id(
    frame: pd.DataFrame, ids: list[str], table: Table, notes: list[str]
) -> pd.DataFrame:
    named = frame[ids].notna().all(axis="columns")
    if named.all():
        return frame
    lacking = " or no ".join(table.written[name] for name in ids if frame[name].hasnans)
    notes.append(f"{table.source}: left out {(~named).sum():,} rows with no {lacking}")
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
            if np.isinf(frame[name]).any():
                raise HyperrecError(f"{where}: infinity is not a number")
        elif name in _LABELS:
            frame[name] = as_text(values)
        elif name in _GROUPS:
            frame[name] = as_ids(values, where)
    if "weight" in frame and not (fine := frame["weight"].between(0, _LARGEST_WEIGHT)).all():
        odd = frame["weight"][~fine]
        raise HyperrecError(f"{table.where('weight')}: {odd.iloc[0]} is not a number of 0 or more")
    return frame
