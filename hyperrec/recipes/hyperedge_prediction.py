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
        triples = node, hyperedge, self._negatives.draw(node, 1, rng)
        return bpr(nodes, edges, *(torch.as_tensor(part, device=nodes.device) for part in triples))
