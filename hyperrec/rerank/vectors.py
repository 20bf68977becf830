"""What a model's vectors tell the reranker: candidates, and a log-probability for each pair."""

import numpy as np
import torch
from torch import Tensor

from hyperrec.hypergraph.sparse import Pattern
from hyperrec.ranking.top_k import NO_ITEM, Ranker
from hyperrec.rerank.links import Pairs
from hyperrec.rerank.queries import Queries

_REFERENCE_ITEMS = 2048


class ItemVectors:
    """The items' vectors.

    Args:
        vectors: [items, d].
        ranker: over those vectors.
        untrained: marks the items that had no events when the vectors were trained. Those past
            its end had none either.
    """

    def __init__(self, vectors: np.ndarray, ranker: Ranker, untrained: np.ndarray) -> None:
        self.vectors, self.ranker = torch.from_numpy(vectors), ranker
        self.untrained = np.pad(untrained, (0, len(vectors) - len(untrained)), constant_values=True)
        # By number among the trained ones, so that the sample stays as the catalogue grows.
        trained = np.flatnonzero(~self.untrained)
        sample = np.random.default_rng(0).permutation(trained)[:_REFERENCE_ITEMS]
        self._sample = torch.from_numpy(vectors[sample])
        self._log_share = float(np.log(len(self._sample) / len(trained)))

    def nearest(self, queries: Queries, k: int, blocked: np.ndarray | None) -> np.ndarray | None:
        """[queries, k] items, with `NO_ITEM` for a query that has no vector."""
        if queries.vectors is None:
            return None
        found = self.ranker(queries.vectors, k, queries.hidden, blocked)[0]
        return np.where(queries.vectors.any(1, keepdims=True), found, NO_ITEM)

    def logits(self, queries: np.ndarray, pairs: Pairs) -> Tensor:
        """[pairs]: each candidate's log-probability for its query.

        The softmax's sum is estimated on a fixed sample, so that no call reads every item.
        """
        users, query = torch.from_numpy(queries), torch.from_numpy(pairs.query)
        pattern = Pattern(query, torch.from_numpy(pairs.item).long(), pairs.candidates.shape)
        total = (users @ self._sample.T).logsumexp(1) - self._log_share
        return pattern.dots(users, self.vectors) - total[query]
