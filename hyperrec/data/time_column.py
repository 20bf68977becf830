"""Finding the column of the interactions that says when each event happened."""

import re

import pandas as pd

from hyperrec.data.date_parts import dates_from_parts
from hyperrec.data.dates import looks_like_clock, looks_like_date
from hyperrec.data.epochs import SERIAL, compact_pattern, could_be_days, could_be_epochs, from_days
from hyperrec.data.names import INTERACTION_COLUMNS, spellings, squash, standard_names
from hyperrec.data.numbers import require_numbers, without_blanks
from hyperrec.data.options import DataOptions
from hyperrec.data.patterns import contains, is_named
from hyperrec.data.table import Table
from hyperrec.data.times import NO_DATE, NUMBER, sample_of
from hyperrec.data.vocabulary import as_text, holds_collections
from hyperrec.errors import HyperrecError, listing

_DATE_NAME = r"(?<!candi)date(?! ?time)|datum|fecha|日期|日付|\b(?:dat|dt|day)\b"
_TIME_NAME = (
    rf"{_DATE_NAME}|(?<!life)time|stamp|epoch|unix|zeit|时间|日時|\b(?:t|ts|tm|when|utc|month)\b"
    r"|(?:[^e]ed|bought| at| on)$"
)
_EVENT_NAME = r"order|purchas|bought|transact|trans\b|txn|invoic|sale|sold|event|click|visit|review"
_PLAIN_NAME = r"^(?:t )?(?:dat|dt|day|when|datum|fecha|日期|日付)$"
_ATTRIBUTE_NAME = (
    r"birth|born|\bdob\b|sign(?:ed)? ?up|regist|join|enrol|member|since|first|last|account"
    r"|releas|publi|launch|premiere|expir"
)
_DURATION_NAME = (
    r"duration|elapsed|spent|dwell|latency|length|total|delta|\b(?:play|watch|run) ?time"
    r"|^(?:ms|secs?|seconds|minutes|hours|bytes|amount|num|n) "
)
_DATE_OR_CLOCK = (
    "timestamp|timeofday|date|datum|fecha|day|time|clock|uhrzeit|zeit|hora|heure|(?:dat|dt|tm|ts)$"
)
# Unlike a version, `14.04.24` is padded and has a month.
_PADDED_DATE = r"^(?:\d\d[-.](?:0[1-9]|1[0-2])|(?:0[1-9]|1[0-2])[-.][0-3]\d)[-.]\d\d$"
_MIDNIGHT = r"[ T](?:0?0:00(?::00(?:\.0+)?)?|12:00(?::00)? AM)(?:Z| UTC|\+00:00)?$"
_SHARE_THAT_MUST_FIT = 0.9


def with_time_column(table: Table, options: DataOptions) -> tuple[pd.DataFrame, DataOptions]:
    """Find the time of a log's events, and put it in one column.

    Returns:
        The rows, in which a date is joined with its time of day if that had a column of its own;
        and the options, with `timestamp` naming the column if there is one.

    Raises:
        HyperrecError: if several columns could be the time.
    """
    date, clock = _date_and_clock(table, options)
    if date is None and options.timestamp is None:
        return _with_date_from_parts(table, options)
    if date is None:
        return table.frame, options
    frame = table.frame.copy(deep=False)
    if _holds_days(frame[date], options, table.where(date)):
        frame[date] = from_days(require_numbers(frame[date], options.decimal, table.where(date)))
    if clock is not None:
        frame[date] = _with_clock(frame[date], frame.pop(clock))
    return frame, options.model_copy(update={"timestamp": date})


def _with_date_from_parts(table: Table, options: DataOptions) -> tuple[pd.DataFrame, DataOptions]:
    dates = {n: x for n, x in dates_from_parts(table).items() if not is_named(n, _ATTRIBUTE_NAME)}
    names = standard_names(table.frame.columns, ("user", "item"), options, source=None)
    ids = [table.frame[name] for name, its in names.items() if its in ("user", "item")]
    found = [name for name, values in dates.items() if not _describes_a_node(values, ids)]
    found = [name for name in found if is_named(name, f"^year|{_EVENT_NAME}")] or found
    if len(found) > 1:
        raise HyperrecError(
            f"{table.source}: {listing(found)} could each be the time; leave out the year of the "
            'others with --ignore, or pass --time "" to read no time'
        )
    if not found:
        return table.frame, options
    frame = table.frame.assign(**{found[0]: dates[found[0]]})
    return frame, options.model_copy(update={"timestamp": found[0]})


def _date_and_clock(table: Table, options: DataOptions) -> tuple[str | None, str | None]:
    if options.timestamp == "":
        return None, None
    frame, usual = table.frame, spellings("timestamp", options)
    meanings = standard_names(frame.columns, INTERACTION_COLUMNS, options, source=None)
    taken = {n for n, its in meanings.items() if its in INTERACTION_COLUMNS and its != "timestamp"}
    samples = {name: sample_of(frame[name]) for name in frame if name not in taken}
    clocks = [name for name, sample in samples.items() if _holds_clocks(sample)]
    pairs = {
        date: clock
        for date, sample in samples.items()
        for clock in clocks
        if date not in clocks and _belong_together(date, clock) and _holds_dates(sample, options)
    }
    wanted = usual[:1] if options.timestamp else usual
    named = [n for s in wanted for n in samples if squash(n) == s and len(samples[n])]
    named = [name for name in named if name not in pairs.values()] or [
        date for date, clock in pairs.items() if clock in named
    ]
    if options.timestamp or (named and squash(named[0]) in usual[:2]):
        found = named[:1]
    else:
        others = [
            n for n in samples if n not in named + clocks and _holds_dates(samples[n], options)
        ]
        ids = [frame[name] for name, its in meanings.items() if its in ("user", "item")]
        # Most events lack a `return_date`. An order may have its date on its first line only.
        baskets = [frame[name] for name, its in meanings.items() if its == "basket"]
        events = min([len(frame), *(as_text(basket).nunique() for basket in baskets if others)])
        others = [name for name in others if frame[name].count() > events / 2]
        found = _likeliest(frame, named, others, ids, options)
    if len(found) > 1:
        raise HyperrecError(
            f"{table.source}: {listing(found)} could each be the time; choose with --time, or "
            'pass --time "" to read no time'
        )
    return (found[0], pairs.get(found[0])) if found else (None, None)


def _likeliest(
    frame: pd.DataFrame,
    named: list[str],
    others: list[str],
    ids: list[pd.Series],
    options: DataOptions,
) -> list[str]:
    """The candidates that remain, of those with a usual name and the other columns of dates."""
    if len(named) == 1 and not others:
        return named
    varying = [name for name in [*named, *others] if not _describes_a_node(frame[name], ids)]
    # If each user has ordered once, the date of the order is constant for each user too.
    found = varying or [
        name
        for name in [*named, *others]
        if name in named
        or (is_named(name, f"{_EVENT_NAME}|{_PLAIN_NAME}") and not is_named(name, _ATTRIBUTE_NAME))
    ]
    usual = [name for name in found if name in named]
    if usual and all(_holds_dates(sample_of(frame[name]), options) for name in usual):
        # `order_date` is the time beside `ship_date`, but `date` may not be beside `purchase_date`.
        return [name for name in found if name in usual or is_named(name, _EVENT_NAME)]
    return found


def _holds_clocks(sample: pd.Series) -> bool:
    return _mostly(contains(sample, "(?i)[:ap]")) and _mostly(
        looks_like_clock(sample.str.removeprefix("0 days "))
    )


def _holds_dates(sample: pd.Series, options: DataOptions) -> bool:
    expected = is_named(sample.name, _TIME_NAME) and not is_named(sample.name, _DURATION_NAME)
    if not _mostly(contains(sample, NUMBER)):
        if "%" in (form := options.date_format or "") and _mostly(
            pd.to_datetime(sample, format=form, errors="coerce", utc=True).notna()
        ):
            return True
        expected = expected or bool(contains(sample, f":|{_PADDED_DATE}").all())
        # If many cells are something else, the reader refuses them; the dates are not passed over.
        return bool(looks_like_date(sample, expected).mean() > 0.5)
    numbers = pd.to_numeric(sample.str.replace(",", "."), errors="coerce").dropna()
    if expected:
        return bool(compact_pattern(numbers)) or could_be_epochs(numbers) or could_be_days(numbers)
    # Under any other name a number is a date only if it starts with one, as 20240301 does.
    coded = is_named(sample.name, r"(?:id|code)$|\b(?:no|nr|num|number|code|ref|ean|upc|sku)\b")
    dated = _mostly(contains(sample, r"^(?:19|20)\d{6}"))
    return dated and not coded and bool(compact_pattern(numbers))


def _describes_a_node(dates: pd.Series, ids: list[pd.Series]) -> bool:
    """Whether a column of dates is plainly constant for each ID in one of the columns `ids`."""
    by_name = is_named(dates.name, _ATTRIBUTE_NAME)
    days = sample_of(dates).str.replace(r"[ T]\d\d?:.*", "", regex=True)
    if not by_name and days.nunique() < 3:  # the log of a day or two
        return False
    for node in (column.head(50_000) for column in ids):
        if holds_collections(node):
            continue
        rows = pd.DataFrame({"node": node.array, "date": dates.array[: len(node)]}).dropna()
        nodes = rows["node"].nunique()
        # Rows that repeat a node are the evidence. A corrected date of birth does not undo it.
        repeats, changes = len(rows) - nodes, len(rows.drop_duplicates()) - nodes
        if changes <= repeats / 100 and (by_name or repeats >= max(3, len(rows) / 10)):
            return True
    return False


def _belong_together(date: str, clock: str) -> bool:
    """Whether the names match, as `order_date` does with `order_time` and with `time`."""
    day, time = (re.sub(_DATE_OR_CLOCK, "", squash(name)) for name in (date, clock))
    return time in (day, "") or (not day and is_named(clock, _EVENT_NAME))


def _holds_days(values: pd.Series, options: DataOptions, where: str) -> bool:
    """Whether the column is a spreadsheet's count of days, and its name says that it is a date."""
    return (
        options.date_format in (None, SERIAL)
        and is_named(values.name, _DATE_NAME)
        and could_be_days(pd.to_numeric(sample_of(values), errors="coerce"))
        and could_be_days(require_numbers(values, options.decimal, where))
    )


def _with_clock(dates: pd.Series, clocks: pd.Series) -> pd.Series:
    if pd.api.types.is_datetime64_any_dtype(dates):
        dates = dates.dt.tz_localize(None)
    days = without_blanks(as_text(dates)).str.replace(_MIDNIGHT, "", regex=True)
    if contains(days, ":").any():  # the date has its own time of day
        return dates
    return (
        days.mask(contains(days, NO_DATE))
        + " "
        + without_blanks(clocks).str.removeprefix("0 days ")
    )


def _mostly(marks: pd.Series) -> bool:
    return bool(marks.mean() >= _SHARE_THAT_MUST_FIT)
