"""Deciding what a side column holds, and converting it to match."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from hyperrec.data.categories import fold, one_spelling
from hyperrec.data.codes import holds_codes, is_id_name
from hyperrec.data.dates import ISO_DATE, looks_like_date
from hyperrec.data.lists import (
    LIST_SEPARATOR,
    SEQUENCES,
    from_literals,
    from_separated,
    joined,
    one_spelling_of_elements,
    split_lists,
)
from hyperrec.data.numbers import parse_numbers, without_blanks
from hyperrec.data.options import DataOptions, Kind
from hyperrec.data.patterns import HAN, KANA, THAI, contains, count, spread
from hyperrec.data.times import parse_times
from hyperrec.data.vocabulary import as_text
from hyperrec.errors import HyperrecError

HIDDEN_COLUMNS = ["label", "split"]
# Real catalogues have a few stray cells, such as "see description" for a price.
_SHARE_THAT_MUST_FIT = 0.9
# Where no spaces are written, a word is about so many characters long.
_WORD = rf"[{HAN}]{{1,2}}|[{KANA}]{{1,4}}|[{THAI}]{{1,5}}|[^\s{HAN}{KANA}{THAI}]+"
_URL = r"(?i)^(?:https?://|www\.)\S+$"


@dataclass(frozen=True)
class Column:
    """What became of one column of a node table."""

    node: str
    name: str
    kind: Kind
    remark: str = ""


def type_column(
    values: pd.Series,
    node: str,
    declared: Kind | None,
    options: DataOptions,
    where: str,
    ids: Sequence[pd.Series] = (),
) -> tuple[pd.Series, Column]:
    """Decide the kind of a node table's column, and convert it to the form that tasks see.

    Args:
        values: the cells, under the column's name.
        node: the table's node type.
        declared: the kind that the user or the file gives the column, if any.
        options: for the decimal mark and the date format.
        where: the file and column, for messages.
        ids: the log's columns of IDs. A column that holds such IDs keeps their spellings.

    Returns:
        The column and its description. Numbers become floats and dates datetimes; the rest is
        text. Lists are joined by `|`, and each category or element has one spelling.
    """
    name = str(values.name)
    if name in HIDDEN_COLUMNS:
        return values, Column(node, name, "ignore", f"a {name} is never a task or a feature")
    if declared == "ignore":
        return values, Column(node, name, "ignore", "it is set to be ignored")
    if isinstance(values.dtype, pd.CategoricalDtype) and values.cat.categories.dtype.kind in "iu":
        declared = declared or "category"
    if values.dtype == object and any(isinstance(cell, dict) for cell in values):
        return values, Column(node, name, "ignore", "it holds nested records")
    values, listed = _with_lists_joined(values, declared)
    if listed and declared is None:
        if split_lists(values).str.fullmatch(r"-?\d+\.\d+(?:e-\d+)?").mean() > 0.5:
            return values, Column(node, name, "ignore", "it holds vectors")
        declared = listed

    try:
        numbers = _as_numbers(values, declared, options, where)
    except HyperrecError as doubt:
        raise HyperrecError(f'{doubt}; or set columns.{node}."{name}" = "ignore"') from None
    if numbers is not None:
        unread = without_blanks(values[numbers.isna()]).count()
        remark = f"{unread:,} cells that are no number or date count as missing" if unread else ""
        values, kind = numbers, "number"
    else:
        values, remark = as_text(values).rename(name), ""
        kind = declared or _kind_of_text(values.dropna())
        if kind != "text" and not is_id_name(name):
            names = one_spelling_of_elements(values) if kind == "list" else one_spelling(values)
            values = values if names.equals(values) or _holds_ids(values, ids) else names
    if reason := _why_useless(values, kind):
        return values, Column(node, name, "ignore", reason)
    return values, Column(node, name, kind, remark)  # type: ignore[arg-type]


def _with_lists_joined(values: pd.Series, declared: Kind | None) -> tuple[pd.Series, Kind | None]:
    """The column with `|` between the elements of lists of other forms; and if so, its kind."""
    lists = values.dtype == object and any(isinstance(cell, SEQUENCES) for cell in values)
    if values.dtype == object:
        values = as_text(values.map(joined)).rename(values.name)
    if not lists and declared in (None, "list") and values.dtype.kind not in "biufmM":
        text = as_text(values).rename(values.name)
        if (printed := from_literals(text)) is not None:
            values, lists = printed, True
        elif (separated := from_separated(text, declared == "list")) is not None:
            return separated, "list"
    if not lists:
        return values, None
    return values, "text" if _is_prose(split_lists(values)) else "list"


def _as_numbers(
    values: pd.Series, declared: Kind | None, options: DataOptions, where: str
) -> pd.Series | None:
    """The column as numbers or dates, if that is what it holds."""
    if declared not in (None, "number") or pd.api.types.is_bool_dtype(values):
        return None
    if declared is None and holds_codes(values):
        return None
    if pd.api.types.is_datetime64_any_dtype(values):
        return parse_times(values, None, None, where)
    present = without_blanks(values).dropna()
    if present.empty:
        return None
    if (dated := looks_like_date(present)).mean() >= _SHARE_THAT_MUST_FIT:
        cells = present[dated]
        date_format = None if cells.str.match(ISO_DATE).all() else options.date_format
        return parse_times(cells, date_format, None, where).reindex(values.index)
    numeric = contains(present, r"^[^\pL]*\d[^\pL]*(?:[eE][+-]?\d+)?$").mean()
    padded = present.str.fullmatch(r"0\d+").any()  # 007 is a code
    if declared is None and (numeric < _SHARE_THAT_MUST_FIT or padded):
        return None
    numbers = parse_numbers(values, options.decimal, where).replace([np.inf, -np.inf], np.nan)
    return numbers if declared or numbers.count() >= _SHARE_THAT_MUST_FIT * len(present) else None


def _holds_ids(values: pd.Series, ids: Sequence[pd.Series]) -> bool:
    elements = split_lists(spread(values)).unique()
    return any(
        column[column.isin(elements)].nunique() > _SHARE_THAT_MUST_FIT * len(elements)
        for column in ids
    )


def _kind_of_text(present: pd.Series) -> Kind:
    piped = present.str.contains(LIST_SEPARATOR, regex=False)
    if piped.any():
        parts = split_lists(present)
        # The parts of a list recur; those of a title that happens to hold a bar do not.
        if parts.str.lower().duplicated(keep=False).mean() > 0.6 or (
            piped.mean() > 0.5 and not _is_prose(parts)
        ):
            return "list"
    return "text" if _is_prose(present) else "category"


def _is_prose(cells: pd.Series) -> bool:
    """Several words a cell, and mostly said once. Long cells are prose even when they recur."""
    if cells.empty:
        return False
    sample = spread(cells).str.slice(0, 200)
    unspaced = contains(sample, f"[{HAN}{KANA}{THAI}]")
    words = count(sample, _WORD if unspaced.any() else r"\S+").mean()
    if words < 1.8:
        # Two Chinese characters make a whole title, or a brand. Only the brand recurs.
        return bool(unspaced.mean() > 0.5 and cells.nunique() > 0.9 * len(cells))
    distinct = (cells if words >= 5 else fold(cells)).nunique() / len(cells)
    return bool(distinct > (0.2 if words >= 5 else 0.7))


def _why_useless(values: pd.Series, kind: str) -> str:
    present = values.dropna()
    if present.empty:
        return "it is empty"
    if kind != "number" and contains(spread(present), _URL).mean() > 0.5:
        return "it holds URLs"
    if len(present) == len(values) and (present == present.iloc[0]).all():
        return "it is constant"
    if kind == "category" and present.is_unique:
        return "no two nodes share a value"
    return ""
