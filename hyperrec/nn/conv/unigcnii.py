"""From "UniGNN: a Unified Framework for Graph and Hypergraph Neural Networks", IJCAI 2021."""

from torch import Tensor, nn

from hyperrec.errors import HyperrecError
from hyperrec.hypergraph import Hypergraph


class UniGCNIIConv(nn.Module):
    """With h_ε the mean of a hyperedge's members, and d_ε the mean of their degrees:

        m_v  = Σ over its hyperedges ε of h_ε / √(d_v · d_ε)
        x'_v = ((1 − β) I + β W) ((1 − α) m_v + α x⁰_v)

    The paper has β = log(0.5 / l + 1) in layer l.
    """

    def __init__(self, in_dim: int, out_dim: int, alpha: float = 0.1, beta: float = 0.4) -> None:
        super().__init__()
        if in_dim != out_dim:
            raise HyperrecError(f"UniGCNII keeps its width, so it cannot map {in_dim} to {out_dim}")
        self.alpha, self.beta, self.linear = alpha, beta, nn.Linear(in_dim, out_dim, bias=False)

    def forward(self, x: Tensor, graph: Hypergraph, first: Tensor | None = None) -> Tensor:
        """[nodes, d] → [nodes, d]. `first` is x⁰, the input of the first layer; by default `x`."""
        degree = graph.node_weight[:, None]
        edges = graph.to_edges(x) * graph.to_edges(degree).clamp(min=1e-12).rsqrt()
        heard = degree.sqrt() * graph.to_nodes(edges)
        mixed = (1 - self.alpha) * heard + self.alpha * (x if first is None else first)
        return (1 - self.beta) * mixed + self.beta * self.linear(mixed)
