"""Losses over chosen rows of two sets of vectors. Each is a mean."""

from typing import Any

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


def bpr_against_users(queries: Tensor, query: Tensor, positives: Tensor, rivals: Tensor) -> Tensor:
    """−log σ(own query · positive − another query · positive): PRECISE's targeted loss.

    Args:
        query, positives: [batch] rows of `queries`, and [batch, d].
        rivals: [batch, len(queries)], true where a query may stand against that positive.
    """
    scores = (positives @ queries.T).float()
    losses = F.softplus(scores - scores.gather(1, query[:, None]))
    return (losses * rivals).sum() / rivals.sum().clamp(min=1)


def alignment(queries: Tensor, keys: Tensor, query: Tensor, key: Tensor) -> Tensor:
    """‖query − key‖²."""
    # Unlike `x[rows]`, `embedding` has a backward pass that is the same on every CPU run.
    return (F.embedding(query, queries) - F.embedding(key, keys)).square().sum(-1).mean()


def sampled_softmax(
    queries: Tensor, query: Tensor, positives: Tensor, negatives: Tensor, offsets: Tensor
) -> Tensor:
    """−log of each positive's softmax share against negatives that all queries have in common.

    Args:
        queries, negatives: [n, d] and [m, d].
        query, positives: [batch] rows of `queries`, and [batch, d].
        offsets: [n, m], added to the negatives' logits: the correction for sampling, or a large
            negative number for a pair that is no negative.
    """
    rivals = _LogSumExp.apply(torch.addmm(offsets, queries, negatives.T))
    own = (queries.index_select(0, query).float() * positives.float()).sum(1)
    return F.softplus(rivals.index_select(0, query) - own).mean()


class _LogSumExp(torch.autograd.Function):
    """By way of the softmax kernel, which is also the gradient. `logsumexp` is thrice as slow."""

    @staticmethod
    def forward(ctx: Any, logits: Tensor) -> Tensor:
        shares = logits.softmax(1)
        ctx.save_for_backward(shares)
        return logits.amax(1).float() - shares.amax(1).float().log()

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Tensor:
        (shares,) = ctx.saved_tensors
        return shares * grad[:, None].to(shares.dtype)
