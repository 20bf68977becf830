"""From queries to ranked lists: retrieve, read the links, score."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch

from hyperrec.ranking.top_k import NO_ITEM
from hyperrec.rerank.candidates import retrieve
from hyperrec.rerank.graph import LiveGraph
from hyperrec.rerank.inputs import QueryStates
from hyperrec.rerank.layout import Layout, layout_of
from hyperrec.rerank.links import Pairs, Shared
from hyperrec.rerank.matrices import Csr, in_threads
from hyperrec.rerank.model import PairBatch, PairScorer
from hyperrec.rerank.queries import Queries
from hyperrec.rerank.signals import Signals
from hyperrec.rerank.vectors import ItemVectors

_CELLS_AT_ONCE = 2**22


@dataclass(frozen=True)
class Retriever:
    """Gives each query's candidates and their inputs, on one graph."""

    graph: LiveGraph
    signals: Signals
    items: ItemVectors | None
    depth: int

    def each_batch[Out](
        self, queries: Queries, work: Callable[[np.ndarray, QueryStates], Out]
    ) -> list[Out]:
        """`work` takes the numbers of some queries, and their states."""
        size = int(np.clip(_CELLS_AT_ONCE // self._widest, 8, 128))
        if len(queries) <= size:
            return [work(np.arange(len(queries)), QueryStates(self.graph, queries, self.signals))]
        pieces = np.array_split(np.arange(len(queries)), -(-len(queries) // size))
        return in_threads(
            lambda some: work(some, QueryStates(self.graph, queries.take(some), self.signals)),
            pieces,
        )

    def nearest(self, queries: Queries, blocked: np.ndarray | None) -> np.ndarray | None:
        """[queries, depth / 2]: the best items by the vectors, or `None` if there are none."""
        return self.items.nearest(queries, -(-self.depth // 2), blocked) if self.items else None

    def batch(self, states: QueryStates, pairs: Pairs) -> PairBatch:
        """The scorer's inputs for some candidates of the queries in `states`."""
        inputs = np.concatenate([block.values for block in states.inputs(pairs)], 1)
        vectors, logits = states.queries.vectors, torch.zeros(len(pairs))
        is_new = self.graph.is_new[pairs.item]
        has_vectors = is_stale = np.zeros(len(pairs), bool)
        if self.items is not None and vectors is not None:
            logits, has_vectors = (
                self.items.logits(vectors, pairs),
                np.count_nonzero(vectors, 1)[pairs.query] > 0,
            )
            if self.signals.views_ruled_out:
                viewed = Pairs(states.queries.histories.liked > states.queries.histories.seen)
                has_vectors &= viewed.find(pairs.query, pairs.item) == 0
            is_stale = self.items.untrained[pairs.item] & ~is_new
        flags = map(torch.from_numpy, (has_vectors, is_stale))
        return PairBatch(torch.from_numpy(inputs), torch.from_numpy(is_new), logits, *flags)

    def layout(self, queries: Queries) -> Layout:
        """The columns of the inputs on this graph, found by retrieving for the first query."""
        states = QueryStates(self.graph, queries.take(np.arange(1)), self.signals)
        return layout_of(states.inputs(retrieve(states, 1, None, None)), self.graph)

    @cached_property
    def _widest(self) -> int:
        links = (link for its in self.graph.links.values() for link in its.values())
        edges = [link.sending.shape[1] for link in links if isinstance(link, Shared)]
        return max([self.graph.num_items, *edges])


@dataclass(frozen=True)
class Reranker:
    """Ranks in two stages: the retriever finds candidates, and the scorer orders them."""

    retriever: Retriever
    scorer: PairScorer

    def rank(
        self, queries: Queries, k: int, blocked: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Item numbers and scores, [queries, k], best first; `NO_ITEM` where too few are left."""
        retriever, k = self.retriever, min(k, self.retriever.graph.num_items)
        nearest = retriever.nearest(queries, blocked)

        def best(some: np.ndarray, states: QueryStates) -> tuple[np.ndarray, np.ndarray]:
            near = None if nearest is None else nearest[some]
            pairs = retrieve(states, max(retriever.depth, k), blocked, near)
            return best_of(pairs, self._scores(states, pairs), k)

        items, scores = zip(*retriever.each_batch(queries, best), strict=True)
        return np.concatenate(items), np.concatenate(scores)

    def score(self, queries: Queries, candidates: Csr) -> np.ndarray:
        """A score for each entry of [queries, items], in the order of the entries."""
        found = self.retriever.each_batch(
            queries, lambda some, states: self._scores(states, Pairs(candidates[some]))
        )
        return np.concatenate(found)

    def blank(self, queries: Queries) -> np.ndarray:
        """Marks the queries of which nothing is known. They get what is selling now."""
        return QueryStates(self.retriever.graph, queries, self.retriever.signals).blank

    @torch.no_grad()
    def _scores(self, states: QueryStates, pairs: Pairs) -> np.ndarray:
        batch = self.retriever.batch(states, pairs)
        x, scores = batch.inputs, self.scorer.score(batch)
        selling = (x[:, 0] * x[:, self.scorer.layout.affinity] + 1e-30).log()
        return torch.where(torch.from_numpy(states.blank[pairs.query]), selling, scores).numpy()


def best_of(pairs: Pairs, scores: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    """Each query's k best candidates and their scores. Ties go by a fixed shuffle of the items."""
    shuffle = (pairs.item.astype(np.uint32) * np.uint32(2654435761)) >> 8
    order = np.lexsort([shuffle, -scores, pairs.query])
    place = np.arange(len(pairs)) - pairs.candidates.indptr[pairs.query]
    items = np.full((pairs.candidates.shape[0], k), NO_ITEM)
    values = np.full(items.shape, -np.inf, np.float32)
    where, best = (pairs.query[place < k], place[place < k]), order[place < k]
    items[where], values[where] = pairs.item[best], scores[best]
    return items, values
