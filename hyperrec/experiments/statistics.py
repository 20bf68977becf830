"""Intervals and tests that count both sources of chance: which users were asked, and the seed."""

from typing import NamedTuple

import numpy as np
from scipy import special

CONFIDENCE = 0.95


class Estimate(NamedTuple):
    """A mean, with its 95% confidence interval from `low` to `high`."""

    mean: float
    low: float
    high: float
    p: float
    """Two-sided, against a mean of 0."""


def estimate(scores: np.ndarray, user: np.ndarray, less: np.ndarray | None = None) -> Estimate:
    """The mean of `scores` [seeds, queries], or of its difference from `less` on the same queries.

    A t distribution with Satterthwaite's degrees of freedom. A user's queries count as one draw.
    """
    each = scores.mean(0) - (0 if less is None else less.mean(0))
    mean, user = float(each.mean()), np.unique(user, return_inverse=True)[1]
    if user.max() == 0:
        return Estimate(mean, np.nan, np.nan, np.nan)
    parts = [(float(_variance_of_mean(each[None], user)[0]), int(user.max()))]
    parts += [_of_seeds(x, user) for x in (scores, less) if x is not None and len(x) > 1]
    if not (variance := sum(part for part, _ in parts)):
        # All users agree, which by a sign test takes six of them to mean anything.
        return Estimate(mean, mean, mean, 0.5 ** user.max() if mean else 1)
    freedom = variance**2 / sum(part**2 / count for part, count in parts)
    reach = special.stdtrit(freedom, (1 + CONFIDENCE) / 2) * variance**0.5
    p = 2 * special.stdtr(freedom, -abs(mean) / variance**0.5)
    return Estimate(mean, mean - reach, mean + reach, p)


def holm(p: np.ndarray) -> np.ndarray:
    """Adjusted, so that the chance of any false finding among them stays below the level."""
    order = np.argsort(p)[: np.isfinite(p).sum()]
    adjusted = np.full(len(p), np.nan)
    adjusted[order] = np.maximum.accumulate(p[order] * np.arange(len(order), 0, -1)).clip(max=1)
    return adjusted


def _variance_of_mean(rows: np.ndarray, user: np.ndarray) -> np.ndarray:
    totals = np.stack([np.bincount(user, row - row.mean()) for row in rows])
    return totals.var(1, ddof=1) * totals.shape[1] / rows.shape[1] ** 2


def _of_seeds(scores: np.ndarray, user: np.ndarray) -> tuple[float, int]:
    """What seeds add. Their means differ by the queries' luck too, and that is already counted."""
    freedom = len(scores) - 1
    luck = _variance_of_mean(scores - scores.mean(0), user).sum() / freedom
    return max(scores.mean(1).var(ddof=1) - luck, 0) / len(scores), freedom
