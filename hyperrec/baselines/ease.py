"""EASE: Embarrassingly Shallow Autoencoders for Sparse Data (Steck, WWW 2019)."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import ClassVar

import numpy as np
import torch
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from scipy import sparse

from hyperrec.baselines.counting import Choices
from hyperrec.baselines.trending import Trending, TrendSettings
from hyperrec.data import Histories, Split
from hyperrec.data.groups import distinct
from hyperrec.errors import HyperrecError
from hyperrec.ranking.outputs import Counts

_CHEAP_ITEMS = 4_000
_ROWS_AT_ONCE = 1024


class EaseSettings(TrendSettings):
    """The settings of `ease` under `model`. Validation chooses those that are `None`."""

    l2: PositiveFloat | None = None
    """λ of the penalty λ‖B‖²."""
    trend: NonNegativeFloat | None = None
    """The score that the item which trends most gets on top. Without dates it is next to none."""
    items: PositiveInt = 20_000
    """The most items that get weights, by their users. Time grows with the cube of it."""
    neighbours: PositiveInt = 500
    """How many of each item's weights are kept, the largest in size first."""


class Ease(Trending):
    """EASE (https://arxiv.org/abs/1905.03375), a linear autoencoder with a closed form.

    The item-to-item weights B minimise ‖X − XB‖² + λ‖B‖² with a diagonal of 0:

        P = (XᵀX + λI)⁻¹
        B = I − P / diag(P)

    X, [users, items], has a 1 for each item that a user showed an interest in. A history x gets the
    scores xB. Unlike in the paper, each row of B keeps only its largest weights, and the items'
    trend is added.
    """

    name: ClassVar[str] = "ease"
    model: EaseSettings = EaseSettings()

    def is_cheap_baseline(self, split: Split) -> bool:
        return len(distinct(split.data.item_num[split.training_rows])) <= _CHEAP_ITEMS

    def grid(self, split: Split) -> dict[str, Sequence[float]]:
        # Without dates the trend is popularity, and only orders the items that nothing votes for.
        trend = (1e-6, 0.01, 0.03, 0.1, 0.3, 1) if split.data.dated else (1e-6,)
        l2 = (1, 5, 20, 70, 200, 600, 2_000, 6_000, 20_000)
        return {"l2": l2, "trend": trend} | super().grid(split)

    def voter(self, past: Histories) -> Callable[[Choices], Counts]:
        users = past.liked.sum(0)
        kept = np.argsort(-users, kind="stable")[: min(self.model.items, np.count_nonzero(users))]
        x = past.liked[:, kept]
        by_item, gram = x.T.tocsr(), torch.empty(len(kept), len(kept))
        for start in range(0, len(kept), _ROWS_AT_ONCE):
            some = slice(start, start + _ROWS_AT_ONCE)
            gram[some] = torch.from_numpy((by_item[some] @ x).toarray())

        @cache
        def weights(l2: float) -> sparse.csr_array:
            size = min(self.model.neighbours, len(kept))
            b = _closed_form(gram, l2)
            best = torch.cat([rows.abs().topk(size).indices for rows in b.split(_ROWS_AT_ONCE)])
            entries = (
                b.gather(1, best).numpy().ravel(),
                (kept.repeat(size), kept[best.numpy()].ravel()),
            )
            return sparse.csr_array(entries, (past.num_items,) * 2)

        return lambda chosen: Counts(np.zeros(past.num_items), weights(chosen["l2"]))


def _closed_form(gram: torch.Tensor, l2: float) -> torch.Tensor:
    p = gram.clone()
    p.diagonal().add_(l2)
    p, failed = torch.linalg.cholesky_ex(p)
    if failed:
        raise HyperrecError(f"model.l2={l2:g} is too small for this data; raise it")
    p = torch.cholesky_inverse(p)
    return p.div_(-p.diagonal()).fill_diagonal_(0)
