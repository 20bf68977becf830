"""The weights on a history's items, which are the features that cross the hypergraphs."""

from typing import NamedTuple

import numpy as np

from hyperrec.data import Histories
from hyperrec.rerank.matrices import Csr, kept, top_mask, with_values
from hyperrec.rerank.signals import Signals
from hyperrec.rerank.weightings import Weightings

_MOST_SENDERS, _MOST_WITHOUT_ORDER = 128, 512


class Senders(NamedTuple):
    """The nodes that send a message for each query, and their weights."""

    nodes: Csr
    """[queries, nodes]. Its values say which nodes matter most."""
    weights: np.ndarray
    """[entries of `nodes`, weightings]. The first column is the main weighting."""
    uniform: int = 0
    """The column in which no event has faded."""


class History(NamedTuple):
    """What the reranker reads of some queries' events."""

    senders: Senders
    """The items that weigh most. Each weighting sums to 1 over a history, or to less."""
    own: Senders
    """Every item, with how often and how lately the user had it. Its shares come first."""
    facts: np.ndarray
    """[queries, facts], such as the history's length."""


def read_history(histories: Histories, now: np.ndarray, signals: Signals) -> History:
    """Weigh each query's items in several ways.

    Args:
        histories: the events, with their columns.
        now: the time of each query, in seconds, if the log has dates.
        signals: they decide which weightings there are.
    """
    events, shape = Weightings(histories, now, signals), (len(histories), histories.num_items)
    keys, entry = np.unique(histories.query * shape[1] + histories.item, return_inverse=True)
    query, item = np.divmod(keys, shape[1])
    by_entry, by_query = _summing(entry, len(keys)), _summing(query, shape[0])
    sent, counted = (
        by_entry @ np.stack([*its.values()], 1, dtype=np.float32)
        for its in (events.sent, events.counted)
    )
    names = list(events.sent)
    uniform, slow = (names.index(name) if name in names else 0 for name in ("all", "slow"))

    def shares(values: np.ndarray) -> np.ndarray:
        # A weighting under which all has faded stays small; the main one always sums to 1.
        least = np.array([1e-9, *[1] * (len(names) - 1)], np.float32)
        return values / np.maximum(by_query @ values, least)[query]

    # An item that was taken ten times does not say ten times as much of the others.
    damped = np.minimum(sent, np.sqrt(sent))
    weights, own = shares(damped), shares(sent)
    starts = np.searchsorted(query, np.arange(shape[0] + 1)).astype(np.int32)
    items = Csr((weights[:, 0].copy(), item.astype(np.int32), starts), shape)
    sends = top_mask(items, _MOST_SENDERS if signals.ordered else _MOST_WITHOUT_ORDER)

    of_items, facts = [own, sent, counted], [by_query @ damped, by_query @ counted]
    if signals.ordered and signals.offers_own_items:
        steps = np.bincount(histories.query, events.opens_step, shape[0])
        of_items += [*_intervals(events, entry, len(keys)), counted[:, 0] / steps[query]]
        facts += [steps, 1 - np.diff(starts) / np.diff(histories.offsets).clip(1)]
    return History(
        Senders(kept(items, sends), weights[sends], uniform),
        Senders(with_values(items, own[:, 0] + 2 * own[:, slow]), _columns(of_items)),
        _columns(facts),
    )


def _intervals(events: Weightings, entry: np.ndarray, entries: int) -> list[np.ndarray]:
    """How long ago an item was last taken, and first. With its count, they tell when it is due."""
    found, liked = [], events.histories.weight > 0
    for ago in [events.histories.steps_back(), *([events.age] if events.signals.dated else [])]:
        last, first = np.full(entries, np.inf), np.zeros(entries)
        np.minimum.at(last, entry[liked], ago[liked].astype(float))
        np.maximum.at(first, entry[liked], ago[liked].astype(float))
        found += [1 / (1 + last), first]
    return found


def _columns(parts: list[np.ndarray]) -> np.ndarray:
    return np.column_stack(parts).astype(np.float32, copy=False)


def _summing(group: np.ndarray, groups: int) -> Csr:
    """Times a row for each member, the sum of each group."""
    ones = np.ones(len(group), np.float32)
    return Csr((ones, group, np.arange(len(group) + 1)), (len(group), groups)).T
