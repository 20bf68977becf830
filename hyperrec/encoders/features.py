"""Fixed features through a small network, as modules that hold them, for a loop of one's own."""

from torch import Tensor, nn

from hyperrec.models.features import FeatureEncoder


class FrozenFeatures(nn.Module):
    """A `FeatureEncoder` together with its features.

    Args:
        features: [nodes, width]. A node whose row is zeros has none, and gets the zero vector.
        dim: the width of the result.

    Example:
        >>> encoder = hr.encoders.FrozenFeatures(torch.randn(5, 384), dim=16)
        >>> encoder(torch.tensor([0, 3])).shape
        torch.Size([2, 16])
    """

    features: Tensor
    adaptor = False

    def __init__(self, features: Tensor, dim: int) -> None:
        super().__init__()
        self.encoder = FeatureEncoder(dim, features.shape[1], self.adaptor).to(features.device)
        self.encoder.fit(features)
        self.register_buffer("features", self.encoder.standard(features), persistent=False)

    def forward(self, nodes: Tensor | None = None) -> Tensor:
        """The vectors of some nodes, as [len(nodes), dim], or of all."""
        return self.encoder.network(self.features if nodes is None else self.features[nodes])


class Adaptor(FrozenFeatures):
    """As `FrozenFeatures`, but whitened and wider, for nodes that have no ID vectors."""

    adaptor = True
