"""The settings under `targeted`, and the scenarios that they choose."""

from typing import Literal

import numpy as np
from pydantic import NonNegativeInt

from hyperrec.data import Split
from hyperrec.data.dataset import ANY_SCENARIO, scenario_numbers
from hyperrec.errors import HyperrecError
from hyperrec.settings import Settings

Negatives = Literal["users", "items"]
_MOST_SCENARIOS = 8


class TargetedSettings(Settings):
    """PRECISE's second training, of one model for each scenario."""

    scenarios: list[str] | str | None = None
    """Those that get a model: a list, or names joined by commas. By default the 8 largest."""
    epochs: NonNegativeInt | None = None
    """The length of each one's training. With 0 there is only the universal model."""
    negatives: Negatives | Literal["both"] = "both"
    """What a target is ranked against. With `both`, validation keeps the better of two stages."""
    start: Literal["universal", "scratch"] = "universal"
    """The weights that each model starts from."""
    only: bool = False
    """Whether the universal model comes from the warm start, and is not trained."""
    keep: Literal["better", "always"] = "better"
    """Which models serve. With `better`, the universal one does where it wins on validation."""


def chosen_scenarios(split: Split, settings: TargetedSettings) -> list[int]:
    """The numbers of those that get a model. Data without scenarios is one, `ANY_SCENARIO`."""
    scenario, known = split.data.scenario_num[split.training_rows], split.data.scenarios
    if settings.scenarios is None:
        sizes = np.bincount(scenario[scenario >= 0])
        largest = np.argsort(-sizes, kind="stable")[: min(_MOST_SCENARIOS, np.count_nonzero(sizes))]
        return sorted(largest.tolist()) or [ANY_SCENARIO]
    numbers = scenario_numbers(settings.scenarios, known)
    for number in np.setdiff1d(numbers, scenario):
        raise HyperrecError(f"the scenario {known[number]!r} has no training rows")
    return numbers
