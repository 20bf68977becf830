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
_SCORES_AT_ONCE = 2**22  # small enough to stay in the processor's cache

Fill = Callable[[np.ndarray, Tensor], object]
"""Writes the scores of some queries into a [queries, items] tensor."""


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
    fill = _scorer(outputs, name, histories, shuffled, width, device)

    batch_size = batch_size or max(_SCORES_AT_ONCE // width, 32)
    buffer = torch.empty(min(batch_size, len(queries)), width, device=device)
    columns, values = np.empty((len(queries), k), np.int64), np.empty((len(queries), k), np.float32)
    seen = histories.seen[queries]
    seen_row = torch.as_tensor(
        np.repeat(np.arange(len(queries)), np.diff(seen.indptr)), device=device
    )
    seen_column = torch.as_tensor(column_of[seen.indices], device=device)
    for start in range(0, len(queries), batch_size):
        stop = min(start + batch_size, len(queries))
        scores = buffer[: stop - start]
        fill(queries[start:stop], scores)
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
) -> Fill:
    if isinstance(outputs, Vectors):
        users = outputs.users[name]
        items = torch.as_tensor(outputs.nodes["item"][order], device=device)
        items = F.pad(items, (0, 0, 0, width - len(order))).T
        return lambda rows, out: torch.mm(
            torch.as_tensor(users[rows], device=device), items, out=out
        )

    prior = F.pad(torch.as_tensor(outputs.prior[order], device=device), (0, width - len(order)))
    similarity = outputs.similarity[:, order]

    def fill(rows: np.ndarray, out: Tensor) -> None:
        votes = (histories.seen[rows] @ similarity).tocoo()
        row, column, value = (
            torch.as_tensor(a, device=device) for a in (votes.row, votes.col, votes.data)
        )
        out.copy_(prior)[row, column] += value

    return fill


def _best_columns(scores: Tensor, k: int) -> Tensor:
    """The k best columns lie in the k blocks with the highest maxima, so only those are sorted."""
    blocks = scores.view(len(scores), -1, _BLOCK)
    best_blocks = _first_best(blocks.amax(2), min(k, blocks.shape[1])).sort().values
    shortlist = blocks.gather(1, best_blocks[..., None].expand(-1, -1, _BLOCK)).flatten(1)
    best = _first_best(shortlist, k)
    return best_blocks.gather(1, best // _BLOCK) * _BLOCK + best % _BLOCK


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
