"""Columns of IDs as other programs leave them: turned into floats, or with marks for nobody."""

import numpy as np
import pandas as pd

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


def placeholders(ids: pd.Series) -> list[str]:
    """The values, such as `NULL`, `guest` or `0`, that stand for nobody in a column of a log.

    Each of them could be someone's ID, so it counts only with far more rows than real IDs have.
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
        if giant or mark in _NEVER_IDS:
            found.append(mark)
    return found
