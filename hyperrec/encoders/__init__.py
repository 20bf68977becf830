"""Encoders give nodes their features."""

from hyperrec.encoders.base import Encoder
from hyperrec.encoders.experts import AttentionExperts
from hyperrec.encoders.features import Adaptor, FoldFeatures, FrozenFeatures
from hyperrec.encoders.history import (
    BidirectionalTransformer,
    CausalTransformer,
    Events,
    Gru,
    HistoryEncoder,
    Pooling,
    PretrainedTransformer,
)
from hyperrec.encoders.id_table import IdTable
from hyperrec.encoders.sentences import embed_sentences
from hyperrec.encoders.spectral import spectral_features
from hyperrec.encoders.tokens import TokenStates

__all__ = [
    "Adaptor",
    "AttentionExperts",
    "BidirectionalTransformer",
    "CausalTransformer",
    "Encoder",
    "Events",
    "FoldFeatures",
    "FrozenFeatures",
    "Gru",
    "HistoryEncoder",
    "IdTable",
    "Pooling",
    "PretrainedTransformer",
    "TokenStates",
    "embed_sentences",
    "spectral_features",
]
