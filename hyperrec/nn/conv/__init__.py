"""Convolutions. Each is built from `(in_dim, out_dim)` and called as `conv(x, graph)`."""

from collections.abc import Callable

from torch import nn

from hyperrec.nn.conv.attention import AttentionConv
from hyperrec.nn.conv.hgnn import HGNNConv
from hyperrec.nn.conv.mean import MeanConv
from hyperrec.nn.conv.pyg import FromPyG
from hyperrec.nn.conv.unigcnii import UniGCNIIConv

__all__ = ["CONVS", "AttentionConv", "Conv", "FromPyG", "HGNNConv", "MeanConv", "UniGCNIIConv"]

Conv = Callable[[int, int], nn.Module]
CONVS: dict[str, Conv] = {
    "mean": MeanConv,
    "hgnn": HGNNConv,
    "unigcnii": UniGCNIIConv,
    "attention": AttentionConv,
}
