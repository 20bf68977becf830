"""The pretraining objective of every task: does this node belong to this hyperedge?"""

import numpy as np
import torch
from torch import Tensor

from hyperrec.hypergraph import Hypergraph
from hyperrec.hypergraph.hypergraph import SOURCE
from hyperrec.nn import bpr
from hyperrec.training import NegativeSampler


class HyperedgePrediction:
    """−log σ( e(v) · e(ε) − e(v) · e(ε') ), where v is in ε and not in ε'."""

    def __init__(self, graph: Hypergraph) -> None:
        node, hyperedge = graph.node.cpu().numpy(), graph.hyperedge.cpu().numpy()
        receives = (graph.role != SOURCE).cpu().numpy()
        self._node, self._hyperedge = node[receives], hyperedge[receives]
        self._negatives = NegativeSampler(node, hyperedge, graph.num_nodes)

    def loss(self, nodes: Tensor, edges: Tensor, most: int, rng: np.random.Generator) -> Tensor:
        """The mean over the memberships, or over a sample of `most` of them."""
        node, hyperedge = self._node, self._hyperedge
        if len(node) > most:
            chosen = np.sort(rng.integers(len(node), size=most))
            node, hyperedge = node[chosen], hyperedge[chosen]
        negative = self._negatives.draw(node, rng)
        v, inside, outside = (
            torch.as_tensor(numbers[negative >= 0], device=nodes.device)
            for numbers in (node, hyperedge, negative)
        )
        return bpr(
            nodes.index_select(0, v), edges.index_select(0, inside), edges.index_select(0, outside)
        )
