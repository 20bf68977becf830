"""Times written as numbers: epochs, compact dates, a spreadsheet's days, and mere counters."""

import numpy as np
import pandas as pd

from hyperrec.data.dates import read_days_and_clocks, without_placeholders
from hyperrec.data.patterns import contains, extract, spread
from hyperrec.errors import HyperrecError

SERIAL = "serial"
"""The date format of a spreadsheet's count of days."""
COUNTER = "counter"
"""The date format of numbers that give only an order."""

_SERIAL_OF_1970 = 25_569
_LIKELY_SERIALS = 32_874, 54_789  # 1990 to 2050
_LIKELY_SECONDS = 1e8, 7.25e9  # 1973 to 2200
# .NET and Windows count tenths of microseconds: the counts of about 2000 and 2040, and the seconds
# from their origin to 1970.
_TICKS = (6.308e17, 6.435e17, 62_135_596_800), (1.259e17, 1.386e17, 11_644_473_600)
_LAST_DAY = 253_402_214_400
_YEAR = 365 * 86_400

_Y, _M, _D = r"(?:19|20)\d\d", "(?:0[1-9]|1[0-2])", r"(?:0[1-9]|[12]\d|3[01])"
_H, _SIXTY = r"(?:[01]\d|2[0-3])", r"(?:[0-5]\d)"
_COMPACT = {
    f"^(?P<day>{day})(?P<clock>{clock})$": formats
    for day, clock, formats in [
        (_Y + _M + _D, rf"(?:{_H}(?:{_SIXTY}(?:{_SIXTY}(?:\d{{3}})?)?)?)?", ["%Y%m%d"]),
        (f"(?:{_D}{_M}|{_M}{_D}){_Y}", f"(?:{_H}{_SIXTY}{{1,2}})?", ["%d%m%Y", "%m%d%Y"]),
        (_Y + _M, "", ["%Y%m"]),
        (rf"\d\d{_M}{_D}|(?:{_D}{_M}|{_M}{_D})\d\d", "", ["%y%m%d", "%d%m%y", "%m%d%y"]),
        # As epochs, these would be after 2033, or before 1983.
        (rf"[23]\d{_M}{_D}", f"{_H}{_SIXTY}", ["%y%m%d"]),
        (rf"[1-3]\d{_M}{_D}", f"{_H}{_SIXTY}{{2}}", ["%y%m%d"]),
    ]
}


def read_numbers(numbers: pd.Series, where: str) -> pd.Series:
    """Read a column of numbers as UTC datetimes, or as floats if it is only a counter."""
    if pattern := compact_pattern(numbers):
        codes, distinct = pd.factorize(numbers)
        cells = _digits(pd.Series(distinct))
        parts = extract(cells, pattern)
        dates = read_days_and_clocks(parts["day"], parts["clock"], _COMPACT[pattern], cells, where)
        return without_placeholders(dates).reindex(codes).set_axis(numbers.index)
    numbers = numbers.astype("float64")
    ends = pd.Series([numbers.min(), numbers.max()])
    for low, high, origin in _TICKS:
        if ends.between(low, high).all():
            return _from_seconds(numbers - origin * 1e7, 1e7)
    unit = _units(ends)[0]
    if (ends / unit).between(*_LIKELY_SECONDS).all():  # as most logs are, so this way is quick
        return _from_seconds(numbers, unit)
    if could_be_days(numbers):
        if (numbers % 1 > 0).any():
            return from_days(numbers)
        raise HyperrecError(
            f"{where}: {numbers.max():.0f} could be a spreadsheet's date or a counter; "
            f"pass --date-format {SERIAL} or --date-format {COUNTER}"
        )
    return _from_epochs(numbers, where) if could_be_epochs(numbers) else numbers


def compact_pattern(numbers: pd.Series) -> str | None:
    """The pattern of nearly all the numbers, if they are dates such as 202403011030."""
    sample = spread(numbers).drop_duplicates()
    if not (sample >= 100_000).any() or (sample % 1 > 0).any():
        return None
    digits = _digits(sample)
    return next((p for p in _COMPACT if contains(digits, p).mean() >= 0.9), None)


def could_be_days(numbers: pd.Series) -> bool:
    """Whether the numbers, but for placeholders, all lie where a spreadsheet's recent dates do."""
    real = (numbers > 0) & (numbers != 2_958_465)  # 9999-12-31
    return bool(real.any() and (numbers.between(*_LIKELY_SERIALS) == real).all())


def could_be_epochs(numbers: pd.Series) -> bool:
    """Whether at least half of the distinct numbers are likely times since 1970, in some unit."""
    sample = spread(numbers.where(numbers > 0)).drop_duplicates().astype("float64")
    return bool((sample / _units(sample)).between(*_LIKELY_SECONDS).mean() >= 0.5)


def from_days(days: pd.Series) -> pd.Series:
    """A spreadsheet's counts of days as datetimes, to the second."""
    return _from_seconds(((days - _SERIAL_OF_1970) * 86_400).round())


def _digits(numbers: pd.Series) -> pd.Series:
    """The digits of all but placeholders, with the leading zero that a number drops."""
    digits = numbers[(numbers > 0) & (numbers < 2**63)].round().astype("int64").astype("str")
    digits = digits[~digits.str.startswith("9999")]
    return digits.mask(digits.str.len().isin([5, 7, 11, 13]), "0" + digits)


def _units(numbers: pd.Series) -> np.ndarray:
    """Ticks a second: for each number, the first of s, ms, µs and ns that is before year 5000."""
    return np.array([1, 1e3, 1e6, 1e9])[np.searchsorted([1e11, 1e14, 1e17], numbers, side="right")]


def _from_epochs(numbers: pd.Series, where: str) -> pd.Series:
    # 9999-12-31 in one unit would pass for 1978 in the next.
    last = (np.abs(numbers / unit - _LAST_DAY) < 2 * 86_400 for unit in (1, 1e3, 1e6))
    numbers = numbers.mask(np.logical_or.reduce([*last]))
    units = _units(numbers)
    seconds = numbers / units
    likely = seconds.between(*_LIKELY_SECONDS)
    if not likely.any():
        return _from_seconds(numbers.where(likely))
    usual = np.quantile(units[likely], 0.5, method="higher")
    others = numbers[~likely & (numbers >= 86_400)]
    if others.nunique() > max(3, len(numbers) / 100):  # a wide range in one unit, and no strays
        return _from_seconds(numbers, usual)
    for unit in np.unique(units[likely & (units != usual)]):
        own, rest = seconds[likely & (units == unit)], seconds[likely & (units == usual)]
        if max(own.min() - rest.max(), rest.min() - own.max()) > 5 * _YEAR:
            raise HyperrecError(
                f"{where}: {numbers[own.index[0]]:.0f} and {numbers[rest.index[0]]:.0f} are not "
                "times in one unit; correct the wrong one"
            )
    return _from_seconds(numbers.where(likely), units)


def _from_seconds(ticks: pd.Series, per_second: float | np.ndarray = 1) -> pd.Series:
    microseconds = np.round(ticks.to_numpy() * (1e6 / per_second)).clip(-1e18, 1e18)
    return without_placeholders(pd.Series(microseconds.astype("datetime64[us]"), ticks.index))
