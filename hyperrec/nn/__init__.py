"""Layers and losses. They take plain tensors and hypergraphs, and need no data set."""

from hyperrec.nn.attention import attend
from hyperrec.nn.losses import alignment, bpr
from hyperrec.nn.ta_layer import Fusion, TALayer

__all__ = ["Fusion", "TALayer", "alignment", "attend", "bpr"]
