"""Layers and losses. They take plain tensors and hypergraphs, and need no data set."""

from hyperrec.nn.attention import attend
from hyperrec.nn.losses import alignment, bpr, bpr_against_users, sampled_softmax
from hyperrec.nn.ta_layer import Fusion, Messages, TALayer
from hyperrec.nn.task_reader import TaskReader
from hyperrec.nn.transformer import Transformer

__all__ = [
    "Fusion",
    "Messages",
    "TALayer",
    "TaskReader",
    "Transformer",
    "alignment",
    "attend",
    "bpr",
    "bpr_against_users",
    "sampled_softmax",
]
