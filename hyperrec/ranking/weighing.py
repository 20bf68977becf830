"""The weights of a score's terms, fitted on validation."""

from collections.abc import Callable, Iterable

import numpy as np
import torch
from torch import Tensor

from hyperrec.data import Histories
from hyperrec.hypergraph.sparse import Pattern
from hyperrec.ranking.outputs import Vectors
from hyperrec.ranking.top_k import NO_ITEM, top_k

Factors = tuple[Tensor, Tensor]
"""Vectors for the queries and for the items, whose dot products are scores."""

_SHORTLIST = 100
_ROUNDS = 2
_STANDARD_ERRORS = 2.0


def weigh(
    terms: Callable[[], Iterable[Factors]],
    combine: Callable[[Tensor], Factors],
    start: Tensor,
    scout: Tensor,
    valid: Histories,
    mask_seen: bool,
    judged: np.ndarray,
) -> Tensor:
    """The weights under which a softmax over a shortlist makes the targets most likely.

    A query's shortlist is its best items under the weights so far, and under the `scout` weights,
    so that the fit can leave a start that finds nothing. A term that starts at 0 stays there
    unless its weight lies two standard errors away. Only the items that `judged` marks take part.
    """

    def best_items(weights: Tensor) -> np.ndarray:
        users, items = combine(weights)
        vectors = Vectors({"item": items.cpu().numpy()}, {}, {"": users.cpu().numpy()}, {})
        best, _ = top_k(vectors, "", valid, _SHORTLIST, mask_seen=mask_seen, device=items.device)
        return np.where(judged[best], best, NO_ITEM)

    weights, scouted = start, best_items(scout)
    for _ in range(_ROUNDS):
        listed = np.hstack([best_items(weights), scouted])
        weights = _Choices(listed, valid, terms(), start.cpu().double()).fit().to(start)
    return weights


class _Choices:
    """Each term's scores for the listed items, in each query that has a target among them."""

    def __init__(
        self, items: np.ndarray, valid: Histories, terms: Iterable[Factors], start: Tensor
    ) -> None:
        items = np.sort(items)
        items[:, 1:][items[:, 1:] == items[:, :-1]] = NO_ITEM
        queries = np.repeat(np.arange(len(items)), items.shape[1])
        hits = valid.targets[queries, items.clip(0).ravel()].reshape(items.shape)
        hits *= items != NO_ITEM
        kept = np.flatnonzero(hits.any(1))
        self.unlisted = torch.from_numpy(items[kept] == NO_ITEM)
        # As in the metrics, every query counts alike, however many targets it has.
        self.targets = torch.from_numpy(
            hits[kept] / np.diff(valid.targets.indptr)[kept, None]
        ).float()
        pairs = np.repeat(kept, items.shape[1]), items[kept].clip(0).ravel()

        def scores(users: Tensor, vectors: Tensor) -> Tensor:
            row, column = (torch.as_tensor(side, device=users.device) for side in pairs)
            pattern = Pattern(row, column, (len(users), len(vectors)))
            return pattern.dots(users, vectors.to(users)).view(self.unlisted.shape).cpu()

        x = torch.stack([scores(*factors) for factors in terms], dim=-1)
        self.x = x.sub_(x.mean(1, keepdim=True))
        # A term that chose the list, as the scenario does, hardly varies in it, and would run off.
        least = torch.where(start != 0, start**-2, 1e-9)
        self.start, self.prior = start, self.x.square().mean((0, 1)).maximum(least)
        """The precision of a belief that a term's effect stays within a logit of its start."""

    def fit(self) -> Tensor:
        start = self.start
        if not len(self.x):
            return start
        weights, free = start.clone(), torch.ones_like(start, dtype=torch.bool)
        while True:
            weights, errors = self._newton(weights, free)
            certainty = (weights.abs() / errors).masked_fill(~free | (start != 0), torch.inf)
            if certainty.min() > _STANDARD_ERRORS:
                return weights
            weights[certainty.argmin()], free[certainty.argmin()] = 0, False

    def _newton(self, weights: Tensor, free: Tensor) -> tuple[Tensor, Tensor]:
        """The best `free` weights, and their standard errors. The loss is convex."""
        total, start = self.targets.sum(1, keepdim=True), self.start

        def logits(weights: Tensor) -> Tensor:
            return (self.x @ weights.float()).masked_fill(self.unlisted, -1e9)

        def loss(weights: Tensor) -> Tensor:
            likelihood = (logits(weights).log_softmax(1) * self.targets).double().sum()
            return (self.prior * (weights - start).square()).sum() / 2 - likelihood

        spread = torch.empty_like(self.x)
        for _ in range(30):
            shares = logits(weights).softmax(1)
            gradient = ((shares * total - self.targets)[:, None] @ self.x).double().sum((0, 1))
            gradient += self.prior * (weights - start)
            torch.sub(self.x, shares[:, None] @ self.x, out=spread)
            spread *= (shares * total).sqrt()[..., None]
            hessian = (spread.mT @ spread).double().sum(0) + self.prior.diag()
            covariance = (hessian * free.outer(free) + (~free).diag()).inverse()
            step, before = covariance @ (gradient * free), loss(weights)
            while loss(weights - step) > before + 1e-6:
                step /= 2
            weights = weights - step
            if step @ gradient < 0.5:  # the next step would be far inside the standard errors
                break
        return weights, covariance.diagonal().sqrt()
