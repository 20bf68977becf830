"""Metrics of ranked lists against held-out items, and of predicted ratings."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse

from hyperrec.data import Histories

METRIC = r"^(recall|hr|ndcg|mrr)@[1-9]\d*$"


def per_query(items: np.ndarray, targets: sparse.csr_array, k: int) -> dict[str, np.ndarray]:
    """Recall, HR, NDCG and MRR at k for each row of `items`. A negative item is an empty place."""
    items = items[:, :k]
    rows = np.broadcast_to(np.arange(len(items))[:, None], items.shape)
    hit = (targets[rows.ravel(), items.clip(0).ravel()] > 0).reshape(items.shape) & (items >= 0)
    wanted = np.diff(targets.indptr)
    gain = 1 / np.log2(np.arange(items.shape[1]) + 2)
    ideal = np.cumsum(gain)[np.minimum(wanted, len(gain)) - 1]
    return {
        "recall": hit.sum(1) / wanted,
        "hr": hit.any(1).astype(float),
        "ndcg": (hit * gain).sum(1) / ideal,
        "mrr": hit.any(1) / (hit.argmax(1) + 1),
    }


def summarise(items: np.ndarray, targets: sparse.csr_array, ks: Sequence[int]) -> dict[str, float]:
    """Means over all queries, and the share of the catalogue that the lists cover."""
    figures: dict[str, float] = {"queries": len(items)}
    for k in ks:
        for name, values in per_query(items, targets, k).items():
            figures[f"{name}@{k}"] = float(values.mean())
        listed = items[:, :k]
        figures[f"coverage@{k}"] = float(
            np.count_nonzero(np.bincount(listed[listed >= 0])) / targets.shape[1]
        )
    return figures


def figures_of(
    items: np.ndarray, histories: Histories, ks: Sequence[int], scenarios: Sequence[str] = ()
) -> dict[str, Any]:
    """Of all queries; under `scenarios` of each; under `users` of `known` and `new` ones apart."""
    figures: dict[str, Any] = summarise(items, histories.targets, ks)
    groups = {"scenarios": {name: histories.scenario == n for n, name in enumerate(scenarios)}}
    if histories.empty.any():
        groups["users"] = {"known": ~histories.empty, "new": histories.empty}
    for group, slices in groups.items():
        for name, marked in slices.items():
            if len(rows := np.flatnonzero(marked)):
                of_slice = summarise(items[rows], histories.targets[rows], ks)
                figures.setdefault(group, {})[name] = of_slice
    return figures


def rating_errors(
    found: np.ndarray, truth: np.ndarray, scenario: np.ndarray, scenarios: Sequence[str]
) -> dict[str, Any]:
    """MSE and MAE, overall and for each scenario that has ratings."""

    def of(errors: np.ndarray) -> dict[str, Any]:
        return {"mse": float(np.square(errors).mean()), "mae": float(np.abs(errors).mean())}

    errors = found - truth
    each = {scenarios[n]: of(errors[scenario == n]) for n in np.unique(scenario[scenario >= 0])}
    return of(errors) | ({"scenarios": each} if each else {})
