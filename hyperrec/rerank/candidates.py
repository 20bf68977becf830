"""Retrieval: the items that are worth scoring for each query."""

import numpy as np

from hyperrec.data.ranges import ranges
from hyperrec.rerank.inputs import QueryStates
from hyperrec.rerank.links import Pairs
from hyperrec.rerank.matrices import Csr, kept, matrix, rows_of, scaled, top, with_values

_VOTERS = 64
_TREND = 0.3
"""What sells now weighs this much beside the links of a history, which sum to about 1."""


def retrieve(
    states: QueryStates, depth: int, blocked: np.ndarray | None, nearest: np.ndarray | None
) -> Pairs:
    """Each query's candidates, which are at least `depth` if so many items may be shown.

    They are the best by a fixed sum of links and trends, the user's own items, and the nearest
    by the vectors. An entry's value is the sum of its shares in the scores of those sources.

    Args:
        states: the queries and their graph.
        depth: how many to take by the sum of links.
        blocked: marks the items that no list may hold.
        nearest: [queries, any number] of items, with -1 for an empty place.
    """
    graph, queries, history = states.graph, states.queries, states.history
    hidden = Pairs(queries.hidden)

    def allowed(items: Csr) -> Csr:
        open_ = hidden.find(rows_of(items), items.indices) == 0
        return kept(items, open_ if blocked is None else open_ & ~blocked[items.indices])

    voters = top(history.senders.nodes, _VOTERS)
    alike = top(voters, 8) @ graph.top_members[0] @ graph.top_members[1]
    votes = _shares(allowed(voters @ graph.votes)) + 0.1 * _shares(alike)
    for task, senders in states.groups.items():
        of_group = _shares(allowed(senders.nodes @ graph.groups[task][1].links))
        votes += 0.5 / len(states.groups) ** 0.5 * of_group
    votes = allowed(votes + _best_sellers(states, depth, blocked))
    scenario = queries.histories.scenario[rows_of(votes)]
    scores = votes.data + _TREND * graph.facts[votes.indices, 0]
    found = top(with_values(votes, scores * graph.affinity(scenario, votes.indices)), depth)
    found = _shares(found)
    if states.signals.offers_own_items:
        found += _shares(top(allowed(history.own.nodes), depth))
    if nearest is not None:
        query, place = np.nonzero(nearest >= 0)
        found += _shares(matrix(query, nearest[query, place], found.shape, 1 / (place + 3)))
    found.sort_indices()
    return Pairs(found)


def _shares(scores: Csr) -> Csr:
    scores = with_values(scores, scores.data + 1e-15)
    return scaled(scores, 1 / scores.sum(1).clip(1e-30))


def _best_sellers(states: QueryStates, depth: int, blocked: np.ndarray | None) -> Csr:
    """Enough for each query that `depth` are left when its hidden items are taken out."""
    scenario, hidden = states.queries.histories.scenario, states.queries.hidden
    found = [(scenario[:0], scenario[:0])]
    for number in np.unique(scenario):
        order = states.graph.best_sellers(number)
        order = order if blocked is None else order[~blocked[order]]
        asking = np.flatnonzero(scenario == number)
        counts = np.minimum(depth + np.diff(hidden.indptr)[asking], len(order))
        found.append((np.repeat(asking, counts), order[ranges(0 * counts, counts)]))
    query, item = map(np.concatenate, zip(*found, strict=True))
    return matrix(query, item, hidden.shape, 1e-12)
