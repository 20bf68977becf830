"""The last layer of the default, which `distillation` trains after all the others."""

import numpy as np
import torch
from scipy import sparse
from torch import Tensor, nn
from torch.nn import functional as F

from hyperrec.data.events import NOTHING, Events
from hyperrec.data.ranges import ranges
from hyperrec.hypergraph.sparse import as_matrix
from hyperrec.nn import IdTable

_DECAY, _RECENT = 0.6, 8
"""With order, an event counts this much less for each later one, and only so many count."""


class Correction(nn.Module):
    """Adds what an item's exact links say, which the network smooths over:

        user' = s · user + b + Σ_i w_i · B[i]          over the items i of the history
        item' = (item + D[item]) / its length

    It starts as the identity, and stays so for an item that training never saw.

    Args:
        items: the rows of B and of D.
        dim: the width of the vectors.
        ordered: whether later events weigh more.
        sparse: whether the tables get sparse gradients.
    """

    scale: Tensor

    def __init__(self, items: int, dim: int, ordered: bool, sparse: bool) -> None:
        super().__init__()
        self.ordered, self.offset = ordered, nn.Parameter(torch.zeros(dim))
        self.of_history, self.of_item = (IdTable(items, dim, 0, sparse) for _ in range(2))
        self.register_buffer("scale", torch.ones(1))

    @torch.no_grad()
    def reset(self, scale: float = 1) -> None:
        """Set s, and all else to 0. No ranking then differs from the network's."""
        self.scale.fill_(scale)
        for parameter in self.parameters():
            parameter.zero_()

    def weights(self, events: Events, after: np.ndarray) -> sparse.csr_array:
        """[len(after), items]: the w of the history up to each event. A row sums to 1 or less."""
        first = np.append(np.repeat(events.last + 1 - events.lengths, events.lengths), 0)[after]
        counts = np.where(after == NOTHING, 0, after + 1 - first)
        counts = counts.clip(max=_RECENT) if self.ordered else counts
        query, age = np.repeat(np.arange(len(after)), counts), ranges(0 * counts, counts)
        rows = after[query] - age
        w = events.weight[rows] * (_DECAY**age if self.ordered else 1)
        w = (w / np.bincount(query, w)[query]).astype(np.float32)
        item, known = events.item[rows], events.item[rows] < self.of_history.num_nodes
        shape = len(after), self.of_history.num_nodes
        return sparse.csr_array((w[known], (query[known], item[known])), shape)

    def users(self, users: Tensor, weights: sparse.csr_array) -> Tensor:
        """From the network's [queries, d], and the queries' `weights`, to the final vectors."""
        bags, items = as_matrix(weights, users.device).compact()
        return self.scale * users + self.offset + bags @ self.of_history(items)

    def items(self, scored: Tensor, items: Tensor) -> Tensor:
        """From the network's [len(items), d] of some items to the final vectors."""
        last = self.of_item.num_nodes - 1
        return F.normalize(scored + self.of_item(items.clamp(max=last)) * (items <= last)[:, None])
