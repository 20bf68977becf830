"""Timestamps: epoch numbers, and dates in one format a column."""

import numpy as np
import pandas as pd

from hyperrec.data.names import squash
from hyperrec.data.numbers import require_numbers, without_blanks
from hyperrec.data.options import DataOptions
from hyperrec.errors import HyperrecError

_NUMERIC_DATES = [
    separator.join(order)
    for separator in "/.- "
    for year in ("%Y", "%y")
    for order in (("%d", "%m", year), ("%m", "%d", year))
]
_OTHER_DATES = [
    *("%y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%Y-%m-%d", "%m %d, %Y", "%d-%b-%Y", "%d-%b-%y"),
    *("%d %b %Y", "%d %B %Y", "%b %d, %Y", "%B %d, %Y", "%b %d %Y", "%B %d %Y"),
]
_CLOCKS = ["", " %H:%M", " %H:%M:%S", " %H:%M:%S.%f", " %I:%M %p", " %I:%M:%S %p"]
_FORMATS = [date + clock for date in _NUMERIC_DATES + _OTHER_DATES for clock in _CLOCKS]
_NUMBER = r"[+-]?\d+(?:[.,]\d+)?(?:[eE]\+?\d+)?"
ISO_DATE = r"\d{4}-\d{2}-\d{2}"
SERIAL = "serial"
"""The date format of a spreadsheet's count of days."""
_SERIAL_OF_1970 = 25_569

# Below this, which is 1973 in seconds, a number is a counter and gives only an order.
_SMALLEST_EPOCH = 1e8


def parse_times(
    values: pd.Series, date_format: str | None, decimal: str | None, where: str
) -> pd.Series:
    """UTC datetimes without a zone, or numbers where the column is a mere counter."""
    if pd.api.types.is_datetime64_any_dtype(values):
        return _utc(pd.to_datetime(values, utc=True))
    if date_format == SERIAL:
        days = require_numbers(values, decimal, where)
        return _utc(pd.to_datetime(((days - _SERIAL_OF_1970) * 86_400).round(), unit="s", utc=True))
    if date_format is None and pd.api.types.is_numeric_dtype(values):
        return _from_numbers(values.astype("float64"))
    samples = (without_blanks(some).dropna().head(100) for some in (values.head(10_000), values))
    first = next((sample for sample in samples if len(sample)), pd.Series(dtype="str"))
    if date_format is None and first.str.fullmatch(_NUMBER).all():
        return _from_numbers(require_numbers(values, decimal, where))
    text = without_blanks(values).str.removesuffix(" UTC")
    present = text.dropna()
    if date_format is not None:
        # One option serves every table, and some of their dates have no time of day.
        formats = dict.fromkeys([date_format, date_format.split(" %H")[0]])
        return _first_format_that_fits(text, list(formats), where)
    if present.head(1).str.match(ISO_DATE).all():
        return _first_format_that_fits(text, ["ISO8601"], where)
    return _first_format_that_fits(text, _FORMATS, where)


def could_be_serial(times: pd.Series) -> bool:
    return times.dtype.kind != "M" and bool(
        times.between(_SERIAL_OF_1970, 3 * _SERIAL_OF_1970).all()
    )


def with_clock_in_date(frame: pd.DataFrame, options: DataOptions) -> pd.DataFrame:
    """Join a `date` column and a time of day in `time`, unless the timestamp was chosen."""
    date, time = ([c for c in frame if squash(str(c)) == name] for name in ("date", "time"))
    if options.timestamp is not None or len(date) != 1 or len(time) != 1:
        return frame
    clock = frame[time[0]].astype("str")
    if not clock.dropna().str.match(r"\d\d?:\d\d").all():
        return frame
    return frame.drop(columns=time).assign(**{date[0]: frame[date[0]].astype("str") + " " + clock})


def _from_numbers(numbers: pd.Series) -> pd.Series:
    low, high = numbers.min(), numbers.max()
    for scale, compact in ((1, "%Y%m%d"), (1e6, "%Y%m%d%H%M%S")):
        if low >= 19000101 * scale and high < 21000101 * scale:
            dates = _read(numbers.round().astype("Int64").astype("str"), compact)
            if dates.count() == numbers.count():
                return dates
    if not _SMALLEST_EPOCH <= high < 1e19:
        return numbers
    # Seconds, milliseconds, microseconds or nanoseconds: the first that ends before the year 5000.
    per_second = next(unit for unit in (1, 1e3, 1e6, 1e9) if high / unit < 1e11)
    microseconds = np.round(numbers.to_numpy() * (1e6 / per_second))
    return pd.Series(microseconds.astype("datetime64[us]"), index=numbers.index)


def _first_format_that_fits(text: pd.Series, formats: list[str], where: str) -> pd.Series:
    present = text.dropna()
    unread = present.head(1)
    fitting: dict[str, pd.Series] = {}
    for candidate in formats:
        if _read(present.head(1), candidate).isna().any():
            continue
        dates = _read(text, candidate)
        unread = text[dates.isna() & text.notna()]
        if unread.empty:
            fitting[candidate] = dates
    if not fitting:
        raise HyperrecError(
            f"{where}: cannot read {unread.iloc[0]!r} as a time in the column's one format; "
            "correct it, or give the format with --date-format"
        )
    (first, dates), *others = fitting.items()
    for other, rival in others:
        if not rival.equals(dates):
            raise HyperrecError(
                f"{where}: {present.iloc[0]!r} could have the day or the month first; "
                f"pass --date-format '{first}' or '{other}'"
            )
    return dates


def _read(text: pd.Series, date_format: str) -> pd.Series:
    try:
        return _utc(pd.to_datetime(text, format=date_format, errors="coerce", utc=True))
    except ValueError as error:
        raise HyperrecError(f"bad date format {date_format!r}: {error}") from None


def _utc(dates: pd.Series) -> pd.Series:
    return dates.dt.tz_localize(None).dt.as_unit("us")


def as_numbers(values: pd.Series) -> np.ndarray:
    """Floats that sort like the column: seconds for dates, NaN for gaps."""
    if pd.api.types.is_datetime64_any_dtype(values):
        values = (values - pd.Timestamp(0).as_unit("us")).dt.total_seconds()
    return values.to_numpy(dtype="float64", na_value=np.nan)
