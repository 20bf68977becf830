"""Encoders give nodes their features."""

from hyperrec.encoders.base import Encoder
from hyperrec.encoders.features import FrozenFeatures
from hyperrec.encoders.history import CausalTransformer, Events, Gru, HistoryEncoder, Pooling
from hyperrec.encoders.id_table import IdTable
from hyperrec.encoders.sentences import embed_sentences
from hyperrec.encoders.spectral import spectral_features

__all__ = [
    "CausalTransformer",
    "Encoder",
    "Events",
    "FrozenFeatures",
    "Gru",
    "HistoryEncoder",
    "IdTable",
    "Pooling",
    "embed_sentences",
    "spectral_features",
]
