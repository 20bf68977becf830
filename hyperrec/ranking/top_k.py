"""The k best items for each query, exactly, without ever holding all the scores."""

from collections.abc import Callable
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
import torch
from scipy import sparse
from torch import Tensor
from torch.nn import functional as F

from hyperrec.data import Histories
from hyperrec.hypergraph.sparse import Pattern
from hyperrec.nn.dense import products
from hyperrec.nn.precision import has_bfloat16
from hyperrec.ranking.outputs import Counts, Outputs, Vectors
from hyperrec.ranking.shortlist import BLOCK, Shortlist

NO_ITEM = -1
_SCORES_AT_ONCE = 2**22  # small enough to stay in the cache, and for malloc to reuse
_FEWEST_AT_ONCE = 128  # with fewer queries, reading the items takes longer than the arithmetic
_WORTH_A_SHORTLIST = 1024
_MOST_DENSE, _DENSE_SHARE = 6_000, 0.02
_LAST = torch.iinfo(torch.int64).min


class _Hidden(NamedTuple):
    """The scores of a batch that must not count."""

    query: Tensor
    column: Tensor
    for_all: Tensor

    def mask(self, scores: Tensor) -> Tensor:
        """In place, in [queries, columns]."""
        scores[self.query, self.column] = -torch.inf
        return scores.index_fill_(1, self.for_all, -torch.inf)

    def among(self, columns: Tensor) -> _Hidden:
        """For the scores of some sorted columns."""
        kept = torch.isin(self.column, columns)
        there = self.column[kept], self.for_all[torch.isin(self.for_all, columns)]
        return _Hidden(self.query[kept], *(torch.searchsorted(columns, x) for x in there))


class Ranker:
    """Over the items' vectors, or a counting recipe's counts. Keep it, and they are laid out once.

    Equal scores are ordered by one fixed shuffle of the catalogue, so that a tie favours no item
    for its ID, and the lists are the same for every k and batch size.
    """

    def __init__(self, items: np.ndarray | Counts, device: torch.device | str = "cpu") -> None:
        rows = items.prior[:, None] if isinstance(items, Counts) else items
        self.count, self.device, self.width = len(rows), device, -(-len(rows) // BLOCK) * BLOCK
        self._order = np.random.default_rng(0).permutation(self.count)
        self._column_of = np.argsort(self._order)
        self._rows = self._tensor(rows[np.resize(self._order, self.width)])  # filled to a block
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
        closed = self._column_of[:0] if blocked is None else self._column_of[blocked]
        for_all = self._tensor(np.append(closed, np.arange(self.count, self.width)))
        columns, values = np.empty((total, k), np.int64), np.full((total, k), np.nan, np.float32)

        def hidden(some: np.ndarray) -> _Hidden:
            own = None if seen is None else seen[some]
            query, item = (some[:0], some[:0]) if own is None else own.tocoo().coords
            return _Hidden(self._tensor(query), self._tensor(self._column_of[item]), for_all)

        ways: list[tuple[Callable[..., tuple[Tensor, Tensor]], int]] = [
            (self._by_vectors if self._votes is None else self._by_votes, _SCORES_AT_ONCE)
        ]
        if self._votes is None and self._gains_by_shortlist(total, k):
            shortlist = Shortlist(self._rows, self._tensor(queries[:_WORTH_A_SHORTLIST]))
            ways.insert(0, (partial(self._by_shortlist, shortlist), 6 * _SCORES_AT_ONCE))
        for way, at_once in ways:
            size = batch_size or max(at_once // self.width // 32 * 32, _FEWEST_AT_ONCE)
            left = np.flatnonzero(np.isnan(values[:, 0]))
            for some in (left[start : start + size] for start in range(0, len(left), size)):
                found = way(queries[some], k, hidden(some))
                columns[some], values[some] = (x.cpu().numpy() for x in found)
        return np.where(values > -np.inf, self._order.take(columns, mode="clip"), NO_ITEM), values

    def _gains_by_shortlist(self, queries: int, k: int) -> bool:
        large = queries >= _WORTH_A_SHORTLIST and self.width >= 3 * k * BLOCK
        return large and self._rows.is_cpu and has_bfloat16(self._rows.device)

    def _by_shortlist(
        self, shortlist: Shortlist, vectors: np.ndarray, k: int, hidden: _Hidden
    ) -> tuple[Tensor, Tensor]:
        """The scores are NaN for a query that got no shortlist."""
        queries = self._tensor(vectors)
        query, column = shortlist.pairs(queries, hidden.mask(shortlist.scores(queries)), k)
        if not len(query):
            return torch.zeros(1, dtype=torch.long), torch.tensor([torch.nan])
        scores = Pattern(query, column, (len(queries), self.width)).dots(queries, self._rows)
        sizes = torch.bincount(query, minlength=len(queries))
        starts = sizes.cumsum(0) - sizes
        keys = torch.full((len(queries), int(sizes.max())), _LAST)
        keys[query, torch.arange(len(query)) - starts[query]] = _keys(scores, column)
        best = (starts[:, None] + keys.topk(k).indices).clamp(max=len(query) - 1)
        return column[best], scores[best].masked_fill(sizes[:, None] == 0, torch.nan)

    def _by_vectors(self, vectors: np.ndarray, k: int, hidden: _Hidden) -> tuple[Tensor, Tensor]:
        queries = self._tensor(vectors)
        if len(queries) > 1 or not queries.is_cpu:
            return _best(hidden.mask(products(self._rows, queries).T), k)
        # One query is bound by memory, which a weighted sum of columns reads thrice as fast.
        dims, bags = torch.arange(queries.shape[1]), torch.tensor([0, queries.shape[1] // 2])
        halves = F.embedding_bag(
            dims, self._columns, bags, mode="sum", per_sample_weights=queries[0]
        )
        return _best(hidden.mask(halves.sum(0, keepdim=True)), k)

    def _by_votes(self, voters: sparse.csr_array, k: int, hidden: _Hidden) -> tuple[Tensor, Tensor]:
        """Only the items with a vote or a high prior can be among the best."""
        if self._dense_votes is not None:
            item, start = (self._tensor(x).long() for x in (voters.indices, voters.indptr[:-1]))
            weight = self._tensor(voters.data.astype(np.float32))
            sums = F.embedding_bag(
                item, self._dense_votes, start, mode="sum", per_sample_weights=weight
            )
            return _best(hidden.mask(sums.add_(self._rows.T)), k)
        votes = (voters @ self._votes).tocoo()
        query, item, vote = map(self._tensor, (*votes.coords, votes.data))
        sunk = torch.cat([hidden.query, query[vote < 0]])
        needed = k + len(hidden.for_all) + int(torch.bincount(sunk, minlength=1).max())
        live = torch.zeros(self.width, dtype=torch.bool, device=self.device)
        live[item], live[self._by_prior[:needed]] = True, True
        live[(~live).nonzero()[: -int(live.sum()) % BLOCK, 0]] = True
        columns = live.nonzero()[:, 0]
        scores = self._rows[columns].repeat(1, voters.shape[0])
        scores[live.cumsum(0)[item] - 1, query] += vote
        best, values = _best(hidden.among(columns).mask(scores.T), k)
        return columns[best], values

    @cached_property
    def _dense_votes(self) -> Tensor | None:
        """Where each item votes for a good share of the others, sparse products are the slower."""
        assert self._votes is not None
        if self.count > _MOST_DENSE or self._votes.nnz < _DENSE_SHARE * self.count**2:
            return None
        return F.pad(self._tensor(self._votes.toarray()), (0, self.width - self.count))

    @cached_property
    def _columns(self) -> Tensor:
        return self._rows.T.contiguous()

    @cached_property
    def _by_prior(self) -> Tensor:
        return self._rows[:, 0].argsort(descending=True, stable=True)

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
        ranker, asked = Ranker(outputs.for_part(name), device), outputs.voters(histories)
    masked = histories.masked(mask_seen)
    return ranker(asked[queries], k, None if masked is None else masked[queries], None, batch_size)


def _best(scores: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """The k best columns lie in the k blocks with the highest maxima, so only those are sorted.

    Block maxima are fastest if `scores` is the transpose of a contiguous tensor.
    """
    maxima = scores.T.unflatten(0, (-1, BLOCK)).amax(1).T.contiguous()
    blocks = _first_best(maxima, min(k, maxima.shape[1])).sort().values
    within = (blocks[..., None] * BLOCK + torch.arange(BLOCK, device=blocks.device)).flatten(1)
    best = within.gather(1, _first_best(scores.gather(1, within), k))
    return best, scores.gather(1, best)


def _first_best(scores: Tensor, k: int) -> Tensor:
    """Like `topk`, but the earlier of two equal columns wins."""
    values, best = scores.topk(min(k + 1, scores.shape[1]))
    tied = (values[:, 1:] == values[:, :-1]).any(1).nonzero()[:, 0]
    if len(tied):
        columns = torch.arange(scores.shape[1], device=scores.device)
        best[tied] = _keys(scores[tied], columns).topk(best.shape[1]).indices
    return best[:, :k]


def _keys(scores: Tensor, columns: Tensor) -> Tensor:
    """One integer holds the score's place among all floats and, below it, the column's."""
    bits = (scores + 0.0).view(torch.int32).long()
    return (torch.where(bits < 0, bits ^ 0x7FFFFFFF, bits) << 32) - columns
