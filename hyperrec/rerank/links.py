"""Exact messages from a history to its candidates, over one hypergraph.

    link(c) = Σ over the history's items i of  w(i) · R[i, c]

There is one such sum for each weighting w.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hyperrec.rerank.history import Senders
from hyperrec.rerank.matrices import Csr, rows_of, scaled, top, with_values

_NEIGHBOURS = 50


@dataclass(frozen=True)
class Pairs:
    """The candidates of some queries."""

    candidates: Csr
    """[queries, items], with an entry for each pair."""

    def __len__(self) -> int:
        return self.candidates.nnz

    @cached_property
    def query(self) -> np.ndarray:
        """[pairs]: the number of each one's query, in rising order."""
        return rows_of(self.candidates)

    @property
    def item(self) -> np.ndarray:
        """[pairs]: the number of each one's candidate."""
        return self.candidates.indices

    def find(self, query: np.ndarray, item: np.ndarray) -> np.ndarray:
        """The number of each pair, counted from 1, or 0 for one that is no candidate."""
        return self._numbers.take(query * self.candidates.shape[1] + item)

    @cached_property
    def _numbers(self) -> np.ndarray:
        numbers = np.zeros(self.candidates.shape, np.int32)
        numbers[self.query, self.item] = np.arange(1, len(self) + 1)
        return numbers.ravel()


@dataclass(frozen=True)
class Table:
    """R as a table of each sender's strongest links."""

    links: Csr
    """[senders, items]."""

    def propagate(self, senders: Senders, pairs: Pairs) -> np.ndarray:
        """[pairs, weightings + 1]: the sums, and then the largest single link."""
        sent = self.links[senders.nodes.indices]
        query = np.repeat(
            np.arange(senders.nodes.shape[0]), np.diff(sent.indptr[senders.nodes.indptr])
        )
        pair = pairs.find(query, sent.indices)
        received = Csr((sent.data, pair, sent.indptr), (sent.shape[0], len(pairs) + 1))
        largest = np.zeros(len(pairs) + 1, np.float32)
        np.maximum.at(largest, pair, sent.data)
        return np.column_stack([received.T @ senders.weights, largest])[1:]


@dataclass(frozen=True)
class Shared:
    """R as the product of two items' memberships, so that a huge hyperedge costs only its size."""

    sending: Csr
    receiving: Csr
    """Both are [items, hyperedges]."""

    def propagate(self, senders: Senders, pairs: Pairs) -> np.ndarray:
        """[pairs, weightings + 1]: the sums, and then how much of the candidate was reached."""
        sent, received = self.sending[senders.nodes.indices], self.receiving[pairs.item]
        queries, edges = senders.nodes.shape[0], self.sending.shape[1]

        def keys(memberships: Csr, starts: np.ndarray) -> np.ndarray:
            offsets = np.repeat(np.arange(queries) * edges, np.diff(memberships.indptr[starts]))
            return offsets + memberships.indices

        # Each hyperedge of a query has its state in the row of one of its memberships.
        row, reached = np.zeros(queries * edges, np.int32), keys(sent, senders.nodes.indptr)
        row[reached] = np.arange(1, sent.nnz + 1)
        to_edges = Csr((sent.data, row[reached], sent.indptr), (sent.shape[0], sent.nnz + 1))
        heard = row[keys(received, pairs.candidates.indptr)]
        to_items = Csr((received.data, heard, received.indptr), (len(pairs), sent.nnz + 1))
        states = to_edges.T @ senders.weights
        return to_items @ np.column_stack([states, states[:, 0] > 0])


@dataclass(frozen=True)
class Nearest:
    """Over the few hyperedges that are most like the whole history, as in user-based kNN.

    A hyperedge that shares three of the history's items says more than three that share one each.
    No sum over single items can tell those apart.
    """

    joining: Csr
    """[items, hyperedges], scaled so that a product with a history is about their cosine."""
    members: Csr
    """[hyperedges, items]."""

    def propagate(self, senders: Senders, pairs: Pairs) -> np.ndarray:
        """[pairs, inputs]: votes by the square of the likeness and by its fourth power.

        After the votes come the nearest hyperedge's likeness, which is near 1 if the history is
        itself in the graph, and the sum of the squares. All are found for the main weighting, and
        for the one in which no event has faded.
        """
        members, votes = Table(self.members), []
        for weighting in dict.fromkeys([0, senders.uniform]):
            history = with_values(senders.nodes, senders.weights[:, weighting])
            history = scaled(history, 1 / np.sqrt(history.power(2).sum(1)).clip(1e-30))
            nearest = top(history @ self.joining, _NEIGHBOURS)
            powers = nearest.data[:, None] ** np.array([2, 4], np.float32)
            votes.append(members.propagate(Senders(nearest, powers), pairs)[:, :-1])
            likeness = np.zeros((nearest.shape[0], 2), np.float32)
            np.maximum.at(likeness[:, 0], rows_of(nearest), powers[:, 1])
            np.add.at(likeness[:, 1], rows_of(nearest), powers[:, 0])
            votes.append(likeness[pairs.query])
        return np.hstack(votes)


Link = Table | Shared | Nearest
