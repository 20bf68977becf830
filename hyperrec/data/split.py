"""Dividing interactions into training, validation and test rows."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from enum import IntEnum
from functools import cached_property
from typing import Any

import numpy as np

from hyperrec.data.cuts import HELD_OUT_SHARE, Cuts, find_cuts, latest_share
from hyperrec.data.dataset import Dataset
from hyperrec.data.feedback import Feedback
from hyperrec.data.groups import distinct, is_first, stable_order
from hyperrec.data.units import baskets, repeats_are_common, units
from hyperrec.errors import HyperrecError

VALIDATION_USERS = 5_000
"""Enough to choose a model by. Random rows of any more would only be missed in training."""
_USAGE = "time, time:TEST, time:VALID,TEST, last, random, cold-items:0.1, cold-users:0.1 or none"


class Part(IntEnum):
    """The part of a split that a row is in. A held-out query may read the parts before its own."""

    TRAIN = 0
    VALID = 1
    TEST = 2


@dataclass(frozen=True)
class Split:
    """A data set with each interaction assigned to a `Part`. `make_split` makes one."""

    data: Dataset = field(repr=False)
    method: str
    seed: int
    part: np.ndarray = field(repr=False)
    """The `Part` of each interaction."""
    unit: np.ndarray = field(repr=False)
    """Rows with one number give each other away."""
    scorable: np.ndarray = field(repr=False)
    """Marks the rows that may be scored: all but the rest of a basket that a cut runs through."""
    repeats: bool
    """Whether users return to items. If not, the items that they have are masked."""
    cuts: Cuts | None = None
    """Where the parts meet, if each is a period of time."""

    @classmethod
    def whole(cls, data: Dataset) -> Split:
        """With every row as a training row and a unit of its own, whatever the rows say."""
        rows = np.arange(len(data.interactions))
        return cls(data, "none", 0, np.zeros(len(rows), np.int8), rows, rows >= 0, repeats=False)

    @property
    def ordered(self) -> bool:
        """Whether a model may read the order of events: there is one, and the split keeps it."""
        return self.data.ordered and self.method != "random"

    def rows(self, part: Part) -> np.ndarray:
        """[interactions]: true for the rows of that part."""
        return self.part == part

    @cached_property
    def training_rows(self) -> np.ndarray:
        """Marks the rows from which a model learns what users like."""
        return self.rows(Part.TRAIN) & self.data.positive & (self.data.weights > 0)

    @cached_property
    def targets(self) -> np.ndarray:
        """Marks the rows that a ranking should find, wherever they are held out."""
        return self.scorable & (self.data.feedback == Feedback.TARGET)

    @cached_property
    def offers_own_items(self) -> bool:
        """Whether an item of a history can be recommended: to buy again, or to buy at last."""
        trained = self.data.feedback[self.rows(Part.TRAIN)]
        return self.repeats or bool((trained == Feedback.INTEREST).any())

    def takes_views(self, part: Part) -> bool:
        """Whether a target of that part left no view or cart of its item behind, unless bought."""
        if self.cuts or (self.repeats and not self.ordered):
            return False
        if self.method == "given" and (_given(self.data) == part).any():
            return False
        return self.method != "given" or _apart_as_given(self.data) is None

    def training_on(self, part: Part) -> Split:
        """The same split, with the rows of that part and of those before it as training rows."""
        cuts = self.cuts and Cuts(self.cuts.test, self.cuts.test) if part < Part.TEST else None
        return replace(self, part=self.part * (self.part > part), cuts=cuts)

    def for_serving(self) -> Split:
        """With every row to train on, but for those that the user marked as `test`."""
        return self.training_on(Part.VALID if self.method == "given" else Part.TEST)

    def record(self) -> dict[str, Any]:
        """The protocol, as results report it."""
        rows = {part.name.lower(): int(self.rows(part).sum()) for part in Part}
        cuts = {"cuts": self.cuts.spelled(self.data.dated)} if self.cuts else {}
        return {
            "split": {"method": self.method, "seed": self.seed, "rows": rows, **cuts},
            "mask_seen": not self.repeats,
            "feedback": self.data.rule._asdict(),
        }


def describe_split(record: Mapping[str, Any]) -> str:
    """One line on the method, the parts' sizes and the masking, from a `Split.record`."""
    split = record["split"]
    starts = {name: f" from {cut}" for name, cut in split.get("cuts", {}).items()}
    sizes = (
        f"{n:,} {name} rows{starts.get(name, '') * (n > 0)}" for name, n in split["rows"].items()
    )
    masking = (
        "the items that a user has are masked"
        if record["mask_seen"]
        else "repeats are common, so nothing is masked"
    )
    return f"split {split['method']}: {', '.join(sizes)}; {masking}"


def make_split(
    data: Dataset,
    method: str | None = None,
    seed: int = 0,
    repeats: bool | None = None,
    known_until: float = -np.inf,
) -> Split:
    """Divide a data set's interactions into training, validation and test rows.

    Args:
        method: by default the `split` column if there is one, else `time` for a log with dates,
            `last` for one with only an order, and `random` for any other.
        seed: for the methods that draw.
        repeats: stands in for the rule that decides it, unless the data's own options say.
        known_until: the time up to which a warm start has trained. A cut that is chosen is later.
    """
    if seed < 0:
        raise HyperrecError(f"a seed is 0 or more, not {seed}")
    if not isinstance(method, str | None):
        raise HyperrecError(f"unknown split {method!r}; use {_USAGE}")
    if method is None:
        method = "time" if data.dated else "last" if data.ordered else "random"
        method = "given" if "split" in data.interactions else method
    basket = baskets(data)
    cuts = _cuts(data, method, basket, known_until)
    period = None if cuts is None else cuts.periods(data)
    apart = period if cuts or method != "given" else _apart_as_given(data)

    def assign(repeats: bool) -> tuple[np.ndarray, np.ndarray]:
        unit = units(data, basket, repeats, apart)
        return _assign(data, method, seed, unit) if period is None else period, unit

    repeats = repeats if data.options.repeats is None else data.options.repeats
    if repeats is None:
        # The rule shapes the split, so it is judged on the training rows of a trial split.
        trial = assign(repeats=True)[0] if period is None else period
        repeats = repeats_are_common(data, basket, trial == Part.TRAIN)
    part, unit = assign(repeats)
    if not (data.positive & (part == Part.TRAIN)).any():
        raise HyperrecError(f"the split {method!r} leaves no rows to train on")
    scorable = part == part[basket] if cuts else np.ones(len(part), dtype=bool)
    return Split(data, method, seed, part, unit, scorable, repeats, cuts)


def _cuts(data: Dataset, method: str, basket: np.ndarray, known_until: float) -> Cuts | None:
    name, _, dates = method.partition(":")
    if name == "time":
        return find_cuts(data, basket, dates, known_until)
    if method != "given" or "split" not in data.interactions or not data.dated:
        return None
    # The user's own parts may be periods too. Validation rows are then cut at a date as well.
    assert data.times is not None
    part = _given(data)
    test = data.times[part == Part.TEST].min(initial=np.inf)
    cuts = Cuts(float(data.times[part == Part.VALID].min(initial=test)), float(test))
    if (cuts.periods(data) != part).any():
        return None
    return cuts if cuts.valid < test else Cuts(latest_share(data, basket, test), cuts.test)


def _given(data: Dataset) -> np.ndarray:
    column = data.interactions["split"]
    return np.select([column == part.name.lower() for part in Part], list(Part)).astype(np.int8)


def _apart_as_given(data: Dataset) -> np.ndarray | None:
    """Marks the targets, if the user's test takes them from their views. Validation then does."""
    if "split" not in data.interactions:
        return None
    part, target = _given(data), data.feedback == Feedback.TARGET
    viewed = data.pair[(part == Part.TRAIN) & (data.feedback == Feedback.INTEREST)]
    return target if np.isin(data.pair[(part == Part.TEST) & target], viewed).any() else None


def _assign(data: Dataset, method: str, seed: int, unit: np.ndarray) -> np.ndarray:
    name, _, argument = method.partition(":")
    rng = np.random.default_rng(seed)
    part = np.full(len(unit), Part.TRAIN, dtype=np.int8)
    by_order = data.ordered and name != "random"

    def carve(into: Part) -> None:
        rows = np.flatnonzero(part == Part.TRAIN)
        user, own, feedback = data.user_num[rows], unit[rows], data.feedback[rows]
        target = feedback == Feedback.TARGET
        taken = _last(user, own, target) if by_order else _drawn(user, own, target, rng)
        keeps_a_history = np.bincount(user, ~taken & (feedback >= Feedback.INTEREST)) > 0
        rows = rows[taken & keeps_a_history[user]]
        if into == Part.VALID and not by_order:
            users = rng.permutation(distinct(data.user_num[rows]))[:VALIDATION_USERS]
            rows = rows[np.isin(data.user_num[rows], users)]
        part[rows] = into

    if method == "none":
        return part
    if method in ("last", "random"):
        if method == "last" and not data.ordered:
            raise HyperrecError(
                "the split 'last' needs timestamps or positions that order a user's events"
            )
        carve(Part.TEST)
    elif method == "given" and "split" in data.interactions:
        part = _given(data)
    elif name in ("cold-items", "cold-users"):
        node = data.item_num if name == "cold-items" else data.user_num
        present = distinct(node)
        count = max(1, round(_share(argument, method) * len(present)))
        part[np.isin(node, rng.choice(present, count, replace=False))] = Part.TEST
    else:
        raise HyperrecError(f"unknown split {method!r}; use {_USAGE}")
    if not (part == Part.VALID).any() and (part == Part.TRAIN).any():
        carve(Part.VALID)
    return part


def _last(user: np.ndarray, unit: np.ndarray, target: np.ndarray) -> np.ndarray:
    """The unit of each user's last target, and whatever the user did after it."""
    last = np.full(user.max() + 1, len(user))
    last[user[target]] = np.flatnonzero(target)
    return (unit == np.append(unit, -1)[last[user]]) | (np.arange(len(user)) > last[user])


def _drawn(
    user: np.ndarray, unit: np.ndarray, target: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Each user's units in a random order, until a tenth of those with a target are drawn.

    The others that come up on the way go too, so that the held-out ratings are a fair sample.
    """
    last_rows = np.flatnonzero(is_first(unit[::-1])[::-1])
    queue = last_rows[rng.permutation(len(last_rows))]
    queue = queue[stable_order(user[queue])]
    owner, counts = user[queue], np.isin(unit[queue], unit[target], kind="table")
    owned = np.bincount(owner, counts)
    before = np.cumsum(counts) - counts - (np.cumsum(owned) - owned)[owner]
    wanted = np.maximum(np.round(HELD_OUT_SHARE * owned), owned > 0)
    return np.isin(unit, unit[queue[before < wanted[owner]]], kind="table")


def _share(argument: str, method: str) -> float:
    try:
        share = float(argument or HELD_OUT_SHARE)
    except ValueError:
        share = 0
    if not 0 < share < 1:
        raise HyperrecError(f"the share in {method!r} must be a number between 0 and 1")
    return share
