"""SAID (https://doi.org/10.1145/3589335.3648307): item vectors from which a frozen language model
can write the items' attributes."""

from hyperrec.encoders.said.encoder import SemanticVectors

__all__ = ["SemanticVectors"]
