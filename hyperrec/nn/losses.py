"""Losses over chosen rows of two sets of vectors. Each is a mean."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from hyperrec.hypergraph.sparse import Pattern


def bpr(queries: Tensor, keys: Tensor, query: Tensor, positive: Tensor, negative: Tensor) -> Tensor:
    """The loss of Bayesian personalised ranking (https://arxiv.org/abs/1205.2618):

        L = mean of −log σ(query · positive − query · negative)

    Args:
        queries: the vectors of those who ask, such as users, [n, d].
        keys: the vectors of what is ranked, such as items, [m, d].
        query: each example's row of `queries`, [batch].
        positive: each example's row of `keys`, [batch].
        negative: its negatives' rows of `keys`, [batch, count]. An entry below 0 is skipped.

    Returns:
        L, a scalar: the mean over the negatives that are not skipped. It is finite at any gap.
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


def bpr_against_users(
    queries: Tensor, query: Tensor, positives: Tensor, is_negative: Tensor
) -> Tensor:
    """PRECISE's targeted loss (https://arxiv.org/abs/2412.06308): BPR with users as negatives.

        L = mean of −log σ(own query · positive − another query · positive)

    Args:
        queries: the users' vectors, [n, d].
        query: each example's row of `queries`, [batch].
        positives: the vector of each example's item, [batch, d].
        is_negative: [batch, n], true where a query is a negative for that positive.

    Returns:
        L, a scalar: the mean over the true entries of `is_negative`, or 0 if there are none.
    """
    scores = (positives @ queries.T).float()
    losses = F.softplus(scores - scores.gather(1, query[:, None]))
    return (losses * is_negative).sum() / is_negative.sum().clamp(min=1)


def alignment(queries: Tensor, keys: Tensor, query: Tensor, key: Tensor) -> Tensor:
    """The alignment loss, as in DirectAU (https://arxiv.org/abs/2206.12811):

        L = mean of ‖query − key‖²

    The vectors are taken as they are, where DirectAU first scales them to length 1.

    Args:
        queries: the vectors of one side, such as users, [n, d].
        keys: the vectors of the other, such as items, [m, d].
        query: each positive pair's row of `queries`, [batch].
        key: each positive pair's row of `keys`, [batch].

    Returns:
        L, a scalar.
    """
    # Unlike `x[rows]`, `embedding` has a backward pass that is the same on every CPU run.
    return (F.embedding(query, queries) - F.embedding(key, keys)).square().sum(-1).mean()


def sampled_softmax(
    queries: Tensor, query: Tensor, positives: Tensor, negatives: Tensor, offsets: Tensor
) -> Tensor:
    """Sampled softmax (https://arxiv.org/abs/1412.2007), with negatives that all queries share:

        s = query · positive
        L = mean of −log( exp(s) / (exp(s) + Σ_j exp(query · negative_j + offset_j)) )

    Args:
        queries: the queries' vectors, [n, d], already divided by any temperature.
        query: each example's row of `queries`, [batch].
        positives: the vector of each example's positive, [batch, d].
        negatives: the vectors of the sampled negatives, [m, d].
        offsets: [n, m], added to the negatives' logits: the correction for sampling, or a large
            negative number for a pair that is no negative.

    Returns:
        L, a scalar.
    """
    others = _LogSumExp.apply(torch.addmm(offsets, queries, negatives.T))
    own = (queries.index_select(0, query).float() * positives.float()).sum(1)
    return F.softplus(others.index_select(0, query) - own).mean()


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
