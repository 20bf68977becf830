"""MPT (https://arxiv.org/abs/2601.08275): a Transformer that learns to read sequences from random
Markov chains, and is then frozen."""

from hyperrec.encoders.mpt.encoder import MarkovTransformer, PretrainedTransformer

__all__ = ["MarkovTransformer", "PretrainedTransformer"]
