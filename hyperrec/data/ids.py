"""IDs as other programs leave them: turned into floats, marking nobody, or listed in a cell."""

import re
from collections.abc import Container

import numpy as np
import pandas as pd

from hyperrec.data.names import squash
from hyperrec.data.vocabulary import WHOLE_NUMBER, as_text
from hyperrec.errors import HyperrecError

_NEVER_IDS = ["\\N", "(not set)", "#N/A", "<NA>"]
_WORDS = (
    "na n/a n.a. nan null (null) <null> [null] none (none) nil undefined unknown missing blank "
    "(blank) empty guest guests visitor anonymous anon unregistered walk-in - -- ? -1 -99 -999 "
    "0 00000000-0000-0000-0000-000000000000"
)
_MARKS = [
    *_NEVER_IDS,
    "NaN",
    *(
        form(word)
        for word in _WORDS.split()
        for form in (str.lower, str.upper, str.title, str.capitalize)
    ),
    *("0" * digits for digits in range(2, 13)),
]
# An exponent with its sign, or a float with too many digits to be exact. `1E5` can be a code.
_ROUNDED = r"-?(?:\d(?:[.,]\d+)?[eE]\+\d+|\d\.\d+[eE]\d\d|(?:9\d{15}|\d{17,})\.0+)"
_RELATION = "also|relat|similar|together|bought|viewed|recommend|upsell|crosssell|friend|follow"
_NO_RELATION = "parent|group|master|family|variant|(?<!a)tag|categor|genre|word|size|feature"
_SAMPLE = 1_000


def as_ids(values: pd.Series, where: str) -> pd.Series:
    """A column of IDs as text, in which `17850.0` is `17850` if all of them are whole numbers.

    Raises:
        HyperrecError: if an ID was rounded as a float, since it may now equal another.
    """
    _refuse_rounded(_inexact_floats(values), where)
    text = as_text(values)
    if pd.api.types.is_integer_dtype(values) or not text.str.contains("[.+]").any():
        return text
    distinct = text.dropna().drop_duplicates()
    _refuse_rounded(distinct[distinct.str.fullmatch(_ROUNDED)], where)
    if (distinct.str.fullmatch(WHOLE_NUMBER) | distinct.isin(_MARKS)).all():
        return text.str.replace(r"\.0+$", "", regex=True)
    return text


def _inexact_floats(values: pd.Series) -> pd.Series:
    if isinstance(values.dtype, pd.CategoricalDtype):
        values = values.cat.categories.to_series()
    if values.dtype == object:
        values = values[[isinstance(value, float) for value in values]].astype("float64")
    if not pd.api.types.is_float_dtype(values):
        return values[:0]
    numbers = np.asarray(values.dropna())
    return pd.Series(numbers[np.abs(numbers) >= 2.0 ** (np.finfo(numbers.dtype).nmant + 1)])


def _refuse_rounded(rounded: pd.Series, where: str) -> None:
    if len(rounded):
        raise HyperrecError(
            f"{where}: the ID {rounded.iloc[0]} was rounded as a floating-point number, so "
            "different IDs may have become one; export the column again as text"
        )


def placeholders(ids: pd.Series, real: Container[str] = ()) -> list[str]:
    """The values, such as `NULL`, `guest` or `0`, that stand for nobody in a column of a log.

    Each of them could be someone's ID, so it counts only with far more rows than real IDs have.
    Those in `real` never count.
    """
    marked = ids.isin(_MARKS)
    if not marked.any():
        return []
    counts, others = ids[marked].value_counts(), ids[~marked].value_counts()
    ordinary = 2 * others.quantile(0.99) if len(others) else 0
    found = []
    for mark, count in counts.items():
        if not mark.strip("0") and (others.empty or f"{1:0{len(mark)}}" in others.index):
            # Numbering often starts at 0, and with the most active.
            giant = len(others) and count >= 20 and count > 3 * others.max()
        else:
            giant = count > ordinary and (count >= 10 or count > max(2, len(ids) / 2))
        if (giant or mark in _NEVER_IDS) and mark not in real:
            found.append(mark)
    return found


def lists_ids(cells: pd.Series, own: pd.Series, ids: pd.Index) -> bool:
    """Whether a column of a node table names other nodes of its type, with any separator.

    Args:
        cells: the column, under its name.
        own: the ID of each row.
        ids: all the distinct IDs of the node type.
    """
    name = squash(str(cells.name))
    says_so = bool(re.search(_RELATION, name))
    if not says_so and (re.search(_NO_RELATION, name) or cells.dtype.kind in "iufMb"):
        return False
    present = cells.dropna()
    present = present.iloc[:: len(present) // _SAMPLE + 1]
    text = as_text(present.map(_flattened) if present.dtype == object else present).dropna()
    inside = "".join({*"".join(ids[:: len(ids) // _SAMPLE + 1])} - {" "})
    separators = [rf"[^\w{re.escape(inside)}]+", *map(re.escape, "|,;/"), r"\s+", "[-_:.]"]
    for separator in separators:
        parts = text.str.slice(0, 500).str.split(separator, regex=True).explode().astype("str")
        parts = parts.str.strip("[](){}'\" ").str.replace(r"\.0$", "", regex=True)
        parts = parts[(parts != "") & (parts != own[parts.index].array)]
        found = parts[ids.get_indexer(parts) >= 0]
        if len(found) and _are_references(found, parts, ids, says_so):
            return True
    return False


def _flattened(cell: object) -> object:
    parts = cell.values() if isinstance(cell, dict) else cell
    listed = isinstance(cell, list | tuple | set | dict | np.ndarray)
    return "|".join(str(_flattened(part)) for part in parts) if listed else cell  # type: ignore[attr-defined]


def _are_references(found: pd.Series, parts: pd.Series, ids: pd.Index, says_so: bool) -> bool:
    """Small numbers and plain words equal IDs by chance, so more of them must match."""
    share, several = found.nunique() / parts.nunique(), parts.index.has_duplicates
    if found.str.contains(r"\d{6}|[A-Za-z].*\d|\d.*[A-Za-z]").mean() > 0.5:
        return says_so or (share > 0.1 and len(found) > 0.1 * len(parts))
    if says_so:
        return share > 0.1 and (several or found.nunique() > 2 or len(ids) < 10)
    widespread = found.nunique() >= max(3, 0.3 * min(len(ids), len(parts)))
    return several and widespread and len(found) > 0.9 * len(parts)
