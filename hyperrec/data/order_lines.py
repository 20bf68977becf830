"""Item attributes that a log repeats on each of its lines, for data that has no catalogue."""

import re

import numpy as np
import pandas as pd

from hyperrec.data.names import INTERACTION_COLUMNS, squash
from hyperrec.data.options import DataOptions
from hyperrec.data.patterns import contains
from hyperrec.data.table import Table
from hyperrec.data.vocabulary import as_text, holds_collections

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
_EARLIEST = 9
"""So many of an item's first lines vote on its value. Later ones, which may be held out, do not."""
_SAMPLE = 50_000


def items_on_lines(events: pd.DataFrame, log: Table, options: DataOptions) -> Table | None:
    """A catalogue of the columns that describe the item, if the log has any.

    Args:
        events: the cleaned interactions.
        log: the table that they came from.
    """
    declared = options.columns.get("item", {})
    names = [name for name in events if name not in INTERACTION_COLUMNS]
    sample = events.iloc[:: len(events) // _SAMPLE + 1]
    names = [name for name in names if name in declared or _describes_item(sample, name)]
    if not names:
        return None
    keys = [name for name in ("timestamp", "position") if name in events]
    if "split" in events:
        events = events.assign(split=events["split"].map({"train": 0, "valid": 1, "test": 2}))
        keys.insert(0, "split")
    lines = events[["item", *keys, *names]].sort_values(keys, kind="stable")
    columns = {name: _commonest(lines["item"], lines[name]) for name in names}
    return Table(pd.DataFrame(columns).rename_axis("item").reset_index(), log.source)


def _describes_item(lines: pd.DataFrame, name: str) -> bool:
    """Different users' lines must agree on an item. A telling name needs less proof."""
    squashed, cells = squash(name), lines[name]
    named = re.fullmatch(_DESCRIBES, squashed) or (
        re.fullmatch(_DESCRIBES_OR_REVIEWS, squashed) and "review" not in lines
    )
    if not named and (re.search(f"{_OF_EVENT}|{_SUMMARY}", squashed) or not _is_wording(cells)):
        return False
    text = as_text(cells).str.strip().str.lower()
    votes = lines[["user", "item"]].assign(value=text).dropna().drop_duplicates()
    if votes.empty or (not named and cells.isin(lines["user"].unique()).any()):
        return False
    item, value = (pd.factorize(votes[column])[0] for column in ("item", "value"))
    repeats, dissent = len(votes) - item.max() - 1, _dissent(item, value)
    # Most lines may agree only because one value is common, as the shop's own country is.
    by_chance = _dissent(item, np.random.default_rng(0).permutation(value))
    if named:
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


def _commonest(item: pd.Series, cells: pd.Series) -> pd.Series:
    """By item. Of equally common values, the earliest."""
    votes = pd.DataFrame({"item": item, "value": as_text(cells)}).dropna()
    votes = votes.groupby("item", sort=False).head(_EARLIEST)
    counts = votes.groupby(["item", "value"], sort=False)["item"].transform("size")
    winners = votes.loc[counts.sort_values(ascending=False, kind="stable").index]
    winners = winners.drop_duplicates("item")
    return cells[winners.index].set_axis(winners["item"])
