"""Frozen features, such as sentence embeddings, through a small trained network."""

from torch import Tensor, nn
from torch.nn import functional as F

from hyperrec.encoders.base import Encoder

_LENGTH = 5
"""Of each row, so that the features outweigh a fresh ID vector."""


class FrozenFeatures(Encoder):
    """A node whose row of `features` is all zeros has none, and gets the zero vector."""

    def __init__(self, features: Tensor, dim: int) -> None:
        super().__init__(len(features), dim)
        width, known = features.shape[1], features.any(1, keepdim=True)
        # Sentence embeddings share one large component, which tells no two nodes apart.
        centred = (features - features.sum(0) / known.sum().clamp(min=1)) * known
        self.features: Tensor
        self.register_buffer("features", F.normalize(centred) * _LENGTH, persistent=False)
        self.network = nn.Sequential(
            nn.Linear(width, dim, bias=False), nn.GELU(), nn.Linear(dim, dim, bias=False)
        )

    def forward(self, nodes: Tensor | None = None, fold: int | None = None) -> Tensor:
        return self.network(
            self.features if nodes is None else self.features.index_select(0, nodes)
        )
