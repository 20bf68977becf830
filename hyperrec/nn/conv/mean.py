"""The plainest convolution."""

from torch import Tensor, nn

from hyperrec.hypergraph import Hypergraph


class MeanConv(nn.Module):
    """X' = D⁻¹ H B⁻¹ Hᵀ X Θ + b: a mean to the hyperedges, and a mean back."""

    def __init__(self, in_dim: int, out_dim: int) -> None:
        super().__init__()
        self.linear = nn.Linear(in_dim, out_dim)

    def forward(self, x: Tensor, graph: Hypergraph) -> Tensor:
        """[nodes, in_dim] → [nodes, out_dim]."""
        return graph.to_nodes(graph.to_edges(x @ self.linear.weight.T)) + self.linear.bias
