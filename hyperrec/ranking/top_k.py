"""The k best items for each query, exactly, without ever holding all the scores."""

from functools import cached_property

import numpy as np
import torch
from scipy import sparse
from torch import Tensor
from torch.nn import functional as F

from hyperrec.data import Histories
from hyperrec.ranking.outputs import Counts, Outputs, Vectors

NO_ITEM = -1
_BLOCK = 32
_SCORES_AT_ONCE = 2**21  # small enough to stay in the cache, and for malloc to reuse


class Ranker:
    """Over the items' vectors, or a counting recipe's counts. Keep it, and they are laid out once.

    Equal scores are ordered by one fixed shuffle of the catalogue, so that a tie favours no item
    for its ID, and the lists are the same for every k and batch size.
    """

    def __init__(self, items: np.ndarray | Counts, device: torch.device | str = "cpu") -> None:
        rows = items.prior[:, None] if isinstance(items, Counts) else items
        self.count, self.device, self.width = len(rows), device, -(-len(rows) // _BLOCK) * _BLOCK
        self._order = np.random.default_rng(0).permutation(self.count)
        self._column_of = np.argsort(self._order)
        self._rows = F.pad(self._tensor(rows[self._order]), (0, 0, 0, self.width - self.count))
        self._votes = items.similarity[:, self._order] if isinstance(items, Counts) else None

    @torch.no_grad()
    def __call__(
        self,
        queries: np.ndarray | sparse.csr_array,
        k: int,
        seen: sparse.csr_array | None = None,
        blocked: np.ndarray | None = None,
        batch_size: int | None = None,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Item numbers and scores, [queries, k], best first; `NO_ITEM` where too few are left.

        Args:
            queries: their vectors or, for counts, their voters.
            seen: each query's items to leave out.
            blocked: marks the items to leave out for all.
        """
        total, k = queries.shape[0], min(k, self.count)
        batch_size = batch_size or max(_SCORES_AT_ONCE // self.width // 32, 1) * 32
        columns, values = np.empty((total, k), np.int64), np.empty((total, k), np.float32)
        if seen is not None:
            seen_row = self._tensor(np.repeat(np.arange(total), np.diff(seen.indptr)))
            seen_column = self._tensor(self._column_of[seen.indices])
        closed = None if blocked is None else self._tensor(self._column_of[blocked])
        for start in range(0, total, batch_size):
            stop = min(start + batch_size, total)
            scores = self._scores(queries[start:stop]).T
            scores[:, self.count :] = -torch.inf
            if closed is not None:
                scores.T.index_fill_(0, closed, -torch.inf)
            if seen is not None:
                span = slice(seen.indptr[start], seen.indptr[stop])
                scores[seen_row[span] - start, seen_column[span]] = -torch.inf
            best = _best_columns(scores, k)
            columns[start:stop], values[start:stop] = (
                best.cpu().numpy(),
                scores.gather(1, best).cpu().numpy(),
            )
        items = np.where(
            values > -np.inf, self._order[np.minimum(columns, self.count - 1)], NO_ITEM
        )
        return items, values

    def _scores(self, queries: np.ndarray | sparse.csr_array) -> Tensor:
        """As [items, queries]: block maxima are fastest that way."""
        if self._votes is None and queries.shape[0] == 1 and self._rows.is_cpu:
            # One query is bound by memory, which a weighted sum of columns reads thrice as fast.
            columns, query = self._columns, self._tensor(queries[0])
            bags = torch.tensor([0, len(columns) // 2])
            halves = F.embedding_bag(
                torch.arange(len(columns)), columns, bags, mode="sum", per_sample_weights=query
            )
            return halves.sum(0)[:, None]
        if self._votes is None:
            return products(self._rows, self._tensor(queries))
        votes = (queries @ self._votes).tocoo()
        query, item, vote = map(self._tensor, (*votes.coords, votes.data))
        scores = self._rows.expand(-1, queries.shape[0]).clone(
            memory_format=torch.contiguous_format
        )
        scores[item, query] += vote
        return scores

    @cached_property
    def _columns(self) -> Tensor:
        return self._rows.T.contiguous()

    def _tensor(self, values: np.ndarray) -> Tensor:
        return torch.as_tensor(values, device=self.device)


def top_k(
    outputs: Outputs,
    name: str,
    histories: Histories,
    k: int,
    *,
    mask_seen: bool,
    queries: np.ndarray | slice = slice(None),
    device: torch.device | str = "cpu",
    batch_size: int | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """For some queries of the histories that the outputs have under that name."""
    if isinstance(outputs, Vectors):
        ranker, asked = Ranker(outputs.nodes["item"], device), outputs.users[name]
    else:
        ranker, asked = Ranker(outputs, device), outputs.voters(histories)
    return ranker(
        asked[queries], k, histories.seen[queries] if mask_seen else None, None, batch_size
    )


def products(items: Tensor, users: Tensor) -> Tensor:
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
