"""Full-ranking evaluation, overall and for each scenario."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from hyperrec.data import Histories
from hyperrec.ranking.metrics import summarise
from hyperrec.ranking.outputs import Outputs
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
    items, _ = top_k(outputs, name, histories, max(ks), mask_seen=mask_seen, device=device)
    figures: dict[str, Any] = summarise(items, histories.targets, ks)
    for number, scenario in enumerate(scenarios):
        if len(rows := np.flatnonzero(histories.scenario == number)):
            by_scenario = figures.setdefault("scenarios", {})
            by_scenario[scenario] = summarise(items[rows], histories.targets[rows], ks)
    return figures
