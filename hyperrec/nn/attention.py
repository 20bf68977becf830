"""The one attention primitive: each node's query over its task vectors."""

import torch
from torch import Tensor


def attend(
    query: Tensor, vectors: Tensor, mask: Tensor, bias: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    """Σ_t α_t · e_t with α = softmax over t of (query · e_t / √d + bias_t).

    This is the attention of the TA layer (https://arxiv.org/abs/2310.13286).

    Args:
        query: [nodes, d].
        vectors: [tasks, nodes, d].
        mask: [tasks, nodes], false where a node is in no hyperedge of a task.
        bias: [tasks].

    Returns:
        The mixture [nodes, d] and α [tasks, nodes]. Both are 0 for a node with no task.
    """
    logits = (vectors * query).sum(-1) / query.shape[-1] ** 0.5
    if bias is not None:
        logits = logits + bias[:, None]
    # The lowest finite number, and not -inf, so that a node with no task gives no NaN.
    alpha = logits.masked_fill(~mask, torch.finfo(logits.dtype).min).softmax(0) * mask
    return (alpha[..., None].to(vectors.dtype) * vectors).sum(0), alpha
