"""A convolution in which each hyperedge decides how much of itself to pass on."""

from torch import nn

import hyperrec as hr


@hr.convolution
class Gated(nn.Module):
    def __init__(self, in_dim, out_dim):
        super().__init__()
        self.value, self.gate = nn.Linear(in_dim, out_dim), nn.Linear(in_dim, 1)

    def forward(self, x, graph):
        edges = graph.to_edges(x)
        return graph.to_nodes(self.value(edges) * self.gate(edges).sigmoid())
