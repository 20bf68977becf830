"""A learned vector for each node."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F


class IdTable(nn.Module):
    """An embedding table, which can also give all of its rows without a copy.

    Args:
        num_nodes: the number of rows.
        dim: their width.
        std: of the normal distribution that they start from.
        sparse: whether a lookup gives sparse gradients.
    """

    def __init__(self, num_nodes: int, dim: int, std: float = 0.1, sparse: bool = False) -> None:
        super().__init__()
        self.num_nodes, self.dim, self.sparse = num_nodes, dim, sparse
        self.weight = nn.Parameter(torch.randn(num_nodes, dim).mul_(std))

    def forward(self, nodes: Tensor | None = None) -> Tensor:
        """The rows of some nodes, as [len(nodes), dim], or of all."""
        return self.weight if nodes is None else F.embedding(nodes, self.weight, sparse=self.sparse)
