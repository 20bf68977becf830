"""Item attributes that a log repeats on each of its lines, for data that has no catalogue."""

import math
import re

import numpy as np
import pandas as pd

from hyperrec.data.groups import first_rows, is_first
from hyperrec.data.names import INTERACTION_COLUMNS, squash
from hyperrec.data.options import DataOptions
from hyperrec.data.patterns import contains
from hyperrec.data.table import Table
from hyperrec.data.times import as_numbers
from hyperrec.data.vocabulary import among, as_text, holds_collections

# Patterns for the squashed names of columns.
_OF_ITEM = "(?:lineitem|item|product|prod|article|sku|movie|book)"
_DESCRIBES = (
    f"{_OF_ITEM}?(?:main|sub)?(?:brand|vendor|manufacturer|categor(?:y|ies)|cat|genres?|department|"
    "aisle|collection|colou?r|material|author|artist|publisher)(?:name|id|code|path|l?\\d)?|"
    f"{_OF_ITEM}(?:name|title|desc(?:ription)?|type|group|family|line|class|tags?)"
)
_DESCRIBES_OR_REVIEWS = "description|desc|title"
_OF_EVENT = (
    "user|custom|buyer|visitor|client|member|review|rating|event|action|order|invoice|session|"
    "countr|city|region|state|bill|ship|pay|status|quantity|qty|date|time"
)
# A figure summed over the whole log is the same on each line, and tells of the held-out ones.
_SUMMARY = (
    "last|first|next|top|best|popular|trend|rank|total|count|avg|average|mean|sold|sale|bought|"
    "purchas|view|also|relat|stock|avail|tier|abc|label|target|split|test"
)
_EARLY = 0.7
"""This first share of the log votes on attributes. The rest, which may be held out, does not."""
_SAMPLE = 50_000
_FEW = 5_000


def items_on_lines(events: pd.DataFrame, log: Table, options: DataOptions) -> Table | None:
    """A catalogue of the columns that describe the item, if the log has any.

    Args:
        events: the cleaned interactions.
        log: the table that they came from.
    """
    declared = options.columns.get("item", {})
    names = [name for name in events if name not in INTERACTION_COLUMNS]
    names = [name for name in names if name in declared or _may_describe(events, name)]
    events = events.filter(["user", "item", "split", "timestamp", "position", "review", *names])
    sample, early = _in_order(events.iloc[:: len(events) // _SAMPLE + 1])
    names = [name for name in names if name in declared or _agrees(sample[:early], name)]
    if not names:
        return None
    lines, early = _in_order(events)
    columns = {name: _commonest(lines["item"], lines[name], early) for name in names}
    return Table(pd.DataFrame(columns).rename_axis("item").reset_index(), log.source)


def is_fixed_by_item(events: pd.DataFrame, name: str) -> bool:
    """Whether a number takes more values than a scale of stars has, and one for each item."""
    lines = events[["user", "item", name]].iloc[:: len(events) // _SAMPLE + 1].dropna()
    item = lines["item"].array.codes
    values = lines[name].to_numpy()
    if (values != values[first_rows(item)]).any() or len(np.unique(values)) <= 5:
        return False
    return bool(is_first(item, lines["user"]).sum() >= 2 * len(np.unique(item)))


def _in_order(events: pd.DataFrame) -> tuple[pd.DataFrame, int]:
    """The lines from the earliest to the latest, and how many of them are early."""
    keys = [as_numbers(events[name]) for name in ("position", "timestamp") if name in events]
    held_out = np.zeros(len(events), bool) | np.asarray(events.get("split", "train") != "train")
    early = min(math.ceil(_EARLY * len(events)), int((~held_out).sum()))
    return events.take(np.lexsort([*keys, held_out])).reset_index(drop=True), early


def _may_describe(events: pd.DataFrame, name: str) -> bool:
    if _is_telling(name, events):
        return True
    cells = events[name].iloc[:: len(events) // _FEW + 1]
    if re.search(f"{_OF_EVENT}|{_SUMMARY}", squash(name)) or not _is_wording(cells):
        return False
    return not among(events["user"].cat.categories, as_text(cells)).any()


def _is_telling(name: str, events: pd.DataFrame) -> bool:
    patterns = [_DESCRIBES] if "review" in events else [_DESCRIBES, _DESCRIBES_OR_REVIEWS]
    return bool(re.fullmatch("|".join(patterns), squash(name)))


def _agrees(lines: pd.DataFrame, name: str) -> bool:
    """Different users' lines must agree on an item. A telling name needs less proof."""
    text = as_text(lines[name]).str.strip().str.lower()
    votes = lines[["user", "item"]].assign(value=text).dropna().drop_duplicates()
    if votes.empty:
        return False
    item, value = (pd.factorize(votes[column])[0] for column in ("item", "value"))
    repeats, dissent = len(votes) - item.max() - 1, _dissent(item, value)
    # Most lines may agree only because one value is common, as the shop's own country is.
    by_chance = _dissent(item, np.random.default_rng(0).permutation(value))
    if _is_telling(name, lines):
        return dissent <= min(2, repeats / 2) or dissent <= 0.3 * by_chance
    return by_chance >= 20 and dissent <= 0.1 * by_chance


def _is_wording(cells: pd.Series) -> bool:
    """Numbers, dates and flags under an unknown name may well be computed from the log."""
    if cells.dtype.kind != "O" or holds_collections(cells):
        return False
    text = as_text(cells).dropna()
    return text.nunique() > 2 and contains(text, r"\pL\pL").mean() > 0.9


def _dissent(item: np.ndarray, value: np.ndarray) -> int:
    """How many lines differ from their item's commonest value."""
    counts = pd.DataFrame({"item": item, "value": value}).value_counts(sort=False)
    return len(item) - int(counts.groupby(level="item").max().sum())


def _commonest(item: pd.Series, cells: pd.Series, early: int) -> pd.Series:
    """By item, the commonest value on its early lines or, if they have none, its first value."""
    value = pd.factorize(as_text(cells))[0]
    rows = np.flatnonzero(value >= 0)
    nums = item.array.codes[rows]
    votes = np.bincount(first_rows(nums, value[rows])[rows < early], minlength=len(rows))
    order = np.argsort(-votes, kind="stable")
    winners = rows[order[np.unique(nums[order], return_index=True)[1]]]
    return cells[winners].set_axis(item[winners].astype("str"))
