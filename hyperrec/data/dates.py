"""Dates written as text. A column has one format for its days; each may have a time of day."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from hyperrec.data.patterns import contains, extract
from hyperrec.errors import HyperrecError

ISO_DATE = r"\d{4}-\d{2}-\d{2}"
_DAY_FORMATS = [
    *(
        separator.join(order)
        for separator in "/.- "
        for year in ("%Y", "%y")
        for order in (("%d", "%m", year), ("%m", "%d", year), (year, "%m", "%d"))
    ),
    *(
        separator.join(order)
        for separator in " -/"
        for month in ("%b", "%B")
        for order in (("%d", month, "%Y"), (month, "%d", "%Y"), ("%d", month, "%y"))
    ),
    *("%Y-%b-%d", "%d%b%Y", "%Y年%m月%d日", "%Y%m%d", "%Y-%m", "%Y/%m", "%m/%Y", "%b %Y", "%B %Y"),
]
# Words and commas that say nothing of the day: `Fri, March 1st, 2024 at`.
_FILLER = r"(?i)^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*|(?<=\d)(?:st|nd|rd|th)\b|,|\bat$"
_HALF = r"(?:[\s\x{202f}]?(?P<half>[ap])\.?m\.?)?"
_ZONE = r"(?:\s?(?:z|utc|gmt))?(?:\s?(?P<sign>[+-])(?P<zone_h>\d\d?):?(?P<zone_m>\d\d)?)?"
_CLOCK = (
    r"(?i)^(?P<h>2[0-4]|[01]?\d)(?::?(?P<m>[0-5]\d)(?::?(?P<s>[0-5]\d)(?:[.,]?(?P<f>\d+))?)?)?"
    + f"{_HALF}{_ZONE}$"
)
# The year may follow the clock, as in `Fri Mar 01 10:30:00 +0000 2024`.
_DAY_AND_CLOCK = (
    r"^(?P<day>.*?)(?:(?:[ _:]+|T)(?P<clock>\d\d?:\d\d.*?|\d\d? ?(?i:[ap]m))(?P<year> \d{4})?)?$"
)
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DATE = (
    r"(?:\d{4}[-/.年]\d\d?[-/.月]\d\d?日?|\d\d?[-/.]\d\d?[-/.]\d{4}|\d\d?/\d\d?/\d\d"
    r"|\d\d \d\d?, \d{4}"
    rf"|\d\d?(?:st|nd|rd|th)?[-/ ]?{_MONTH},?[-/ ]?\d\d(?:\d\d)?|\d{{4}}-{_MONTH}-\d\d?"
    rf"|{_MONTH}[- ]\d\d?(?:st|nd|rd|th)?,?(?:[- ]\d{{4}}| \d\d:.* \d{{4}})|\d{{8}}T\d{{4,6}}Z?)"
)
# These could as well be versions, sizes or part numbers.
_DOUBTFUL_DATE = r"\d\d?[-. ]\d\d?[-. ]\d\d(?:\d\d)?|(?:19|20)\d\d-[01]\d|\d{8}[_ -]\d{4,6}"

# What databases, spreadsheets and integer limits write for "no date", in any time zone.
_PLACEHOLDERS = np.array(
    [
        *("1601-01-01", "1753-01-01", "1899-12-30", "1900-01-01", "1901-01-01", "1901-12-13"),
        *("1904-01-01", "1970-01-01", "2038-01-19", "2079-06-06", "2099-12-31", "2106-02-07"),
    ],
    dtype="datetime64[us]",
)
_EARLIEST, _LATEST = np.array(["1000", "2200"], dtype="datetime64[us]")
_DAY = np.timedelta64(1, "D")
_NEAR = pd.Timedelta(days=13)
"""Under half of the least gap between two readings of a day and a month."""


class DatesInDoubt(HyperrecError):
    """Several formats fit a column. `latest` has its last date in each."""

    def __init__(self, message: str, latest: dict[str, pd.Timestamp] | None = None) -> None:
        super().__init__(message)
        self.latest = latest or {}

    def format_near(self, time: pd.Timestamp | None) -> str | None:
        """The one format in which the column ends near that time, if there is one."""
        near = [form for form, last in self.latest.items() if time and abs(last - time) <= _NEAR]
        return near[0] if len(near) == 1 else None


def looks_like_date(text: pd.Series, expected: bool = False) -> pd.Series:
    """Marks the cells that have a date's shape. Where dates are `expected`, `01.03.24` has."""
    day = f"(?:{_DATE}|{_DOUBTFUL_DATE})" if expected else _DATE
    clock = r"(?:,? at |,? +|[T_:])\d[\d:.,+\- ]*(?:[\s\x{202f}]?[a-z.]{1,4}[\d:+\-]*){0,2}"
    weekday, place = "(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? ", r"[ \[][a-z]+/[a-z_/]+\]?"
    return contains(text, f"(?i)^(?:{weekday})?{day}(?:{clock}(?:{place})?)?$")


def looks_like_clock(text: pd.Series) -> pd.Series:
    """Marks the cells that hold only a time of day, such as `13:05` or `1:05 PM`."""
    return contains(text, _CLOCK) & contains(text, r"(?i)^\d\d?(?::| ?[ap])")


def read_dates(text: pd.Series, date_format: str | None, where: str) -> pd.Series:
    """Read a column of dates as UTC datetimes without a zone.

    Args:
        text: the cells, with blank ones missing.
        date_format: a `strptime` format of whole cells or of their days, or None to infer it.
        where: the file and column, for messages.
    """
    iso = text.dropna().head(1).str.match(ISO_DATE).all()
    if iso and date_format and not date_format.startswith(("%Y-", "%y-")):
        date_format = None  # it is meant for another table
    if date_format is not None or iso:
        dates = _strptime(text, date_format or "ISO8601")
        if dates.count() == text.count():
            return dates
    codes, distinct = pd.factorize(text)
    cells = pd.Series(distinct)
    # `20240301T1030` gets the colons by which a clock is found.
    spaced = cells.str.replace(r"^(\d{8})[T_ -]?(\d\d)(\d\d)", r"\1 \2:\3", regex=True)
    parts = extract(spaced, _DAY_AND_CLOCK)
    # One option serves every table, and some of their dates have no time of day.
    formats = _DAY_FORMATS if date_format is None else re.split("[ T]%[HI]", date_format)[:1]
    dates = read_days_and_clocks(
        parts["day"] + parts["year"], parts["clock"], formats, cells, where
    )
    return pd.Series(dates.array.take(codes, allow_fill=True), index=text.index)


def read_days_and_clocks(
    days: pd.Series, clocks: pd.Series, formats: Sequence[str], cells: pd.Series, where: str
) -> pd.Series:
    """Add each clock, which may be empty, to its day, read in the one of `formats` that fits.

    `cells` holds the same rows as the file has them, for messages.
    """
    codes, distinct = pd.factorize(days, use_na_sentinel=False)
    written = pd.Series(distinct, dtype="str")
    if not any("," in form or "%a" in form.lower() for form in formats):
        written = written.str.replace(_FILLER, " ", regex=True).str.split().str.join(" ")
    readings = {
        form: _strptime(written, form)
        for form in formats
        if len(formats) == 1 or _strptime(written.head(3), form).count()
    }
    fitting = {form: dates for form, dates in readings.items() if dates.notna().all()}
    if not fitting:
        best = max(readings.values(), key=pd.Series.count, default=None)
        raise _unreadable(cells if best is None else cells[best.isna().to_numpy()[codes]], where)
    likely = {form: dates for form, dates in fitting.items() if not _years_are_days(form, dates)}
    (form, dates), *others = (likely or fitting).items()
    if rivals := [other for other, rival in others if not rival.equals(dates)]:
        raise DatesInDoubt(
            f"{where}: the order of day, month and year in {cells.iloc[0]!r} is in doubt; pass "
            f"--date-format {' or '.join(map(repr, [form, *rivals]))}",
            {its: fitting[its].max() for its in (form, *rivals)},
        )
    if "%y" in form:  # strptime takes a birth in '55 for 2055
        dates = dates.mask(dates.dt.year >= 2040, dates - pd.DateOffset(years=100))
    times = dates.to_numpy()[codes] + since_midnight(clocks)
    if np.isnat(times).any():
        raise _unreadable(cells[np.isnat(times)], where)
    return pd.Series(times, index=days.index)


def since_midnight(clocks: pd.Series) -> np.ndarray:
    """Each time of day in UTC as a duration: 0 for an empty text, and NaT for an unreadable one."""
    codes, distinct = pd.factorize(clocks.mask(clocks == "", "0"), use_na_sentinel=False)
    parts = extract(pd.Series(distinct, dtype="str"), _CLOCK)
    h, m, s, fraction, zone_h, zone_m = (
        (prefix + parts[name]).astype("float64[pyarrow]").to_numpy("float64", na_value=np.nan)
        for prefix, name in zip(
            ("0", "0", "0", "0.", "0", "0"), ("h", "m", "s", "f", "zone_h", "zone_m"), strict=True
        )
    )
    half = parts["half"].str.lower()
    h = np.where(half == "", h, h % 12 + 12 * (half == "p"))
    minutes = 60 * h + m - np.where(parts["sign"] == "-", -1, 1) * (60 * zone_h + zone_m)
    return np.round((60 * minutes + s + fraction) * 1e6).astype("timedelta64[us]")[codes]


def without_placeholders(dates: pd.Series) -> pd.Series:
    """Make dates such as 1970-01-01 and 9999-12-31 missing, if they stand apart from real ones."""
    times = dates.to_numpy()
    low, high = dates.min(), dates.max()
    near = {
        day: (times >= day - _DAY) & (times < day + 2 * _DAY)
        for day in _PLACEHOLDERS
        if low < day + 2 * _DAY and high >= day - _DAY
    }
    if not near and low >= _EARLIEST and high < _LATEST:
        return dates
    odd = (times < _EARLIEST) | (times >= _LATEST)
    real = times[~np.logical_or.reduce([odd, np.isnat(times), *near.values()])]
    if not len(real):
        return dates
    for day, cells in near.items():
        # Among dates of birth, 1970-01-01 is a day like its neighbours.
        if np.abs(real - day).min() > 365 * _DAY:
            odd |= cells
    return dates.mask(odd)


def in_utc(dates: pd.Series) -> pd.Series:
    """Datetimes of any zone and unit as UTC, without a zone, in microseconds."""
    return pd.to_datetime(dates, utc=True, cache=False).dt.tz_localize(None).dt.as_unit("us")


def _years_are_days(form: str, dates: pd.Series) -> bool:
    """Whether a reading of two-digit years puts a few days of the month into many years."""
    days = dates.dt.day
    monthly = (days == 1).all()
    return "%y" in form and not monthly and dates.dt.year.nunique() > 2 * days.nunique()


def _strptime(text: pd.Series, date_format: str) -> pd.Series:
    try:
        return in_utc(pd.to_datetime(text, format=date_format, errors="coerce", utc=True))
    except (ValueError, re.error) as error:
        raise HyperrecError(f"bad date format {date_format!r}: {error}") from None


def _unreadable(cells: pd.Series, where: str) -> HyperrecError:
    return HyperrecError(
        f"{where}: cannot read {cells.iloc[0]!r} as a time in the column's one format; "
        "correct it, or give the format with --date-format"
    )
