"""Losses over rows of vectors. Each is a mean, and 0 for no rows."""

from torch import Tensor
from torch.nn import functional as F


def bpr(query: Tensor, positive: Tensor, negative: Tensor) -> Tensor:
    """−log σ(query · positive − query · negative), finite at any gap."""
    return F.softplus((query * (negative - positive)).sum(-1)).sum() / max(len(query), 1)


def alignment(a: Tensor, b: Tensor) -> Tensor:
    """‖a − b‖²."""
    return (a - b).square().sum() / max(len(a), 1)
