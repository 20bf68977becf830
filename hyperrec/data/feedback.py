"""What each event says of its user's taste: the target, a weaker interest, or the opposite."""

import re
from collections.abc import Iterator
from enum import IntEnum
from typing import NamedTuple

import numpy as np
import pandas as pd

from hyperrec.data.event_kinds import Depth, depth_of, last_in_funnel
from hyperrec.data.names import squash
from hyperrec.data.options import DataOptions
from hyperrec.errors import HyperrecError, listing
from hyperrec.settings import listed

ALL = "all"
"""The `target` under which every row counts."""


class Feedback(IntEnum):
    """Models learn from `INTEREST` and `TARGET`. `TARGET` and `NEGATIVE` mask their item."""

    NEGATIVE = -1
    NEUTRAL = 0
    INTEREST = 1
    TARGET = 2


# Patterns for the squashed names of columns.
_UNITS = "(?:quantity|qty|units$|menge|anzahl|quantite|cantidad)"
_QUANTITY = (
    "(?:line|item|product|order|ordered|invoice|purchased?|sales?|sold|net|total|bestell)*"
    "(?:quantity|qty|units|menge|anzahl|quantite|cantidad)(?:ordered|sold|purchased|bought)?"
)
# These are negative on an ordinary sale too, or are no amounts.
_NOT_OF_THE_SALE = (
    "discount|coupon|promo|voucher|rebate|saving|tax|ship|fees?$|profit|margin|change|diff|delta|"
    "adjust|stock|inventory|avail|onhand|band|tier|range|region|channel|rank|(?:code|[^a]id)$"
)
_AMOUNT = f"(?!.*(?:{_NOT_OF_THE_SALE})).*(?:{_UNITS}|amount|price|total|revenue|sales).*"
_STATUS = (
    "(?!.*(?:stock|inventory|product|listing|account|customer|user|member|subscri|mail|sms))"
    "(?:.*status|(?:order|line|payment)state)"
)
_STILL_SOLD = "^(?:not?|non|never|un|partial(?:ly)?|partly)(?:refund|return|cancel)|able$|eligible"
_UNDONE = r"(?:is|was)?(?:return|refund|cancell?|void|dislike?|hate)(?:e?d|ation)?(?:flag)?"
_BOUGHT = r"(?:is|was|has)?(?:purchased?|bought|buy|converted|conversion)"
_APPROVED = r"label|(?:is|was|has)?(?:click|like?|recommend)(?:e?d)?|votedup|thumbsup|relevant"
_NO = ["0", "0.0", "-1", "-1.0", "false", "no", "n", "f", "neg", "negative", "dislike"]
_YES = ["1", "1.0", "true", "yes", "y", "t"]
_CURRENCY = r"(?:[A-Z]{0,2}[$€£¥₹] ?|[A-Za-z]{1,3}\.? )?"
_SUM = "[0.,]*[1-9][0-9.,'’ \u00a0\u202f]*(?:[eE][+-]?[0-9]+)?"
# With no space after the letters, only its cents tell `CHF-5.50` from a code such as `POS-5`.
_NEGATIVE = (
    rf"{_CURRENCY}(?:[-−(] ?{_CURRENCY}{_SUM}\D{{0,6}}|{_SUM}\D{{0,4}}-)|"
    rf"(?:[A-Z]{{3}}-|-[A-Z]{{3}}){_SUM}[.,]\d\d"
)
_HIGHEST_SCALE = 100
"""A higher rating is a count, such as of plays, and no count is a dislike."""
_ENOUGH_TO_DOUBT = 100


class FeedbackRule(NamedTuple):
    """How a log's events are read. A run keeps it, so that later events are read alike."""

    targets: list[str] | None = None
    """The kinds of event that are scored; `None` where the log has no kinds."""
    min_rating: float | None = None
    """A lower rating is negative."""
    all_rows: bool = False
    """Whether every row is a target, whatever it says."""

    def apply(self, events: pd.DataFrame) -> np.ndarray:
        """Each row's `Feedback`, as int8."""
        feedback = self._by_kind(events)
        for _, rows, at_most in self._objections(events):
            feedback[rows] = np.minimum(feedback[rows], at_most)
        return feedback

    def describe(self, events: pd.DataFrame) -> list[str]:
        """A line for each reason why some rows are no targets."""
        lines, by_kind = [], self._by_kind(events)
        for feedback in reversed(Feedback) if (by_kind < Feedback.TARGET).any() else ():
            if len(kinds := events["event"][by_kind == feedback].fillna("(blank)")):
                lines.append(
                    f"{_WORDS[feedback]}: {len(kinds):,} rows of {listing(kinds.unique())}"
                )
        for reason, rows, at_most in self._objections(events):
            if count := np.count_nonzero(rows):
                lines.append(f"{_WORDS[at_most]}: {count:,} rows with {reason}")
        return lines

    def _by_kind(self, events: pd.DataFrame) -> np.ndarray:
        if self.all_rows or self.targets is None or "event" not in events:
            return np.full(len(events), Feedback.TARGET, np.int8)
        codes, kinds = pd.factorize(events["event"].fillna(""))
        targets = {squash(kind) for kind in self.targets}
        others = {Depth.NEGATIVE: Feedback.NEGATIVE, Depth.IMPRESSION: Feedback.NEUTRAL}
        meanings = [
            Feedback.TARGET if squash(k) in targets else others.get(depth_of(k), Feedback.INTEREST)
            for k in kinds
        ]
        return np.array(meanings, np.int8)[codes]

    def _objections(self, events: pd.DataFrame) -> Iterator[tuple[str, np.ndarray, Feedback]]:
        """What other columns hold against some rows: why, which, and their best meaning."""
        if self.all_rows:
            return
        # Logs fill the rating and the quantity of a mere view with 0.
        target = self._by_kind(events) == Feedback.TARGET
        if self.min_rating is not None and "rating" in events:
            low = (_ratings(events) < self.min_rating).to_numpy() & target
            yield f"a rating below {self.min_rating:g}", low, Feedback.NEGATIVE
        for name in _named(events, _AMOUNT):
            yield f"a negative {name}", _is_negative(events[name]), Feedback.NEGATIVE
        for name in _named(events, _QUANTITY):
            yield f"a {name} of 0", _is_among(events[name], _NO[:2]) & target, Feedback.NEUTRAL
        for name in _named(events, _STATUS):
            undone = [x for x in _values(events[name]) if depth_of(x) == Depth.NEGATIVE]
            undone = [x for x in undone if not re.search(_STILL_SOLD, squash(x))]
            yield (
                f"the {name} {listing(undone)}",
                _is_among(events[name], undone),
                Feedback.NEGATIVE,
            )
        for name in _named(events, _UNDONE):
            yield f"{name} set", _is_among(events[name], _YES), Feedback.NEGATIVE
        bought, approved = _named(events, _BOUGHT), _named(events, _APPROVED)
        for names, at_most in ((bought, Feedback.INTEREST), (approved + bought, Feedback.NEGATIVE)):
            if names and (approved or at_most == Feedback.INTEREST):
                off = np.logical_and.reduce([_is_among(events[name], _NO) for name in names])
                yield f"0 or no as {listing(names)}", off, at_most


_WORDS = {
    Feedback.TARGET: "targets",
    Feedback.INTEREST: "signs of interest, which train but are not scored",
    Feedback.NEUTRAL: "neither liked nor disliked",
    Feedback.NEGATIVE: "negative",
}


def infer_rule(
    events: pd.DataFrame, pair: np.ndarray, ordered: bool, options: DataOptions
) -> FeedbackRule:
    """The rule that the options set, with whatever they leave open read off the log.

    Args:
        events: the interactions, each user's oldest first.
        pair: a number that the rows of one user and one item share.
        ordered: whether the rows' order is that in which they happened.
    """
    kinds = _values(events["event"].fillna("")) if "event" in events else []
    if options.target == ALL and ALL not in kinds:
        return FeedbackRule(all_rows=True)
    if options.target is not None:
        targets: list[str] | None = _chosen(options.target, kinds)
    else:
        targets = _deepest(events["event"], kinds, pair, ordered) if kinds else None
    rule = FeedbackRule(targets, options.min_rating)
    if options.min_rating is None and "rating" in events:
        rule = rule._replace(min_rating=_midpoint(_ratings(events)[rule.apply(events) > 0]))
    for name in _named(events, _AMOUNT) if len(events) >= _ENOUGH_TO_DOUBT else ():
        if (share := _is_negative(events[name]).mean()) > 0.45:
            raise HyperrecError(
                f"{name!r} is negative in {share:.0%} of the rows, which is too many for returns; "
                f"pass --ignore '{name}', or --target {ALL} to count every row"
            )
    if not (rule.apply(events) == Feedback.TARGET).any():
        raise HyperrecError(
            f"no row is a purchase or a like ({'; '.join(rule.describe(events))}); "
            f"to count every row, pass --target {ALL}"
        )
    return rule


def _chosen(target: list[str] | str, kinds: list[str]) -> list[str]:
    names = listed(target, kinds)
    for name in (name for name in names if squash(name) not in map(squash, kinds)):
        known = f"only {listing(filter(None, kinds), 20)}" if kinds else "no `event` column"
        raise HyperrecError(f"the target {name!r} is no kind of event: the log has {known}")
    return names


def _deepest(cells: pd.Series, kinds: list[str], pair: np.ndarray, ordered: bool) -> list[str]:
    """The kinds that end the funnel: by their names or, failing that, by what follows what."""
    depths = {kind: depth_of(kind) for kind in kinds if kind and depth_of(kind) >= Depth.UNKNOWN}
    deepest = max(depths.values(), default=Depth.UNKNOWN)
    distinct = {squash(kind) for kind in depths}
    if deepest == Depth.PURCHASE or Depth.UNKNOWN not in depths.values() or len(distinct) == 1:
        # Where only refunds are named, the rows without a name are the purchases.
        return [kind for kind, depth in depths.items() if depth == deepest] or [""]
    rows = cells.isin(list(depths)).to_numpy()
    if ordered and (last := last_in_funnel(cells[rows], pd.Series(pair[rows]))):
        return [last]
    raise HyperrecError(
        f"cannot tell which of the events {listing(depths, 20)} is to be predicted; "
        f"name it with --target, or pass --target {ALL} to count every row"
    )


def _midpoint(ratings: pd.Series) -> float | None:
    """Of the scale, whose top is the highest rating."""
    top, bottom = ratings.max(), ratings.min()
    if not bottom < top <= _HIGHEST_SCALE:
        return None
    if bottom < 0 or ratings.dropna().isin([0, 1]).all():
        return 0 if bottom < 0 else 0.5
    shares = ratings.value_counts(normalize=True)
    low, odd = shares[shares.index < top / 2].sum(), shares[top] < 0.05 or shares.idxmax() == 0
    if ratings.count() >= _ENOUGH_TO_DOUBT and low > 0.5 and odd:
        raise HyperrecError(
            f"{low:.0%} of the ratings are below {top / 2:g} of {top:g}, so they may be counts, or "
            "0 may mean none; give the lowest that is a like with --min-rating"
        )
    return float(top / 2)


def _ratings(events: pd.DataFrame) -> pd.Series:
    """Beside a scale of five or ten, -1 stands for no rating."""
    ratings = events["rating"]
    return ratings.mask(ratings == -1) if ratings.max() > 2 and ratings.min() == -1 else ratings


def _named(events: pd.DataFrame, pattern: str) -> list[str]:
    return [name for name in events if re.fullmatch(pattern, squash(name))]


def _values(cells: pd.Series) -> list[str]:
    return sorted(map(str, cells.dropna().unique()))


def _is_among(cells: pd.Series, values: list[str]) -> np.ndarray:
    codes, distinct = pd.factorize(cells.astype("str") if cells.dtype == object else cells)
    wanted = {value.strip().lower() for value in values}
    return np.array([*(str(x).strip().lower() in wanted for x in distinct), False])[codes]


def _is_negative(cells: pd.Series) -> np.ndarray:
    """Accounts also write -6 as `(6)` or `6-`."""
    if pd.api.types.is_numeric_dtype(cells):
        return (cells < 0).to_numpy(bool, na_value=False)
    return cells.astype("str").str.fullmatch(_NEGATIVE).to_numpy(bool)
