"""The encoder interface."""

from abc import ABC, abstractmethod

from torch import Tensor, nn


class Encoder(nn.Module, ABC):
    """Anything that gives the nodes of one type a vector each."""

    def __init__(self, num_nodes: int, dim: int) -> None:
        super().__init__()
        self.num_nodes, self.dim = num_nodes, dim

    @abstractmethod
    def forward(self, nodes: Tensor | None = None, fold: int | None = None) -> Tensor:
        """Features [len(nodes), dim], or [num_nodes, dim] for all.

        An encoder that reads interactions or reviews must leave out the rows of `fold`.
        """
