"""From the trained network to the vectors that a run keeps."""

from collections.abc import Callable, Mapping
from functools import partial

import numpy as np
import torch
from torch import Tensor

from hyperrec.data import Histories
from hyperrec.nn.pieces import in_pieces
from hyperrec.nn.precision import on_device
from hyperrec.recipes.base import Problem
from hyperrec.recipes.counting import popularity
from hyperrec.recipes.fused.blend import Blend, Reading
from hyperrec.recipes.fused.counted import CountedPart
from hyperrec.recipes.fused.plan import Plan
from hyperrec.recipes.fused.scenarios import scenario_shares
from hyperrec.recipes.placing import place, popular_user

_QUERIES_TO_WEIGH = 12_000
_USERS_AT_ONCE = 8192


class FinalVectors:
    """Places the items that the network cannot, adds the counted part, and weighs the two.

    Args:
        described: marks the users that a task can place without any event.
        read: the network's reading of some histories.
        earlier: weights that another run's validation chose.
    """

    def __init__(
        self,
        problem: Problem,
        plan: Plan,
        candidates: Tensor,
        described: Tensor,
        read: Callable[[Histories], Reading],
        earlier: Mapping[str, float],
    ) -> None:
        graphs, split, known = problem.graphs, problem.split, candidates.any(1)
        self._plan, self._read, self._known = plan, read, known.cpu().numpy()
        self._described, self.blend = described.cpu().numpy(), None
        self.items, self.unplaced = place(
            candidates, known, graphs.over("item", keep=False).values()
        )
        if plan.spectral:
            numbers, shares = scenario_shares(split, most=plan.spectral // 4)
            shares_there = on_device(shares, problem.device)
            counted = CountedPart(graphs, problem.pretrained.text, plan, numbers, shares_there)
            unforeseen = problem.additions.unforeseen if problem.additions else 0
            self.blend = Blend(
                self.items, counted, plan, bool(described.any()), earlier, unforeseen
            )
            readable = np.flatnonzero(np.diff(problem.valid.liked.indptr))
            if len(valid := problem.valid.take(readable).sample(_QUERIES_TO_WEIGH)):
                self.blend.tune(read(valid), mask_seen=not split.repeats)
            self.items = self.blend.items(self.blend.weights)
            counted.terms.clear()  # they are the largest thing in memory
        audiences = torch.as_tensor(popularity(split), device=problem.device)
        self.popular = popular_user(self.items, audiences)

    def users(self, histories: Histories) -> list[Tensor]:
        """Their vectors, and a mask of those that are the fallback."""
        pieces = np.array_split(np.arange(len(histories)), len(histories) // _USERS_AT_ONCE + 1)
        return in_pieces(partial(self._some_users, histories), pieces)

    def shifts(self) -> dict[str, Tensor]:
        """By a scenario's number, what to add to a user who asks there."""
        if not self.blend:
            return {}
        scenarios = self.blend.counted.codes.scenarios
        return dict(zip(map(str, scenarios), self.blend.shifts(scenarios), strict=True))

    def _some_users(self, histories: Histories, queries: np.ndarray) -> list[Tensor]:
        some, blend = histories.take(queries), self.blend
        reading = self._read(some)
        users = (
            blend.side.users(reading, blend.weights)
            if blend
            else reading.unblended(self.items, self._plan)
        )
        readable = np.bincount(some.query, some.weight * self._known[some.item], len(some))
        fallback = torch.as_tensor(
            (readable == 0) & ~self._described[some.user], device=users.device
        )
        users[fallback] = self.popular
        return [users + blend.shifts(some.scenario) if blend else users, fallback]
