"""Deciding what a side column holds, and converting it to match."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd

from hyperrec.data.numbers import parse_numbers, without_blanks
from hyperrec.data.options import DataOptions, Kind
from hyperrec.data.times import ISO_DATE, SERIAL, parse_times
from hyperrec.data.vocabulary import as_text
from hyperrec.errors import HyperrecError

HIDDEN_COLUMNS = ["label", "split"]
LIST_SEPARATOR = "|"
_CODE_NAME = re.compile(r"(?:^|[\W_])(?i:id|code|zip|zipcode|postcode)$|[a-z]I[dD]$")
_DATE = (
    r"(?i)(?:\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4}|\d\d?/\d\d?/\d\d"
    r"|\d\d?[- ][a-z]{3,9}[- ]\d{4}|[a-z]{3,9} \d\d?, \d{4})(?:[T ][\d:.+\-Z]+(?: [ap]m)?)?$"
)
# Real catalogues have a few stray cells, such as "see description" for a price.
_SHARE_THAT_MUST_FIT = 0.9


@dataclass(frozen=True)
class Column:
    """What became of one column of a node table."""

    node: str
    name: str
    kind: Kind
    remark: str = ""


def type_column(
    values: pd.Series, node: str, declared: Kind | None, options: DataOptions, where: str
) -> tuple[pd.Series, Column]:
    """The column in the form that tasks see, with its kind. Lists stay text, joined by `|`."""
    name = str(values.name)
    if name in HIDDEN_COLUMNS:
        return values, Column(node, name, "ignore", f"a {name} is never a task or a feature")
    if declared == "ignore":
        return values, Column(node, name, "ignore", "it is set to be ignored")
    if isinstance(values.dtype, pd.CategoricalDtype) and values.cat.categories.dtype.kind in "iu":
        declared = declared or "category"
    if values.dtype == object:
        if any(isinstance(cell, dict) for cell in values):
            return values, Column(node, name, "ignore", "it holds nested records")
        lists = any(isinstance(cell, _SEQUENCES) for cell in values)
        values = as_text(values.map(_joined))
        if lists and declared is None:
            parts = split_lists(values)
            if parts.str.fullmatch(r"-?\d+\.\d+(?:e-\d+)?").mean() > 0.5:
                return values, Column(node, name, "ignore", "it holds vectors")
            declared = "text" if _is_prose(parts) else "list"

    try:
        numbers = _as_numbers(values, declared, options, where)
    except HyperrecError as doubt:
        raise HyperrecError(f'{doubt}; or set columns.{node}."{name}" = "ignore"') from None
    if numbers is not None:
        unread = without_blanks(values[numbers.isna()]).count()
        remark = f"{unread:,} cells that are no number or date count as missing" if unread else ""
        values, kind = numbers, "number"
    else:
        values, remark = as_text(values), ""
        kind = declared or _kind_of_text(values.dropna())
    if reason := _why_useless(values, kind):
        return values, Column(node, name, "ignore", reason)
    return values, Column(node, name, kind, remark)  # type: ignore[arg-type]


def split_lists(values: pd.Series) -> pd.Series:
    """One row for each element of each `a|b|c` cell, under the cell's index."""
    parts = values.dropna().str.split(LIST_SEPARATOR, regex=False).explode().astype("str")
    parts = parts.str.strip()
    return parts[parts != ""]


_SEQUENCES = (list, tuple, set, np.ndarray)


def _joined(cell: object) -> object:
    if not isinstance(cell, _SEQUENCES):
        return cell
    parts = sorted(cell, key=str) if isinstance(cell, set) else cell
    return LIST_SEPARATOR.join(
        str(_joined(part)) for part in parts if isinstance(part, _SEQUENCES) or pd.notna(part)
    )


def _as_numbers(
    values: pd.Series, declared: Kind | None, options: DataOptions, where: str
) -> pd.Series | None:
    """The column as numbers or dates, if that is what it holds."""
    if declared not in (None, "number") or pd.api.types.is_bool_dtype(values):
        return None
    if declared is None and _CODE_NAME.search(str(values.name)):
        return None
    if pd.api.types.is_datetime64_any_dtype(values):
        return parse_times(values, None, None, where)
    present = without_blanks(values).dropna()
    if present.empty:
        return None
    if (
        dated := present.str.match(_DATE) & ~present.str.startswith("0000")
    ).mean() >= _SHARE_THAT_MUST_FIT:
        cells = present[dated]
        date_format = (
            None
            if cells.str.match(ISO_DATE).all() or options.date_format == SERIAL
            else options.date_format
        )
        return parse_times(cells, date_format, None, where).reindex(values.index)
    numeric = present.str.fullmatch(r"[^\pL]*\d[^\pL]*(?:[eE][+-]?\d+)?").mean()
    padded = present.str.fullmatch(r"0\d+").any()  # 007 is a code
    if declared is None and (numeric < _SHARE_THAT_MUST_FIT or padded):
        return None
    numbers = parse_numbers(values, options.decimal, where).replace([np.inf, -np.inf], np.nan)
    return numbers if declared or numbers.count() >= _SHARE_THAT_MUST_FIT * len(present) else None


def _kind_of_text(present: pd.Series) -> Kind:
    piped = present.str.contains(LIST_SEPARATOR, regex=False)
    if piped.any():
        parts = split_lists(present)
        # The parts of a list recur; those of a title that happens to hold a bar do not.
        if parts.duplicated(keep=False).mean() > 0.6 or (
            piped.mean() > 0.5 and not _is_prose(parts)
        ):
            return "list"
    return "text" if _is_prose(present) else "category"


def _is_prose(cells: pd.Series) -> bool:
    """Several words a cell, and mostly said once. Long cells are prose even when they recur."""
    if cells.empty:
        return False
    words = cells.str.count(r"\S+").mean()
    distinct = cells.nunique() / len(cells)
    return bool((words >= 1.8 and distinct > 0.7) or (words >= 5 and distinct > 0.2))


def _why_useless(values: pd.Series, kind: str) -> str:
    present = values.dropna()
    if present.empty:
        return "it is empty"
    if kind != "number" and present.str.match(r"(?i)(?:https?://|www\.)\S+$").mean() > 0.5:
        return "it holds URLs"
    if present.nunique() == 1 and len(present) == len(values):
        return "it is constant"
    if kind == "category" and present.is_unique:
        return "no two nodes share a value"
    return ""
