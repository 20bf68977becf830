"""Which rows give each other away, and so must be held out together."""

import numpy as np
import pandas as pd

from hyperrec.data.dataset import Dataset
from hyperrec.data.groups import distinct, first_rows, is_first, opens_run

COMMON_REPEATS = 0.15
"""Repeats are common when this share of events return to an item."""
_PURCHASE = r"^(?:buy|bought|purchased?|order(?:ed)?|transaction)$"


def units(data: Dataset, repeats: bool) -> np.ndarray:
    """A number for each row, shared by a basket and by a user's events on one item.

    Where repeats are common, the events on an item form one unit for each purchase: the view and
    the cart stay with the buy that they lead to.
    """
    events, pair = data.interactions, data.pair
    if repeats:
        again = np.flatnonzero(np.bincount(pair)[pair] > 1)
        # Of duplicated lines only the last closes a purchase, so that they stay in one unit.
        last_line = is_first(pair[again][::-1], _occasions(data)[again][::-1])[::-1]
        closes = pd.Series(_closing_events(events, pair)[again] & last_line)
        earlier = closes.groupby(pair[again]).cumsum() - closes
        pair = pair.copy()
        pair[again] = again[first_rows(pair[again], earlier.to_numpy())]
    if "basket" not in events:
        return pair
    # Each item goes with the last basket that holds it. Joining all its baskets would chain a
    # user's whole history together through a few items bought twice.
    basket = (
        pd.Series(_baskets(data)).where(events["basket"].notna()).groupby(pair).transform("last")
    )
    return first_rows(basket, np.where(basket.isna(), pair, -1))


def repeats_are_common(data: Dataset, rows: np.ndarray) -> bool:
    """Whether users come back to items, judged on the given rows alone."""
    if not rows.any():
        return False
    pair = data.pair[rows]
    closes = _closing_events(data.interactions.filter(["event"])[rows], pair)
    # A line that is merely duplicated, in one basket or at one time, is no return.
    occasions = is_first(pair[closes], _occasions(data)[rows][closes]).sum()
    return 1 - len(distinct(pair[closes])) / occasions >= COMMON_REPEATS


def _closing_events(events: pd.DataFrame, pair: np.ndarray) -> np.ndarray:
    """The rows of the event type that ends a funnel, such as `buy`; all rows if there is none."""
    if "event" in events and events["event"].notna().any():
        kinds = events["event"].str.lower()
        if (buys := kinds.str.contains(_PURCHASE).fillna(False)).any():
            return buys.to_numpy(bool)
        # Under other names, it is the type that the most other types come before.
        firsts = pd.DataFrame({"pair": pair, "kind": kinds.array}).dropna().drop_duplicates()
        depth = firsts.groupby("pair").cumcount().groupby(firsts["kind"]).mean()
        if depth.max() > 0:
            return (kinds == depth.idxmax()).to_numpy()
    return np.ones(len(pair), dtype=bool)


def _baskets(data: Dataset) -> np.ndarray:
    """Baskets, where a row without one is a basket of its own."""
    basket = data.interactions["basket"]
    return first_rows(data.user_num, basket, np.where(basket.isna(), np.arange(len(basket)), -1))


def _occasions(data: Dataset) -> np.ndarray:
    if "basket" in data.interactions:
        return _baskets(data)
    when = [x.to_numpy() for _, x in data.interactions.filter(["timestamp", "position"]).items()]
    return np.cumsum(opens_run(*when)) if when else np.arange(len(data.interactions))
