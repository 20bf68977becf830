"""Numbers written as text: `1234.5`, `1,234.50`, `1.234,5`, `$25.00`."""

from contextlib import suppress

import numpy as np
import pandas as pd
import pyarrow as pa

from hyperrec.errors import HyperrecError

_MISSING = ["", "na", "n/a", "#n/a", "nan", "nat", "null", "none", "\\n", "-", "?"]
_DECORATION = "[\\s\u00a0\u202f$€£¥₹%]"
_NOTATION = {
    ".": r"[+-]?(?:(?:\d+|[1-9]\d{0,2}(?:,\d{2,3})*,\d{3})(?:\.\d*)?|\.\d+)(?:[eE][+-]?\d+)?",
    ",": r"[+-]?(?:(?:\d+|[1-9]\d{0,2}(?:\.\d{3})+)(?:,\d*)?|,\d+)(?:[eE][+-]?\d+)?",
}
_PLAIN = r"-?(?:0|[1-9][0-9]{0,14})(?:\.[0-9]+)?"
_GROUPED = r"[+-]?(?:0|[1-9]\d{0,2}(?:\.\d{3})?)"


def without_blanks(values: pd.Series) -> pd.Series:
    """Text in which the usual marks of a missing number or date are missing."""
    text = values.astype("str").str.strip()
    if text.str.len().min() > max(map(len, _MISSING)):  # saves two passes over a column of dates
        return text
    return text.mask(text.str.lower().isin(_MISSING))


def parse_numbers(values: pd.Series, decimal: str | None, where: str) -> pd.Series:
    """Floats, with NaN for each cell that is no number. One decimal mark serves the column."""
    if pd.api.types.is_numeric_dtype(values):
        return values.astype("float64")
    with suppress(pa.ArrowInvalid):  # plain numbers need none of the patterns
        numbers = values.astype("str").astype("float64[pyarrow]").astype("float64")
        settled = decimal == "." or (decimal is None and not _points_in_doubt(values.astype("str")))
        if settled and not np.isinf(numbers).any():
            return numbers
    text = values.astype("str").str.replace(_DECORATION, "", regex=True).str.replace("−", "-")
    text = text.where(text.str.isascii())  # `\d` also matches the digits of other scripts
    fits = {mark: text.str.fullmatch(pattern) for mark, pattern in _NOTATION.items()}
    if decimal is None:
        point, comma = int(fits["."].sum()), int(fits[","].sum())
        for mark, name in ((",", "comma"), (".", "point")) if point == comma else ():
            doubtful = fits["."] & fits[","] & text.str.contains(mark, regex=False)
            if doubtful.any() and (mark == "," or _points_in_doubt(text[fits["."]])):
                raise HyperrecError(
                    f"{where}: the {name} in {values[doubtful].iloc[0]!r} could mark decimals or "
                    'thousands; set decimal = "," or "." in dataset.toml'
                )
        decimal = "." if point >= comma else ","
    thousands = "," if decimal == "." else "."
    plain = text.where(fits[decimal]).str.replace(thousands, "").str.replace(decimal, ".")
    return plain.astype("float64[pyarrow]").astype("float64")


def require_numbers(values: pd.Series, decimal: str | None, where: str) -> pd.Series:
    """Like `parse_numbers`, but a cell that is neither a number nor blank is refused."""
    numbers = parse_numbers(values, decimal, where)
    unread = without_blanks(values[numbers.isna()]).dropna()
    if len(unread):
        raise HyperrecError(f"{where}: {unread.iloc[0]!r} is not a number")
    return numbers


def plain_numbers(values: pd.Series) -> pd.Series:
    """A text column as numbers if that loses nothing (no `007`, no 20 digits), else as it is."""
    present = values.dropna()
    if (
        present.empty
        or values.dtype != "str"
        or not all(cells.str.fullmatch(_PLAIN).all() for cells in (present.head(100), present))
        or _points_in_doubt(present)
    ):
        return values
    whole = len(present) == len(values) and not present.str.contains(".", regex=False).any()
    return values.astype("float64[pyarrow]").astype("int64" if whole else "float64")


def _points_in_doubt(text: pd.Series) -> bool:
    """Whether every point could mark thousands, and would then change the order: `1.200`, `950`."""
    if not text.head(100).dropna().str.fullmatch(_GROUPED).all():  # most columns show it at once
        return False
    text = text.dropna()
    pointed = text.str.contains(".", regex=False)
    if not pointed.any() or not text.str.fullmatch(_GROUPED).all():
        return False
    # A program that writes `4` and `4.125` drops the zeros at the end, and keeps to one scale.
    whole = "[1-9]" if text[pointed].str.endswith("0").any() else r"[1-9]\d"
    return bool(text[~pointed].str.contains(whole).any())
