"""The pretraining objective of every task: does this node belong to this hyperedge?"""

import numpy as np
import torch
from torch import Tensor

from hyperrec.data.histories import indicator
from hyperrec.hypergraph import Hypergraph
from hyperrec.nn import bpr
from hyperrec.tasks.memberships import SOURCE
from hyperrec.training import NegativeSampler


class HyperedgePrediction:
    """−log σ( e(v) · e(ε) − e(v) · e(ε') ), where v is in ε and not in ε'."""

    def __init__(self, graph: Hypergraph) -> None:
        node, hyperedge = graph.node.cpu().numpy(), graph.hyperedge.cpu().numpy()
        receives = (graph.role != SOURCE).cpu().numpy()
        self._node, self._hyperedge = node[receives], hyperedge[receives]
        shape = graph.num_nodes, graph.num_hyperedges
        self._members = indicator(self._node, self._hyperedge, shape)
        self._negatives = NegativeSampler(node, hyperedge, graph.num_nodes)

    def loss(
        self,
        nodes: Tensor,
        edges: Tensor,
        most: int,
        rng: np.random.Generator,
        among: Tensor | None = None,
    ) -> Tensor:
        """The mean over the memberships, or over a sample of `most` of them.

        `nodes` has a row for every node, or for each node that `among` names.
        """
        row = node = self._node
        hyperedge = self._hyperedge
        if among is not None:
            named = among.cpu().numpy()
            row, hyperedge = self._members[named].nonzero()
            node = named[row]
        if len(node) > most:
            chosen = np.sort(rng.integers(len(node), size=most))
            row, node, hyperedge = row[chosen], node[chosen], hyperedge[chosen]
        triples = row, hyperedge, self._negatives.draw(node, 1, rng)
        return bpr(nodes, edges, *(torch.as_tensor(x, device=nodes.device).long() for x in triples))
