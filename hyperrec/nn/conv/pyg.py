"""PyG's hypergraph layers, called like ours."""

import torch
from torch import Tensor, nn

from hyperrec.hypergraph import Hypergraph


class FromPyG(nn.Module):
    """Around a `HypergraphConv` or a subclass. It sees no roles and no weights of memberships."""

    def __init__(self, conv: nn.Module) -> None:
        super().__init__()
        self.conv = conv

    def forward(self, x: Tensor, graph: Hypergraph) -> Tensor:
        features = graph.to_edges(x) if getattr(self.conv, "use_attention", False) else None
        index = torch.stack([graph.node, graph.hyperedge])
        return self.conv(x, index, hyperedge_attr=features, num_edges=graph.num_hyperedges)
