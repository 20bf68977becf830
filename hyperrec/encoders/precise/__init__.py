"""PRECISE (https://arxiv.org/abs/2412.06308): attention experts over an item's tokens, and a
Transformer that is trained on all scenarios and then fine-tuned for each."""

from hyperrec.encoders.precise.bidirectional import BidirectionalTransformer
from hyperrec.encoders.precise.experts import AttentionExperts
from hyperrec.encoders.precise.targeted import UniversalTransformer
from hyperrec.encoders.precise.text import ExpertText

__all__ = ["AttentionExperts", "BidirectionalTransformer", "ExpertText", "UniversalTransformer"]
