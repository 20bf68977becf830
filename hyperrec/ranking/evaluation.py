"""Full-ranking evaluation, overall and for each scenario."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import torch

from hyperrec.data import Histories
from hyperrec.ranking.metrics import figures_of
from hyperrec.ranking.outputs import Outputs, Vectors
from hyperrec.ranking.top_k import top_k


def evaluate(
    outputs: Outputs,
    name: str,
    histories: Histories,
    ks: Sequence[int],
    *,
    mask_seen: bool,
    scenarios: Sequence[str] = (),
    device: torch.device | str = "cpu",
) -> dict[str, Any]:
    """Rank the whole catalogue for some held-out queries, and measure the lists.

    Args:
        outputs: a model's vectors or counts.
        name: what the outputs call these queries, such as `valid`.
        histories: the queries, with their targets.
        ks: the cut-offs.
        mask_seen: whether the items that a user has are left out of the lists.
        scenarios: the scenarios' names, in the order of their numbers.
        device: where to rank.

    Returns:
        Figures such as `ndcg@10`, as `figures_of` gives them.
    """
    items = ranked(outputs, name, histories, max(ks), mask_seen=mask_seen, device=device)
    return figures_of(items, histories, ks, scenarios)


def ranked_parts(
    outputs: Outputs, histories: Mapping[str, Histories], k: int, **rules: Any
) -> dict[str, np.ndarray]:
    """The lists of `valid` and of `test`, where they have queries."""
    parts = (part for part in ("valid", "test") if len(histories.get(part, ())))
    return {part: ranked(outputs, part, histories[part], k, **rules) for part in parts}


def ranked(
    outputs: Outputs,
    name: str,
    histories: Histories,
    k: int,
    *,
    mask_seen: bool,
    device: torch.device | str = "cpu",
) -> np.ndarray:
    """[queries, k] items, each query's by the model of its scenario."""
    items = np.empty((len(histories), min(k, histories.num_items)), np.int64)
    for model, queries in answering(outputs, histories):
        items[queries], _ = top_k(
            model, name, histories, k, mask_seen=mask_seen, queries=queries, device=device
        )
    return items


def answering(outputs: Outputs, histories: Histories) -> Iterator[tuple[Outputs, np.ndarray]]:
    """Each model with its queries: a scenario's own, where it has one."""
    left = np.ones(len(histories), dtype=bool)
    if isinstance(outputs, Vectors):
        for scenario in map(int, outputs.scenario_items):
            left &= histories.scenario != scenario
            yield outputs.with_items_of(scenario), np.flatnonzero(histories.scenario == scenario)
    yield outputs, np.flatnonzero(left)
