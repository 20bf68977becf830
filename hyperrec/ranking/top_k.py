"""The k best items for each query, exactly, without ever holding all the scores."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from hyperrec.data import Histories
from hyperrec.ranking.outputs import Outputs, Vectors

NO_ITEM = -1
_BLOCK = 32
_SCORES_AT_ONCE = 2**21  # small enough to stay in the cache, and for malloc to reuse

Scorer = Callable[[np.ndarray], Tensor]
"""From some queries to their scores, as [items, queries]: block maxima are fastest that way."""


@torch.no_grad()
def top_k(
    outputs: Outputs,
    name: str,
    histories: Histories,
    k: int,
    *,
    mask_seen: bool,
    queries: np.ndarray | None = None,
    device: torch.device | str = "cpu",
    batch_size: int | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """Item numbers and scores, [queries, k], best first; `NO_ITEM` where too few are left.

    Equal scores are ordered by one fixed shuffle of the catalogue, so that a tie favours no item
    for its ID, and the lists are the same for every k and batch size.
    """
    queries = np.arange(len(histories)) if queries is None else queries
    count = histories.num_items
    k, width = min(k, count), -(-count // _BLOCK) * _BLOCK
    shuffled = np.random.default_rng(0).permutation(count)
    column_of = np.argsort(shuffled)
    score = _scorer(outputs, name, histories, shuffled, width, device)

    batch_size = batch_size or max(_SCORES_AT_ONCE // width // 32, 1) * 32
    columns, values = np.empty((len(queries), k), np.int64), np.empty((len(queries), k), np.float32)
    seen = histories.seen[queries]
    seen_row = torch.as_tensor(
        np.repeat(np.arange(len(queries)), np.diff(seen.indptr)), device=device
    )
    seen_column = torch.as_tensor(column_of[seen.indices], device=device)
    for start in range(0, len(queries), batch_size):
        stop = min(start + batch_size, len(queries))
        scores = score(queries[start:stop]).T
        scores[:, count:] = -torch.inf
        if mask_seen:
            span = slice(seen.indptr[start], seen.indptr[stop])
            scores[seen_row[span] - start, seen_column[span]] = -torch.inf
        best = _best_columns(scores, k)
        columns[start:stop], values[start:stop] = (
            best.cpu().numpy(),
            scores.gather(1, best).cpu().numpy(),
        )
    items = np.where(values > -np.inf, shuffled[np.minimum(columns, count - 1)], NO_ITEM)
    return items, values


def _scorer(
    outputs: Outputs,
    name: str,
    histories: Histories,
    order: np.ndarray,
    width: int,
    device: torch.device | str,
) -> Scorer:
    if isinstance(outputs, Vectors):
        users = outputs.users[name]
        items = torch.as_tensor(outputs.nodes["item"][order], device=device)
        items = F.pad(items, (0, 0, 0, width - len(order)))
        return lambda rows: _products(items, torch.as_tensor(users[rows], device=device))

    prior = F.pad(torch.as_tensor(outputs.prior[order], device=device), (0, width - len(order)))
    similarity = outputs.similarity[:, order]
    voters = outputs.voters(histories)

    def score(rows: np.ndarray) -> Tensor:
        votes = (voters[rows] @ similarity).tocoo()
        query, item, vote = (torch.as_tensor(a, device=device) for a in (*votes.coords, votes.data))
        scores = prior[:, None].expand(-1, len(rows)).clone(memory_format=torch.contiguous_format)
        scores[item, query] += vote
        return scores

    return score


def _products(items: Tensor, users: Tensor) -> Tensor:
    """`items @ users.T`."""
    if not items.is_cpu:
        return items @ users.T
    # As a 1×1 convolution it runs in oneDNN, where a matrix product would go to MKL, which is
    # three times slower on AMD processors.
    image = items[None, :, None].permute(0, 3, 1, 2)
    return F.conv2d(image, users[..., None, None])[0, :, :, 0].T


def _best_columns(scores: Tensor, k: int) -> Tensor:
    """The k best columns lie in the k blocks with the highest maxima, so only those are sorted."""
    maxima = scores.T.unflatten(0, (-1, _BLOCK)).amax(1).T.contiguous()
    blocks = _first_best(maxima, min(k, maxima.shape[1])).sort().values
    shortlist = (blocks[..., None] * _BLOCK + torch.arange(_BLOCK, device=blocks.device)).flatten(1)
    return shortlist.gather(1, _first_best(scores.gather(1, shortlist), k))


def _first_best(scores: Tensor, k: int) -> Tensor:
    """Like `topk`, but the earlier of two equal columns wins."""
    values, best = scores.topk(min(k + 1, scores.shape[1]))
    tied = (values[:, 1:] == values[:, :-1]).any(1).nonzero()[:, 0]
    if len(tied):
        # One integer holds the score's place among all floats and, below it, the column's.
        bits = (scores[tied] + 0.0).view(torch.int32).long()
        keys = (torch.where(bits < 0, bits ^ 0x7FFFFFFF, bits) << 32) - torch.arange(
            scores.shape[1], device=scores.device
        )
        best[tied] = keys.topk(best.shape[1]).indices
    return best[:, :k]
