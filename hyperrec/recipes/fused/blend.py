"""The final vectors: the trained part beside the counted one, each term weighted on validation."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from hyperrec.data import Histories
from hyperrec.hypergraph.sparse import Pattern, SparseMatrix
from hyperrec.ranking.weighing import Factors, weigh
from hyperrec.recipes.fused.counted import CountedPart
from hyperrec.recipes.fused.plan import Plan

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
        faded = self.histories.faded(_DECAY if plan.reads_order else 1).tocoo()
        query, item, weight = (
            torch.as_tensor(a, device=self.states.device) for a in (*faded.coords, faded.data)
        )
        return Pattern(query.long(), item.long(), faded.shape).matrix(weight)

    def unblended(self, candidates: Tensor, plan: Plan) -> Tensor:
        """The users' vectors for the trained part alone."""
        if plan.has_histories:
            return self.fused
        return self.fused + 0.2 * F.normalize(self.sums(plan) @ candidates)


class Blend:
    def __init__(
        self, candidates: Tensor, counted: CountedPart, plan: Plan, user_tasks: bool
    ) -> None:
        self.candidates, self.counted, self.plan = candidates, counted, plan
        self.names = [*_VIEWS, *counted.terms]
        # In logits. They hold until validation has its say, and in its absence.
        start = dict.fromkeys(_VIEWS[:2], 1 / plan.temperature)
        if not plan.has_histories:
            start = {"popularity": 1, "similar items": 1, "user tasks": 3 * user_tasks}
            start["history"] = 0 if plan.single_items else 5
        elif not plan.reads_order:
            start["history"] = 1
        self.weights = self._named(start | {"scenario": 1})

    def tune(self, valid: Reading, mask_seen: bool) -> None:
        views, codes = self._user_sides(valid)
        codes += self.counted.asked_in(valid.histories.scenario)

        def terms() -> Iterator[Factors]:
            yield from ((view, self.candidates) for view in views)
            yield from ((codes, term()) for term in self.counted.terms.values())

        def combine(weights: Tensor) -> Factors:
            return self._users(views, codes, weights), self._items(weights)

        personal = self._named(dict.fromkeys(self.names, 1.0) | {"network": 0, "popularity": 0})
        # Where histories rank, an item without events is new, and validation must not bury it.
        judged = self.counted.warm.cpu().numpy() | self.plan.single_items
        self.weights = weigh(
            terms, combine, self.weights, personal, valid.histories, mask_seen, judged
        )

    def items(self) -> Tensor:
        return self._items(self.weights)

    def users(self, reading: Reading) -> Tensor:
        """The weights are for users with histories. For any other, the network alone speaks."""
        users = self._users(*self._user_sides(reading), self.weights)
        histories = reading.histories
        new = np.bincount(histories.query, histories.weight, len(histories)) == 0
        users[new] = F.pad(reading.fused[new] / self.plan.temperature, (0, self.plan.spectral))
        return users

    def shifts(self, scenario: np.ndarray) -> Tensor:
        """What to add to the users, for each one's scenario."""
        return F.pad(self.counted.asked_in(scenario), (self.plan.dim, 0))

    def _named(self, weights: dict[str, float]) -> Tensor:
        return self.candidates.new_tensor([weights.get(name, 0) for name in self.names])

    def _items(self, weights: Tensor) -> Tensor:
        total = self.candidates.new_zeros(len(self.candidates), self.plan.spectral)
        for weight, term in zip(weights[len(_VIEWS) :], self.counted.terms.values(), strict=True):
            if weight:
                total.add_(term(), alpha=float(weight))
        return torch.cat([self.candidates, total], dim=1)

    def _users(self, views: list[Tensor], codes: Tensor, weights: Tensor) -> Tensor:
        return torch.cat([torch.stack(views, -1) @ weights[: len(views)], codes], dim=1)

    def _user_sides(self, reading: Reading) -> tuple[list[Tensor], Tensor]:
        sums = reading.sums(self.plan)
        views = [
            reading.states,
            reading.fused - reading.states,
            F.normalize(sums @ self.candidates),
        ]
        return views, self.counted.users(sums)
