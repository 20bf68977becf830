"""The final vectors: the trained part beside the counted one, each term weighted on validation."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from hyperrec.data import Histories
from hyperrec.hypergraph.sparse import SparseMatrix
from hyperrec.ranking.weighing import Factors, weigh
from hyperrec.recipes.fused.counted import Codes, CountedPart
from hyperrec.recipes.fused.plan import Plan
from hyperrec.recipes.snapshot import as_matrix

_DECAY = 0.6
"""With order, an event counts this much less for each later one."""
_VIEWS = ["network", "user tasks", "similar items"]
"""Vectors of a user that are all scored against the trained candidates."""


class Reading(NamedTuple):
    """What the network makes of some histories, before the user tasks and after."""

    histories: Histories
    states: Tensor
    fused: Tensor

    def sums(self, plan: Plan) -> SparseMatrix:
        """Times the items' vectors, each history's sum of them."""
        return as_matrix(
            self.histories.faded(_DECAY if plan.reads_order else 1), self.states.device
        )

    def unblended(self, candidates: Tensor, plan: Plan) -> Tensor:
        """The users' vectors for the trained part alone."""
        if plan.has_histories:
            return self.fused
        return self.fused + 0.2 * F.normalize(self.sums(plan) @ candidates)


class UserSide(NamedTuple):
    candidates: Tensor
    codes: Codes
    plan: Plan

    def parts(self, reading: Reading) -> tuple[list[Tensor], Tensor]:
        """The views, and the counted part."""
        sums, states = reading.sums(self.plan), reading.states
        views = [states, reading.fused - states, F.normalize(sums @ self.candidates)]
        return views, self.codes.users(sums)

    def users(self, reading: Reading, weights: Tensor) -> Tensor:
        """The weights are for users with histories. For any other, the network alone speaks."""
        users, histories = _weighed(*self.parts(reading), weights), reading.histories
        new = torch.from_numpy(np.bincount(histories.query, histories.weight, len(histories)) == 0)
        users[new] = F.pad(reading.fused[new] / self.plan.temperature, (0, self.plan.spectral))
        return users


class Blend:
    """`earlier` has weights that another run's validation chose, to start from.

    That validation judged only the items that had events. In the share of the rows that it could
    not judge, the `unforeseen`, its weights give way to the usual ones.
    """

    def __init__(
        self,
        candidates: Tensor,
        counted: CountedPart,
        plan: Plan,
        user_tasks: bool,
        earlier: Mapping[str, float],
        unforeseen: float,
    ) -> None:
        self.candidates, self.counted, self.plan = candidates, counted, plan
        self.side, self.names = UserSide(candidates, counted.codes, plan), [*_VIEWS, *counted.terms]
        # In logits. They hold until validation has its say, and in its absence.
        start = dict.fromkeys(_VIEWS[:2], 1 / plan.temperature)
        if not plan.has_histories:
            start = {"popularity": 1, "similar items": 1, "user tasks": 3 * user_tasks}
            start["history"] = 0 if plan.single_items else 5
        elif not plan.reads_order:
            start["history"] = 1
        chosen, usual = (self._named({"scenario": 1, **x}) for x in (earlier or start, start))
        self.weights = chosen.lerp(usual, unforeseen)

    def tune(self, valid: Reading, mask_seen: bool) -> None:
        views, codes = self.side.parts(valid)
        codes += self.counted.codes.shifts(valid.histories.scenario)

        def terms() -> Iterator[Factors]:
            yield from ((view, self.candidates) for view in views)
            yield from ((codes, term()) for term in self.counted.terms.values())

        def combine(weights: Tensor) -> Factors:
            return _weighed(views, codes, weights), self.items(weights)

        personal = self._named(dict.fromkeys(self.names, 1.0) | {"network": 0, "popularity": 0})
        # Where histories rank, an item without events is new, and validation must not bury it.
        judged = self.counted.warm.cpu().numpy() | self.plan.single_items
        self.weights = weigh(
            terms, combine, self.weights, personal, valid.histories, mask_seen, judged
        )

    def items(self, weights: Tensor) -> Tensor:
        return blended_items(
            self.candidates, self.counted, dict(zip(self.names, weights, strict=True))
        )

    def shifts(self, scenario: np.ndarray) -> Tensor:
        return self.counted.codes.shifts(scenario, self.plan.dim)

    def _named(self, weights: Mapping[str, float]) -> Tensor:
        return self.candidates.new_tensor([weights.get(name, 0) for name in self.names])


def blended_items(
    candidates: Tensor, counted: CountedPart, weights: Mapping[str, Tensor | int]
) -> Tensor:
    total = candidates.new_zeros(len(candidates), counted.width)
    for name, term in counted.terms.items():
        if weights[name]:
            total.add_(term(), alpha=float(weights[name]))
    return torch.cat([candidates, total], dim=1)


def _weighed(views: list[Tensor], codes: Tensor, weights: Tensor) -> Tensor:
    return torch.cat([torch.stack(views, -1) @ weights[: len(views)], codes], dim=1)
