"""Layers and losses. They take plain tensors and hypergraphs, and need no data set."""

from hyperrec.nn.attention import attend
from hyperrec.nn.conv import AttentionConv, FromPyG, HGNNConv, MeanConv, UniGCNIIConv
from hyperrec.nn.id_table import IdTable
from hyperrec.nn.losses import alignment, bpr, bpr_against_users, sampled_softmax
from hyperrec.nn.ta_layer import Fusion, Messages, TALayer, recorded_attention
from hyperrec.nn.task_reader import TaskReader
from hyperrec.nn.transformer import Transformer

__all__ = [
    "AttentionConv",
    "FromPyG",
    "Fusion",
    "HGNNConv",
    "IdTable",
    "MeanConv",
    "Messages",
    "TALayer",
    "TaskReader",
    "Transformer",
    "UniGCNIIConv",
    "alignment",
    "attend",
    "bpr",
    "bpr_against_users",
    "recorded_attention",
    "sampled_softmax",
]
