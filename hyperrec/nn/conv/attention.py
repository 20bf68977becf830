"""A convolution that learns the weights of both means."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from hyperrec.errors import HyperrecError
from hyperrec.hypergraph import Hypergraph
from hyperrec.tasks.memberships import SOURCE, TARGET


class AttentionConv(nn.Module):
    """Attention of each hyperedge over its members, and then of each node over its hyperedges.

    In each head, with z = X Θ and w a membership's own weight:

        h_ε  = mean of its members' z_v,    weighted by w · exp(a · z_v)
        x'_v = mean of its hyperedges' h_ε, weighted by w · exp(LeakyReLU(b · z_v + c · h_ε))

    The second score is that of hypergraph attention (https://arxiv.org/abs/1901.08150). The heads
    are concatenated, and a bias is added. Since a, b and c start at 0, it starts as a `MeanConv`.

    Args:
        in_dim: the width of X.
        out_dim: the width of x', over all heads.
        heads: the number of attention heads, which must divide `out_dim`.
    """

    def __init__(self, in_dim: int, out_dim: int, heads: int = 1) -> None:
        super().__init__()
        if out_dim % heads:
            raise HyperrecError(f"the width {out_dim} is no multiple of {heads} heads")
        self.linear = nn.Linear(in_dim, out_dim)
        self.vectors = nn.Parameter(torch.zeros(heads, 3, out_dim // heads))

    def forward(self, x: Tensor, graph: Hypergraph) -> Tensor:
        """From the features `x` of the graph's nodes, [nodes, in_dim], to [nodes, out_dim]."""
        node, edge, heads = graph.node, graph.hyperedge, []
        projected = (x @ self.linear.weight.T).chunk(len(self.vectors), dim=1)
        for z, (a, b, c) in zip(projected, self.vectors, strict=True):
            logits = (z @ a).index_select(0, node)
            sent = _weights(
                logits, edge, graph.num_hyperedges, graph.weight * (graph.role != TARGET)
            )
            edges = graph.to_edges(z, sent)
            logits = F.leaky_relu(
                (z @ b).index_select(0, node) + (edges @ c).index_select(0, edge), 0.2
            )
            heard = _weights(logits, node, graph.num_nodes, graph.weight * (graph.role != SOURCE))
            heads.append(graph.to_nodes(edges, heard))
        return torch.cat(heads, dim=1) + self.linear.bias


def _weights(logits: Tensor, group: Tensor, groups: int, weight: Tensor) -> Tensor:
    """`weight · exp(logits)` up to a factor for each group, which keeps it finite."""
    logits = logits.masked_fill(weight == 0, torch.finfo(logits.dtype).min)
    highest = logits.new_zeros(groups).scatter_reduce(
        0, group, logits.detach(), "amax", include_self=False
    )
    return weight * (logits - highest[group]).exp()
