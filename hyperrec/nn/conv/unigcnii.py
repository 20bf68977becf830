"""From "UniGNN: a Unified Framework for Graph and Hypergraph Neural Networks", IJCAI 2021."""

from torch import Tensor, nn

from hyperrec.errors import HyperrecError
from hyperrec.hypergraph import Hypergraph


class UniGCNIIConv(nn.Module):
    """UniGCNII (https://arxiv.org/abs/2105.00956), whose residual connections let it go deep.

    With h_ε the mean of a hyperedge's members, and d_ε the mean of their degrees:

        m_v  = Σ over its hyperedges ε of h_ε / √(d_v · d_ε)
        x'_v = ((1 − β) I + β W) ((1 − α) m_v + α x⁰_v)

    Args:
        in_dim, out_dim: the widths of x and x', which must be equal.
        alpha: α, the share of the first layer's input x⁰.
        beta: β, the share of the learned map W. The paper has β = log(0.5 / l + 1) in layer l.
    """

    def __init__(self, in_dim: int, out_dim: int, alpha: float = 0.1, beta: float = 0.4) -> None:
        super().__init__()
        if in_dim != out_dim:
            raise HyperrecError(f"UniGCNII keeps its width, so it cannot map {in_dim} to {out_dim}")
        self.alpha, self.beta, self.linear = alpha, beta, nn.Linear(in_dim, out_dim, bias=False)

    def forward(self, x: Tensor, graph: Hypergraph, first: Tensor | None = None) -> Tensor:
        """Apply one layer.

        Args:
            x: the nodes' features, [nodes, d].
            graph: a hypergraph over those nodes.
            first: x⁰, the input of the first layer, [nodes, d]; `x` by default.

        Returns:
            x', as [nodes, d].
        """
        degree = graph.node_weight[:, None]
        edges = graph.to_edges(x) * graph.to_edges(degree).clamp(min=1e-12).rsqrt()
        heard = degree.sqrt() * graph.to_nodes(edges)
        mixed = (1 - self.alpha) * heard + self.alpha * (x if first is None else first)
        return (1 - self.beta) * mixed + self.beta * self.linear(mixed)
