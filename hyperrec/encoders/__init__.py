"""Encoders of nodes and of histories. Each is a plug-in, and is marked as a user's would be.

A new module here that marks one is found by its name, with no entry in any list.
"""

from hyperrec.data.events import Events
from hyperrec.encoders.features import Adaptor, FrozenFeatures
from hyperrec.encoders.history import CausalTransformer, Gru, Pooling
from hyperrec.encoders.mpt import PretrainedTransformer
from hyperrec.encoders.precise import AttentionExperts, BidirectionalTransformer
from hyperrec.encoders.sentences import embed_sentences
from hyperrec.encoders.spectral import spectral_features
from hyperrec.encoders.tokens import TokenStates
from hyperrec.models.encoder import HistoryEncoder, Loaded, NewNodes, NodeEncoder, Setup
from hyperrec.models.features import FeatureEncoder
from hyperrec.settings import Settings

__all__ = [
    "Adaptor",
    "AttentionExperts",
    "BidirectionalTransformer",
    "CausalTransformer",
    "Events",
    "FeatureEncoder",
    "FrozenFeatures",
    "Gru",
    "HistoryEncoder",
    "Loaded",
    "NewNodes",
    "NodeEncoder",
    "Pooling",
    "PretrainedTransformer",
    "Settings",
    "Setup",
    "TokenStates",
    "embed_sentences",
    "spectral_features",
]
