"""Dividing interactions into training, validation and test rows."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any

import numpy as np
import pandas as pd

from hyperrec.data.dataset import Dataset
from hyperrec.data.groups import distinct, is_first, last_of_run, stable_order
from hyperrec.data.ranges import ranges
from hyperrec.data.times import as_numbers
from hyperrec.data.units import repeats_are_common, units
from hyperrec.errors import HyperrecError

HELD_OUT_SHARE = 0.1
"""Of each user's events, for validation and again for the test, in a random split."""
VALIDATION_USERS = 5_000
"""Enough to choose a model by. Random rows of any more would only be missed in training."""
_USAGE = "last, random, time:DATE, cold-items:0.1, cold-users:0.1 or none"


class Part(IntEnum):
    TRAIN = 0
    VALID = 1
    TEST = 2


@dataclass(frozen=True)
class Split:
    data: Dataset = field(repr=False)
    method: str
    seed: int
    part: np.ndarray = field(repr=False)
    """The `Part` of each interaction."""
    unit: np.ndarray = field(repr=False)
    """Rows with one number give each other away."""
    repeats: bool
    """Whether users return to items. If not, the items that they have are masked."""

    @property
    def ordered(self) -> bool:
        return self.data.ordered and self.method != "random"

    def rows(self, part: Part) -> np.ndarray:
        return self.part == part

    def record(self) -> dict[str, Any]:
        """The protocol, as results report it."""
        rows = {part.name.lower(): int(self.rows(part).sum()) for part in Part}
        return {
            "split": {"method": self.method, "seed": self.seed, "rows": rows},
            "mask_seen": not self.repeats,
        }


def describe_split(record: Mapping[str, Any]) -> str:
    sizes = ", ".join(f"{count:,} {name}" for name, count in record["split"]["rows"].items())
    masking = (
        "seen items are masked"
        if record["mask_seen"]
        else "repeats are common, so nothing is masked"
    )
    return f"split {record['split']['method']}: {sizes} rows; {masking}"


def make_split(
    data: Dataset, method: str | None = None, seed: int = 0, repeats: bool | None = None
) -> Split:
    """Split by `method`; by default by the `split` column, else `last` or `random` by the order.

    `repeats` stands in for the rule, unless the data's own options say.
    """
    if seed < 0:
        raise HyperrecError(f"a seed is 0 or more, not {seed}")
    if not isinstance(method, str | None):
        raise HyperrecError(f"unknown split {method!r}; use {_USAGE}")
    if method is None:
        method = "given" if "split" in data.interactions else "last" if data.ordered else "random"
    repeats = repeats if data.options.repeats is None else data.options.repeats
    if repeats is None:
        # The rule shapes the split, so it is judged on the training rows of a trial split.
        trial = _assign(data, method, seed, units(data, repeats=True))
        repeats = repeats_are_common(data, trial == Part.TRAIN)
    unit = units(data, repeats)
    part = _assign(data, method, seed, unit)
    if not (part == Part.TRAIN).any():
        raise HyperrecError(f"the split {method!r} leaves no rows to train on")
    return Split(data, method, seed, part, unit, repeats)


def _assign(data: Dataset, method: str, seed: int, unit: np.ndarray) -> np.ndarray:
    name, _, argument = method.partition(":")
    rng = np.random.default_rng(seed)
    part = np.full(len(unit), Part.TRAIN, dtype=np.int8)
    by_order = data.ordered and name != "random"

    def carve(into: Part) -> None:
        rows = np.flatnonzero(part == Part.TRAIN)
        rows = rows[_spare(data.user_num[rows], unit[rows], by_order, rng)]
        if into == Part.VALID and not by_order:
            users = rng.permutation(distinct(data.user_num[rows]))[:VALIDATION_USERS]
            rows = rows[np.isin(data.user_num[rows], users)]
        part[rows] = into

    if method == "none":
        return part
    if method in ("last", "random"):
        if method == "last" and not data.ordered:
            raise HyperrecError("the split 'last' needs a timestamp or a position column")
        carve(Part.TEST)
    elif method == "given" and "split" in data.interactions:
        for given in Part:
            part[data.interactions["split"] == given.name.lower()] = given
    elif name == "time":
        return _cut_at_time(data, argument, unit)
    elif name in ("cold-items", "cold-users"):
        node = data.item_num if name == "cold-items" else data.user_num
        present = distinct(node)
        count = max(1, round(_share(argument, method) * len(present)))
        part[np.isin(node, rng.choice(present, count, replace=False))] = Part.TEST
    else:
        raise HyperrecError(f"unknown split {method!r}; use {_USAGE}")
    if not (part == Part.VALID).any():
        carve(Part.VALID)
    return part


def _spare(
    user: np.ndarray, unit: np.ndarray, by_order: bool, rng: np.random.Generator
) -> np.ndarray:
    """The rows of each user's last unit, or of a random tenth. A user keeps at least one unit."""
    if by_order:
        last = unit == last_of_run(user, unit)
        return last & (np.bincount(user, ~last)[user] > 0)
    last_rows = np.flatnonzero(is_first(unit[::-1])[::-1])
    queue = last_rows[rng.permutation(len(last_rows))]
    queue = queue[stable_order(user[queue])]
    owned = np.bincount(user[queue])
    place, wanted = ranges(np.zeros_like(owned), owned), np.round(HELD_OUT_SHARE * owned)
    spared = place < (np.maximum(wanted, 1) * (owned > 1))[user[queue]]
    return np.isin(unit, unit[queue[spared]], kind="table")


def _cut_at_time(data: Dataset, date: str, unit: np.ndarray) -> np.ndarray:
    """Test from the date on; validation is the latest tenth before it."""
    if "timestamp" not in data.interactions:
        raise HyperrecError("the split 'time' needs a timestamp column")
    stamps = data.interactions["timestamp"]
    try:
        if data.dated:
            cut = pd.to_datetime(date, format="ISO8601", utc=True).timestamp()
        else:
            cut = float(date)
    except ValueError:
        example = "2024-01-31" if data.dated else "a number, as the timestamps are"
        raise HyperrecError(
            f"cannot read the date in 'time:{date}'; write it as {example}"
        ) from None
    ends = pd.Series(as_numbers(stamps)).groupby(unit).transform("max").to_numpy()
    before = ends < cut
    if before.all() or not before.any():
        raise HyperrecError(
            f"'time:{date}' leaves one side empty: "
            f"the events run from {stamps.min()} to {stamps.max()}"
        )
    late = ends > np.quantile(ends[before], 1 - HELD_OUT_SHARE, method="lower")
    return np.select([~before, late], [Part.TEST, Part.VALID], Part.TRAIN).astype(np.int8)


def _share(argument: str, method: str) -> float:
    try:
        share = float(argument or HELD_OUT_SHARE)
    except ValueError:
        share = 0
    if not 0 < share < 1:
        raise HyperrecError(f"the share in {method!r} must be a number between 0 and 1")
    return share
