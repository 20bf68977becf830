"""Which rows give each other away, and so must be held out together."""

import numpy as np
import pandas as pd

from hyperrec.data.dataset import Dataset

COMMON_REPEATS = 0.15
"""Repeats are common when this share of events return to an item."""
_PURCHASE = r"^(?:buy|bought|purchased?|order(?:ed)?|transaction)$"


def group_numbers(*keys: np.ndarray | pd.Series) -> np.ndarray:
    """A number for each distinct combination of the keys, in order of first appearance."""
    groups = np.zeros(len(keys[0]), dtype=np.int64)
    for key in keys:
        codes, values = pd.factorize(key, use_na_sentinel=False)
        groups = pd.factorize(groups * len(values) + codes)[0]
    return groups


def units(data: Dataset, repeats: bool) -> np.ndarray:
    """A number for each row, shared by a basket and by a user's events on one item.

    Where repeats are common, the events on an item form one unit for each purchase: the view and
    the cart stay with the buy that they lead to.
    """
    events = data.interactions
    pair = group_numbers(data.user_num, data.item_num)
    if repeats:
        # Of duplicated lines only the last closes a purchase, so that they stay in one unit.
        line = pd.Series(group_numbers(pair, _occasions(data)))
        closes = _closing_events(events, pair) & ~line.duplicated(keep="last")
        pair = group_numbers(pair, closes.groupby(pair).cumsum() - closes)
    if "basket" not in events:
        return pair
    # Each item goes with the last basket that holds it. Joining all its baskets would chain a
    # user's whole history together through a few items bought twice.
    basket = (
        pd.Series(_baskets(data)).where(events["basket"].notna()).groupby(pair).transform("last")
    )
    return group_numbers(basket, np.where(basket.isna(), pair, -1))


def repeats_are_common(data: Dataset, rows: np.ndarray) -> bool:
    """Whether users come back to items, judged on the given rows alone."""
    events = data.interactions[rows]
    if events.empty:
        return False
    pair = group_numbers(data.user_num[rows], data.item_num[rows])
    # A line that is merely duplicated, in one basket or at one time, is no return.
    occasion = group_numbers(pair, _occasions(data)[rows])
    closes = _closing_events(events, pair)
    return 1 - len(pd.unique(pair[closes])) / len(pd.unique(occasion[closes])) >= COMMON_REPEATS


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
    return group_numbers(data.user_num, basket, np.where(basket.isna(), np.arange(len(basket)), -1))


def _occasions(data: Dataset) -> np.ndarray:
    if "basket" in data.interactions:
        return _baskets(data)
    when = [
        data.interactions[name] for name in ("timestamp", "position") if name in data.interactions
    ]
    return group_numbers(*when) if when else np.arange(len(data.interactions))
