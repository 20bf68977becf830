"""Finding the ratings of a log that has them under a name such as `star_rating`."""

import re

import pandas as pd

from hyperrec.data.names import squash

_NAME = (
    "(?:star|user|customer|my|review|overall|book|movie|product|item)?(?:ratings?|stars)"
    "(?:value|given)?|reviewscore|bewertung"
)
_SAMPLE = 50_000
_ENOUGH_REPEATS = 10


def rating_column(events: pd.DataFrame) -> str | None:
    """The column that holds the events' stars, if there is one."""
    # Where nothing is reviewed, a `score` is as likely to be a model's, or a count.
    names = f"{_NAME}|score" if "review" in events else _NAME
    named = (name for name in events if re.fullmatch(names, squash(name)))
    return next((name for name in named if _holds_stars(events, name)), None)


def _holds_stars(events: pd.DataFrame, name: str) -> bool:
    """Whole or half stars of at most ten, which are fixed neither by the item nor by the user."""
    rows = events[["user", "item", name]].iloc[:: len(events) // _SAMPLE + 1].dropna()
    stars = rows[name]
    if stars.dtype.kind not in "iuf" or not (stars.between(0, 10) & (2 * stars % 1 == 0)).all():
        return False
    rows = rows.drop_duplicates(["user", "item"])
    return len(rows) > 0 and all(
        rows.duplicated(node).sum() < _ENOUGH_REPEATS
        or rows.drop_duplicates([node, name]).duplicated(node).any()
        for node in ("user", "item")
    )
