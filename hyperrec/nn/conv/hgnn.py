"""From "Hypergraph Neural Networks", Feng et al., AAAI 2019."""

from torch import Tensor, nn

from hyperrec.hypergraph import Hypergraph


class HGNNConv(nn.Module):
    """The convolution of HGNN (https://arxiv.org/abs/1809.09401), with symmetric normalisation:

        X' = D^-½ H B⁻¹ Hᵀ D^-½ X Θ + b

    H is the weighted incidence matrix, [nodes, hyperedges]. D holds the nodes' degrees and B the
    hyperedges'.

    Args:
        in_dim: the width of X.
        out_dim: the width of X'.
    """

    def __init__(self, in_dim: int, out_dim: int) -> None:
        super().__init__()
        self.linear = nn.Linear(in_dim, out_dim)

    def forward(self, x: Tensor, graph: Hypergraph) -> Tensor:
        """From the features `x` of the graph's nodes, [nodes, in_dim], to [nodes, out_dim]."""
        root = graph.node_weight[:, None].clamp(min=1e-12).sqrt()
        edges = graph.to_edges(x @ self.linear.weight.T / root)
        return root * graph.to_nodes(edges) + self.linear.bias
