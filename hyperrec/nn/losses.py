"""Losses over chosen rows of two sets of vectors. Each is a mean."""

import torch
from torch import Tensor
from torch.nn import functional as F

from hyperrec.hypergraph.sparse import Pattern


def bpr(queries: Tensor, keys: Tensor, query: Tensor, positive: Tensor, negative: Tensor) -> Tensor:
    """−log σ(query · positive − query · negative), finite at any gap.

    Args:
        queries, keys: [n, d] and [m, d].
        query, positive: [batch] rows of each.
        negative: [batch, count] rows of `keys`. An entry below 0 is skipped.
    """
    candidates = torch.cat([positive[:, None], negative.clamp(min=0)], dim=1)
    pairs = Pattern(
        query.repeat_interleave(candidates.shape[1]),
        candidates.flatten(),
        (len(queries), len(keys)),
    )
    scores = pairs.dots(queries, keys).view(candidates.shape)
    drawn = negative >= 0
    return (F.softplus(scores[:, 1:] - scores[:, :1]) * drawn).sum() / drawn.sum().clamp(min=1)


def alignment(queries: Tensor, keys: Tensor, query: Tensor, key: Tensor) -> Tensor:
    """‖query − key‖²."""
    # Unlike `x[rows]`, `embedding` has a backward pass that is the same on every CPU run.
    return (F.embedding(query, queries) - F.embedding(key, keys)).square().sum(-1).mean()
