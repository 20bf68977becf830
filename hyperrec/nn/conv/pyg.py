"""PyG's hypergraph layers, called like ours."""

import torch
from torch import Tensor, nn

from hyperrec.hypergraph import Hypergraph


class FromPyG(nn.Module):
    """Wraps a hypergraph layer of PyG, so that it is called as `conv(x, graph)`.

    The layer sees no roles and no weights of memberships. If it uses attention, a hyperedge's
    feature is the mean of its members'.

    Args:
        conv: a `HypergraphConv` (https://arxiv.org/abs/1901.08150), or an instance of a subclass.
    """

    def __init__(self, conv: nn.Module) -> None:
        super().__init__()
        self.conv = conv

    def forward(self, x: Tensor, graph: Hypergraph) -> Tensor:
        """From the features `x` of the graph's nodes, [nodes, in_dim], to [nodes, out_dim]."""
        features = graph.to_edges(x) if getattr(self.conv, "use_attention", False) else None
        index = torch.stack([graph.node, graph.hyperedge])
        return self.conv(x, index, hyperedge_attr=features, num_edges=graph.num_hyperedges)
