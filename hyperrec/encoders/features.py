"""Frozen features, such as sentence embeddings, through a small trained network."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from hyperrec.encoders.base import Encoder

LENGTH = 5
"""Of each row, so that the features outweigh a fresh ID vector."""


def centred(features: Tensor, like: Tensor | None = None) -> Tensor:
    """Unit rows, less the large part that they, or those of `like`, share. Zeros stay zeros."""
    like = features if like is None else like
    centre = like.sum(0) / like.any(1).sum().clamp(min=1)
    return F.normalize((features - centre) * features.any(1, keepdim=True))


def whitening(x: Tensor) -> Tensor:
    """The symmetric matrix that evens out the variance of centred rows, at a typical length of 1.

    What tells two similar texts apart lies in directions of little variance, and is learned late.
    """
    variances, axes = torch.linalg.eigh(x.T @ x / len(x))
    gains = 1 / (variances + 0.05 * variances.mean()).clamp(min=1e-8)
    return axes * (gains / (gains @ variances).clamp(min=1)).sqrt() @ axes.T


def small_network(width: int, dim: int) -> nn.Module:
    """It has no bias, so that a node without features gets the zero vector."""
    return nn.Sequential(
        nn.Linear(width, dim, bias=False), nn.GELU(), nn.Linear(dim, dim, bias=False)
    )


class FoldFeatures(Encoder):
    """Features that were computed from events, and so differ by fold."""

    def __init__(
        self, of_fold: Callable[[int | None], Tensor], num_nodes: int, width: int, dim: int
    ) -> None:
        super().__init__(num_nodes, dim)
        self.of_fold, self.network = of_fold, small_network(width, dim)

    def forward(self, nodes: Tensor | None = None, fold: int | None = None) -> Tensor:
        features = self.of_fold(fold)
        return self.network(features if nodes is None else features.index_select(0, nodes))


class FrozenFeatures(Encoder):
    """A node whose row of `features` is all zeros has none, and gets the zero vector.

    `like` is the features that it was trained on, if those are others.
    """

    def __init__(self, features: Tensor, dim: int, like: Tensor | None = None) -> None:
        super().__init__(len(features), dim)
        self.features: Tensor
        self.register_buffer("features", self.prepare(features, like) * LENGTH, persistent=False)
        self.network = self.layers(features.shape[1], dim)

    def prepare(self, features: Tensor, like: Tensor | None) -> Tensor:
        return centred(features, like)

    def layers(self, width: int, dim: int) -> nn.Module:
        return small_network(width, dim)

    def forward(self, nodes: Tensor | None = None, fold: int | None = None) -> Tensor:
        return self.network(
            self.features if nodes is None else self.features.index_select(0, nodes)
        )


class Adaptor(FrozenFeatures):
    """MPT's network, for features that must tell nodes apart with no ID vector to help.

    Its RMSNorm is left out: on rows of one length it is a scale, which the first layer can learn.
    """

    def prepare(self, features: Tensor, like: Tensor | None) -> Tensor:
        x = centred(features, like)
        return F.normalize(x @ whitening(x if like is None else centred(like)))

    def layers(self, width: int, dim: int) -> nn.Module:
        return nn.Sequential(
            nn.Linear(width, 4 * dim, bias=False),
            nn.LeakyReLU(),
            nn.Linear(4 * dim, dim, bias=False),
        )
