"""Which rows give each other away, and so must be held out together."""

import numpy as np
import pandas as pd

from hyperrec.data.dataset import Dataset
from hyperrec.data.event_kinds import Depth, depth_of
from hyperrec.data.feedback import Feedback
from hyperrec.data.groups import capped_weights, first_rows, is_first

COMMON_REPEATS = 0.05
"""Repeats are common when this share of the target events return to an item.

A repeat is far easier to foresee than a new item, so even this share is much of all hits.
"""


def baskets(data: Dataset) -> np.ndarray:
    """For each row, the first row of its basket.

    A user's rows with one `basket` value are one, and so are those that happen at one moment.
    """
    rows = np.arange(len(data.interactions))
    if "basket" in data.interactions:
        label = data.interactions["basket"]
        rows = first_rows(data.user_num, label, np.where(label.isna(), rows, -1))
    if (data.ordered or data.dated) and data.options.basket != "":
        return first_rows(data.moment[rows])
    return rows


def units(
    data: Dataset, basket: np.ndarray, repeats: bool, apart: np.ndarray | None = None
) -> np.ndarray:
    """A number for each row, shared by a basket and by a user's events on one item.

    Where repeats are common, the events on an item form one unit for each purchase: the view and
    the cart stay with the buy that they lead to. Rows that differ in `apart` share no unit.
    """
    pair, target = data.pair, _purchases(data)
    if apart is not None:
        pair, basket = first_rows(pair, apart), first_rows(basket, apart)
    if repeats:
        again = np.flatnonzero(np.bincount(pair)[pair] > 1)
        # Of duplicated lines only the last closes a purchase, so that they stay in one unit.
        last_line = is_first(*(x[again][::-1] for x in (pair, basket, target)))[::-1]
        closes = pd.Series(target[again] & last_line)
        earlier = closes.groupby(pair[again]).cumsum() - closes
        pair = pair.copy()
        pair[again] = again[first_rows(pair[again], earlier.to_numpy())]
    if (basket == np.arange(len(basket))).all():
        return pair
    # Each item goes with the last basket in which it was bought. Joining all its baskets would
    # chain a user's whole history together through a few items bought twice.
    home = np.empty_like(basket)
    home[pair] = basket
    home[pair[target]] = basket[target]
    return first_rows(home[pair])


def repeats_are_common(data: Dataset, basket: np.ndarray, rows: np.ndarray) -> bool:
    """Whether users come back to the items that they bought, judged on the given rows alone."""
    rows = np.flatnonzero(rows & _purchases(data))
    if not len(rows):
        return False
    rows = rows[is_first(data.pair[rows], basket[rows])]  # a duplicated line is no return
    share = np.average(~is_first(data.pair[rows]), weights=capped_weights(data.user_num[rows]))
    return bool(share >= COMMON_REPEATS)


def _purchases(data: Dataset) -> np.ndarray:
    """The targets. Where every row is one, a view before its purchase is still no repeat."""
    if not (data.rule.all_rows and data.event_kinds):
        return data.feedback == Feedback.TARGET
    depths = np.array([*map(depth_of, data.event_kinds), Depth.UNKNOWN])
    return depths[data.event_columns["kind"]] == depths[:-1].max()
