"""The pairs that train the reranker: each query's candidates, with its targets among them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from hyperrec.data.ranges import ranges
from hyperrec.rerank.candidates import retrieve
from hyperrec.rerank.inputs import QueryStates
from hyperrec.rerank.links import Pairs
from hyperrec.rerank.matrices import kept, rows_of
from hyperrec.rerank.model import PairBatch
from hyperrec.rerank.queries import Queries
from hyperrec.rerank.reranker import Retriever

_DRAWN, _LEAST_CHANCE = 30, 0.2
_IDEAL_GAIN = np.cumsum(1 / np.log2(np.arange(10) + 2))
"""By the number of a query's targets. Each weighs in the loss as it does in NDCG@10."""


@dataclass(frozen=True)
class Examples:
    """The labelled (query, candidate) pairs of some queries."""

    pairs: PairBatch
    label: Tensor
    """[pairs]: a target's weight in the loss, or 0."""
    correction: Tensor
    """[pairs]: the logarithm of the number of candidates that each one stands for."""
    sizes: np.ndarray
    """[queries]: the number of each one's pairs, which follow each other."""
    user: np.ndarray

    def __len__(self) -> int:
        return len(self.sizes)

    def take(self, queries: np.ndarray) -> Examples:
        """The queries with these numbers, in that order, each with all of its pairs."""
        rows = torch.from_numpy(
            ranges((np.cumsum(self.sizes) - self.sizes)[queries], self.sizes[queries])
        )
        pairs = PairBatch(*(x.index_select(0, rows) for x in self.pairs))
        return Examples(
            pairs, self.label[rows], self.correction[rows], self.sizes[queries], self.user[queries]
        )

    def without_vectors(self) -> Examples:
        """The same pairs, marked as if no query had a vector."""
        none = torch.zeros_like(self.pairs.has_vectors)
        return replace(self, pairs=self.pairs._replace(has_vectors=none))

    @classmethod
    def joined(cls, parts: Sequence[Examples]) -> Examples:
        """The queries of all the parts, end to end."""
        pairs, label, correction, sizes, user = zip(
            *(vars(part).values() for part in parts), strict=True
        )
        batch = PairBatch(*map(torch.cat, zip(*pairs, strict=True)))
        return cls(
            batch,
            torch.cat(label),
            torch.cat(correction),
            np.concatenate(sizes),
            np.concatenate(user),
        )


def examples(retriever: Retriever, queries: Queries, rng: np.random.Generator) -> Examples:
    """Those of the queries that retrieval finds a target for, with a sample of their candidates."""
    # A catalogue that is read off the log holds an item with no events only if it sells later.
    blocked = retriever.graph.is_new
    nearest, seed = retriever.nearest(queries, blocked), rng.integers(2**31)

    def of_batch(some: np.ndarray, states: QueryStates) -> Examples:
        near = None if nearest is None else nearest[some]
        pairs = retrieve(states, retriever.depth, blocked, near)
        targets = states.queries.histories.targets
        hit = np.zeros(len(pairs) + 1, bool)
        hit[pairs.find(rows_of(targets), targets.indices)] = True
        hit = hit[1:]
        useful = (np.bincount(pairs.query, hit, len(some)) > 0) & ~states.blank
        # Unlikely candidates are many and teach little, so a few of them stand in for the rest.
        chance = np.where(hit, 1, (_DRAWN * pairs.candidates.data).clip(_LEAST_CHANCE, 1))
        drawn = np.random.default_rng([seed, some[0]]).random(len(pairs)) < chance
        drawn &= useful[pairs.query]
        label = hit / _IDEAL_GAIN.take(np.diff(targets.indptr) - 1, mode="clip")[pairs.query]
        pairs = Pairs(kept(pairs.candidates, drawn)[useful])
        if not useful.all():
            states = replace(states, queries=states.queries.take(np.flatnonzero(useful)))
        return Examples(
            retriever.batch(states, pairs),
            torch.from_numpy(label[drawn]).float(),
            torch.from_numpy(-np.log(chance[drawn])).float(),
            np.diff(pairs.candidates.indptr),
            states.queries.histories.user,
        )

    return Examples.joined(retriever.each_batch(queries, of_batch))
