"""A learned vector for each node."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from hyperrec.encoders.base import Encoder


class IdTable(Encoder):
    """Rows start from a normal distribution. With `sparse`, a subset gives sparse gradients."""

    def __init__(self, num_nodes: int, dim: int, std: float = 0.1, sparse: bool = False) -> None:
        super().__init__(num_nodes, dim)
        self.weight = nn.Parameter(torch.randn(num_nodes, dim).mul_(std))
        self.sparse = sparse

    def forward(self, nodes: Tensor | None = None, fold: int | None = None) -> Tensor:
        return self.weight if nodes is None else F.embedding(nodes, self.weight, sparse=self.sparse)
