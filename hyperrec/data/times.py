"""The time of an event, however the file writes it."""

import numpy as np
import pandas as pd

from hyperrec.data.dates import in_utc, read_dates, without_placeholders
from hyperrec.data.epochs import COUNTER, SERIAL, from_days, read_numbers
from hyperrec.data.numbers import require_numbers, without_blanks
from hyperrec.data.patterns import contains, spread
from hyperrec.data.vocabulary import as_text
from hyperrec.errors import HyperrecError

NUMBER = r"^[+-]?\d+(?:[.,]\d+)?(?:[eE]\+?\d+)?$"
NO_DATE = r"^(?:0+[-/.]0+[-/.]0+\b|(?:0|-1|-?infinity)$)"
_ROUNDED = r"^\d(?:[.,]\d{1,5})?[eE]\+?(?:0?[7-9]|1\d)$"
# With its fraction of a second, 20240301103059999 has more digits than a float holds.
_LONG_STAMP = r"^20[0-3]\d[01]\d[0-3]\d{10,}$"


def parse_times(
    values: pd.Series, date_format: str | None, decimal: str | None, where: str
) -> pd.Series:
    """Read a column of times.

    Args:
        values: datetimes, numbers or text.
        date_format: a `strptime` format, `serial` or `counter`; or None to infer the format.
        decimal: the decimal mark of numbers written as text, if it is known.
        where: the file and column, for messages.

    Returns:
        UTC datetimes without a zone, or floats if the column is only a counter. Blank cells, and
        placeholders such as 0 or 9999-12-31 among real dates, are missing.
    """
    if pd.api.types.is_datetime64_any_dtype(values):
        return without_placeholders(in_utc(values))
    sample = sample_of(values)
    if date_format is None and contains(sample, _ROUNDED).mean() > 0.5:
        raise HyperrecError(
            f"{where}: times such as {sample.iloc[0]!r} have been rounded, as a spreadsheet does; "
            'export all their digits, or pass --time "" to read no time'
        )
    numeric = pd.api.types.is_numeric_dtype(values) or contains(sample, NUMBER).all()
    long = contains(sample, _LONG_STAMP).mean() > 0.5
    if numeric and not long and date_format in (None, SERIAL, COUNTER):
        numbers = require_numbers(values, decimal, where)
        if date_format is None:
            return read_numbers(numbers, where)
        return from_days(numbers) if date_format == SERIAL else numbers
    text = without_blanks(as_text(values) if numeric else values).str.removesuffix(" UTC")
    # The two formats of numbers say nothing of another table's dates.
    date_format = None if date_format in (SERIAL, COUNTER) else date_format
    return without_placeholders(read_dates(text.mask(contains(text, NO_DATE)), date_format, where))


def sample_of(values: pd.Series) -> pd.Series:
    """Some of a column's cells as text, with none that is blank or stands for no date."""
    sample = spread(values)
    if pd.api.types.is_float_dtype(sample):
        sample = sample.map("{:.6f}".format)
    text = without_blanks(sample).dropna()
    return text[~contains(text, NO_DATE)]


def as_numbers(values: pd.Series) -> np.ndarray:
    """Floats that sort like the column: seconds for dates, NaN for gaps."""
    if pd.api.types.is_datetime64_any_dtype(values):
        values = (values - pd.Timestamp(0).as_unit("us")).dt.total_seconds()
    return values.to_numpy(dtype="float64", na_value=np.nan)
