"""What the log says of each item alone: how it sells, lately and in all, and to whom."""

import numpy as np

from hyperrec.data import Feedback, Histories
from hyperrec.data.cuts import DAY
from hyperrec.data.groups import is_first
from hyperrec.rerank.signals import Signals, kinds_of

_HALF_LIVES = {1: 0.15, 3: 0.35, 14: 0.35, 60: 0.1}
"""In days, each with its weight in what sells now. The sales of all time have the rest."""
_FEW_EVENTS = 30
"""A share is taken of so many more events than there are, so that a quiet day says little."""
_DOUBT = 5
"""An item's rate is shrunk towards the log's, as if it had so many more events at that rate."""


def item_facts(past: Histories, signals: Signals) -> np.ndarray:
    """[items, facts], none of them negative. The first is each item's share of what sells now."""
    columns, items = past.columns, past.num_items
    liked, target = past.weight > 0, (past.weight > 0) & (past.feedback == Feedback.TARGET)
    first, bought = (rows & is_first(past.query, past.item, rows) for rows in (liked, target))

    def count(weights: np.ndarray) -> np.ndarray:
        return np.bincount(past.item, weights, items)

    def share(weights: np.ndarray) -> np.ndarray:
        counts = count(weights)
        return counts / (counts.sum() + _FEW_EVENTS)

    def rate(hits: np.ndarray, trials: np.ndarray) -> np.ndarray:
        usual = hits.sum() / max(trials.sum(), 1)
        return (count(hits) + _DOUBT * usual) / (count(trials) + _DOUBT)

    sales = [share(bought)]
    interest = [share(first)] if signals.kinds else []
    rest = []
    if signals.dated:
        age = (past.end - columns["time"]).clip(0) / DAY
        daily = is_first(past.query, past.item, age.astype(np.int64), target, liked)
        sales = [share(daily * target * 0.5 ** (age / days)) for days in _HALF_LIVES] + sales
        if signals.kinds:
            interest = [share(daily * liked * 0.5 ** (age / days)) for days in (14, 2)] + interest
        newest, oldest = np.full(items, np.inf), np.zeros(items)
        np.minimum.at(newest, past.item[liked], age[liked])
        np.maximum.at(oldest, past.item[liked], age[liked])
        rest += [1 / (1 + newest), 1 / (1 + oldest)]
    if signals.kinds:
        rest.append(rate(bought, first))
        rest += [rate(liked & (kinds_of(columns) == kind), liked) for kind in signals.kinds]
    if signals.repeats:
        steps = target & is_first(past.query, past.item, columns["step"], target)
        rest.append(rate(steps & ~bought, steps))
    if signals.negatives:
        rest.append(rate(past.feedback == Feedback.NEGATIVE, np.ones(len(liked))))
    if signals.top_rating:
        rest.append(rate(signals.delight(columns["rating"]), ~np.isnan(columns["rating"])))
    sizes = np.bincount(past.query, liked, len(past))
    # Whether its users take much else.
    rest.append(rate(first / sizes.clip(1)[past.query] ** 0.5, first))
    if signals.ordered and not signals.dated:
        # Without dates, the ends of the histories are the best guess at what sells now.
        back = past.steps_back()
        rest += [share(target * decay**back) for decay in (0.0, 0.6)]
    weights = [*_HALF_LIVES.values()] if signals.dated else []
    selling = np.average(sales, 0, [*weights, 1 - sum(weights)]) + 0.1 * sum(interest[:1])
    return np.stack([selling, *sales, *interest, *rest], 1, dtype=np.float32)
