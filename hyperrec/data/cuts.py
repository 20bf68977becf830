"""The two times at which a log is cut into training, validation and test rows."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from hyperrec.data.dataset import Dataset
from hyperrec.data.feedback import Feedback
from hyperrec.data.groups import capped_weights
from hyperrec.errors import HyperrecError

HELD_OUT_SHARE = 0.1
"""Of the target events, for the test; and of those before it, for validation."""
DAY = 86_400


class Cuts(NamedTuple):
    """In the unit of `Dataset.times`. A part starts at its cut; an empty one at the next cut."""

    valid: float
    test: float

    def periods(self, data: Dataset) -> np.ndarray:
        """The number of each interaction's part."""
        assert data.times is not None
        return np.searchsorted(self, data.times, "right").astype(np.int8)

    def spelled(self, dated: bool) -> dict[str, str]:
        """By part, as `--split time:VALID,TEST` takes them."""
        return {part: _spelled(cut, dated) for part, cut in self._asdict().items() if cut < np.inf}


def find_cuts(data: Dataset, basket: np.ndarray, text: str, known_until: float) -> Cuts:
    """The cuts that `TEST` or `VALID,TEST` names. One that is not named is chosen.

    A chosen test starts after `known_until`, if any target does.
    """
    if (times := data.times) is None:
        raise HyperrecError("the split 'time' needs a timestamp column with several times")
    given = [_parsed(date.strip(), data.dated) for date in text.split(",")] if text else []
    if len(given) > 2 or given != sorted(given):
        raise HyperrecError(f"'time:{text}' must be time:TEST, or time:VALID,TEST in that order")
    if given and not times.min() < given[0] <= given[-1] <= times.max():
        first, last = (_spelled(time, data.dated) for time in (times.min(), times.max()))
        raise HyperrecError(
            f"'time:{text}' leaves one side empty: the events run from {first} to {last}"
        )
    test = given[-1] if given else latest_share(data, basket, np.inf)
    unknown = times > known_until
    if not given and (unknown & (data.feedback == Feedback.TARGET)).any():
        test = max(test, float(times[unknown].min()))
    return Cuts(given[0] if len(given) == 2 else latest_share(data, basket, test), test)


def latest_share(data: Dataset, basket: np.ndarray, end: float) -> float:
    """When the latest tenth of the targets before `end` begins; `end` if they have one time.

    It is moved back to midnight, or else to the start of a basket, if that adds few targets.
    """
    assert data.times is not None
    rows = np.flatnonzero((data.feedback == Feedback.TARGET) & (data.times < end))
    times = data.times[rows]
    if not len(rows) or times.min() == times.max():
        return end
    weights = capped_weights(data.user_num[rows])
    last_kept = np.quantile(times, 1 - HELD_OUT_SHARE, weights=weights, method="inverted_cdf")
    cut = times[times > last_kept].min(initial=times.max())
    happened, opened = data.times, data.times[basket]

    def straddling(time: float) -> np.ndarray:
        return opened[(opened < time) & (time <= happened)]

    for earlier in (*[cut // DAY * DAY] * data.dated, straddling(cut).min(initial=cut)):
        near = weights[times >= earlier].sum() <= 1.5 * weights[times >= cut].sum()
        if near and earlier > times.min() and not len(straddling(earlier)):
            return float(earlier)
    return float(cut)


def _parsed(date: str, dated: bool) -> float:
    try:
        return (
            pd.to_datetime(date, format="ISO8601", utc=True).timestamp() if dated else float(date)
        )
    except ValueError:
        example = "2024-01-31" if dated else "a number, as the timestamps are"
        raise HyperrecError(f"cannot read the time {date!r}; write it as {example}") from None


def _spelled(time: float, dated: bool) -> str:
    if not dated:
        return f"{time:.15g}"
    return pd.Timestamp(round(time * 1e6), unit="us").isoformat().removesuffix("T00:00:00")
