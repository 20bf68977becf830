"""The reranker's inputs for each (query, candidate) pair. None depends on the other candidates."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from hyperrec.rerank.graph import OWN, SHARED, THEN_ALIKE, LiveGraph
from hyperrec.rerank.history import History, Senders, read_history
from hyperrec.rerank.links import Nearest, Pairs
from hyperrec.rerank.matrices import rows_of, scaled
from hyperrec.rerank.queries import Queries
from hyperrec.rerank.signals import Signals

CONTEXT = "the item and the query"


class Block(NamedTuple):
    """Some inputs of one task."""

    task: str
    values: np.ndarray
    """[pairs, inputs], none of them negative."""
    shares: int = 0
    """How many of the first inputs are about a distribution over the items."""
    of_events: bool = True
    """Whether the candidate must have events for these inputs to say anything."""


@dataclass(frozen=True)
class QueryStates:
    """What the reranker knows of some queries on one graph, before it sees any candidate.

    The queries must be few enough for a table of [queries, items].
    """

    graph: LiveGraph
    queries: Queries
    signals: Signals

    @cached_property
    def history(self) -> History:
        """The queries' events, weighted as of the time at which each query is asked."""
        histories = self.queries.histories
        now = np.full(len(histories), self.graph.now if self.signals.calendar else -np.inf)
        if self.signals.dated:
            np.maximum.at(now, histories.query, histories.columns["time"])
        return read_history(histories, now, self.signals)

    @cached_property
    def groups(self) -> dict[str, Senders]:
        """By task over users, the hyperedges that each query's user is in."""
        user, found = self.queries.histories.user, {}
        for task, (members, _) in self.graph.groups.items():
            own = scaled(members[user.clip(0)], user >= 0)
            own.eliminate_zeros()
            mean = scaled(own, 1 / own.sum(1).clip(1e-30))
            found[task] = Senders(mean, np.column_stack([mean.data, own.data]))
        return found

    @cached_property
    def blank(self) -> np.ndarray:
        """Marks the queries of which nothing is known: no event, no hyperedge and no vector."""
        known = ~self.queries.histories.empty
        for senders in self.groups.values():
            known |= np.diff(senders.nodes.indptr) > 0
        vectors = self.queries.vectors
        return ~(known if vectors is None else known | vectors.any(1))

    def inputs(self, pairs: Pairs) -> list[Block]:
        """The context first, and then the blocks of one task after another."""
        graph, history = self.graph, self.history
        weightings = history.senders.weights.shape[1]
        own = np.zeros((len(pairs) + 1, history.own.weights.shape[1]), np.float32)
        own[pairs.find(rows_of(history.own.nodes), history.own.nodes.indices)] = history.own.weights
        blocks = self._context(pairs)
        if self.signals.offers_own_items:
            blocks.append(Block(OWN, own[1:], weightings))
        for task, links in graph.links.items():
            for name, link in links.items():
                values = link.propagate(history.senders, pairs)
                shares = 0 if isinstance(link, Nearest) else weightings
                blocks.append(Block(task, values, shares, name not in (SHARED, THEN_ALIKE)))
        for task, (_, table) in graph.groups.items():
            blocks.append(Block(task, table.propagate(self.groups[task], pairs), 1))
        return blocks

    def _context(self, pairs: Pairs) -> list[Block]:
        graph, history, senders = self.graph, self.history, self.history.senders.nodes
        affinity = graph.affinity(self.queries.histories.scenario[pairs.query], pairs.item)
        facts = [
            history.facts,
            senders @ graph.facts[:, 0],
            senders @ graph.is_new,
            self.queries.in_cart,
        ]
        return [
            Block(CONTEXT, graph.facts[pairs.item], 1),
            Block(CONTEXT, affinity[:, None]),
            Block(CONTEXT, np.column_stack(facts).astype(np.float32)[pairs.query], 0, False),
        ]
