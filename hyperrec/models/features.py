"""The commonest node encoder: fixed features, such as sentence embeddings, through an MLP."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from hyperrec.models.encoder import NodeEncoder

LENGTH = 5
"""Of each row, so that the features outweigh a fresh ID vector."""
type ByFold = Callable[[int | None], Tensor]
"""From a fold, or `None`, to all nodes' features without that fold's rows."""


def centre_of(features: Tensor) -> Tensor:
    """[width]: the mean of the rows of [nodes, width] that are not zeros."""
    return features.sum(0) / features.any(1).sum().clamp(min=1)


def centred(features: Tensor, centre: Tensor | None = None) -> Tensor:
    """Unit rows, less a `centre`, which is by default their own. Zeros stay zeros."""
    centre = centre_of(features) if centre is None else centre
    return F.normalize((features - centre) * features.any(1, keepdim=True))


def whitening(x: Tensor) -> Tensor:
    """The symmetric matrix that evens out the variance of centred rows, at a typical length of 1.

    What tells two similar texts apart lies in directions of little variance, and is learned late.
    """
    variances, axes = torch.linalg.eigh(x.T @ x / len(x))
    gains = 1 / (variances + 0.05 * variances.mean()).clamp(min=1e-8)
    return axes * (gains / (gains @ variances).clamp(min=1)).sqrt() @ axes.T


class FeatureEncoder(NodeEncoder):
    """x = W₂ · GELU(W₁ · f), for a node's fixed features f. Its inputs are a `ByFold`.

    There is no bias, so a node whose features are zeros gets the zero vector.

    Args:
        dim: the width of x.
        width: that of f.
        adaptor: for features that must tell nodes apart with no ID vector to help. They are
            whitened, and the hidden layer is four times as wide.
    """

    centre: Tensor
    white: Tensor | None

    def __init__(self, dim: int, width: int, adaptor: bool = False) -> None:
        super().__init__()
        hidden = 4 * dim if adaptor else dim
        self.network = nn.Sequential(
            nn.Linear(width, hidden, bias=False),
            nn.LeakyReLU() if adaptor else nn.GELU(),
            nn.Linear(hidden, dim, bias=False),
        )
        self.register_buffer("centre", torch.zeros(width))
        self.register_buffer("white", torch.eye(width) if adaptor else None)

    def fit(self, features: Tensor) -> None:
        """Take the centre, and any whitening, from the training nodes' [nodes, width]."""
        self.centre.copy_(centre_of(features))
        if self.white is not None:
            self.white.copy_(whitening(centred(features)))

    def standard(self, features: Tensor) -> Tensor:
        """Some [nodes, width] as the network reads them: centred, and of one length."""
        x = centred(features.to(self.centre), self.centre)
        return LENGTH * (x if self.white is None else F.normalize(x @ self.white))

    def fixed(self, features: Tensor) -> ByFold:
        """The inputs for features that are the same in every fold."""
        x = self.standard(features)
        return lambda fold: x

    def forward(self, inputs: Any, nodes: Tensor, fold: int | None) -> Tensor:
        """The x of some nodes, as [len(nodes), dim]."""
        return self.network(inputs(fold).index_select(0, nodes))

    def summary(self, inputs: Any) -> Tensor:
        """The features themselves."""
        return inputs(None)
