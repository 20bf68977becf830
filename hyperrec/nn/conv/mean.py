"""The plainest convolution."""

from torch import Tensor, nn

from hyperrec.hypergraph import Hypergraph


class MeanConv(nn.Module):
    """A mean to the hyperedges and a mean back (https://arxiv.org/abs/1901.08150):

        X' = D⁻¹ H B⁻¹ Hᵀ X Θ + b

    H is the weighted incidence matrix, [nodes, hyperedges]. D holds the nodes' degrees and B the
    hyperedges'. This is the row-normalised form, which PyG's `HypergraphConv` also computes.

    Args:
        in_dim: the width of X.
        out_dim: the width of X'.
    """

    def __init__(self, in_dim: int, out_dim: int) -> None:
        super().__init__()
        self.linear = nn.Linear(in_dim, out_dim)

    def forward(self, x: Tensor, graph: Hypergraph) -> Tensor:
        """From the features `x` of the graph's nodes, [nodes, in_dim], to [nodes, out_dim]."""
        return graph.to_nodes(graph.to_edges(x @ self.linear.weight.T)) + self.linear.bias
