"""A date that a log spreads over columns for the year, the month and the day."""

import calendar
import re

import pandas as pd

from hyperrec.data.names import squash
from hyperrec.data.numbers import without_blanks
from hyperrec.data.table import Table
from hyperrec.data.vocabulary import as_text
from hyperrec.errors import HyperrecError, listing

_UNITS = {
    "year": "year|yr|yyyy|jahr",
    "month": "month|mon|mm|monat",
    "day": "dayofmonth|day|dd|tag",
    "hour": "hourofday|hour|hr|hh|stunde",
    "minute": "minute|min",
    "second": "second|sec",
}
_MONTHS = {name.lower(): str(n) for n, name in enumerate(calendar.month_abbr) if name}


def dates_from_parts(table: Table) -> dict[str, pd.Series]:
    """The dates in each set of columns such as `order_year`, `order_month` and `order_day`.

    A date may lack the day, or go on to the second. It is named after its columns, joined by `+`.

    Raises:
        HyperrecError: if a row's parts make no date, as the 31st of February does.
    """
    sets: dict[str, dict[str, str]] = {}
    for column in table.frame:
        for unit, words in _UNITS.items():
            if found := re.fullmatch(f"(.*?)(?:{words})(?:name|num|number|no)?", squash(column)):
                sets.setdefault(found[1], {}).setdefault(unit, column)
    dates = {}
    for columns in sets.values():
        parts: dict[str, pd.Series] = {}
        for unit in _UNITS:
            numbers = _numbers(table.frame[columns[unit]], unit) if unit in columns else None
            if numbers is None:
                break
            parts[unit] = numbers
        if len(parts) > 1 and parts["year"].between(1900, 2200).mean() > 0.5:
            names = [columns[unit] for unit in parts]
            dates["+".join(names)] = _assembled(pd.DataFrame(parts), names, table)
    return {name: values.rename(name) for name, values in dates.items()}


def _numbers(cells: pd.Series, unit: str) -> pd.Series | None:
    """None if the column holds something else, as a `day` of Mondays does."""
    codes, distinct = pd.factorize(cells if cells.dtype != object else as_text(cells))
    text = without_blanks(as_text(pd.Series(distinct)))
    if unit == "month":
        text = text.str.lower().str.slice(0, 3).map(_MONTHS).astype("str").fillna(text)
    numbers = pd.to_numeric(text, errors="coerce").astype("float64")
    if numbers.count() < max(1, text.count()):
        return None
    return numbers.reindex(codes).set_axis(cells.index)


def _assembled(parts: pd.DataFrame, names: list[str], table: Table) -> pd.Series:
    whole = parts.dropna()
    dates = pd.to_datetime(whole if "day" in whole else whole.assign(day=1), errors="coerce")
    if len(odd := whole[dates.isna()]):
        raise HyperrecError(
            f"{table.source}: {listing(f'{x:g}' for x in odd.iloc[0])} in {listing(names)} is no "
            'date; correct it, or pass --time "" to read no time'
        )
    return dates.reindex(parts.index)
