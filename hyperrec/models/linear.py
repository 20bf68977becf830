"""Models whose user is a weighted sum over the history."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
import torch
from pydantic import BaseModel
from torch import Tensor, nn

from hyperrec.data.events import Events
from hyperrec.data.groups import is_first
from hyperrec.models.base import GraphData, Items, Model, Queries, Users, bags
from hyperrec.models.node_encoders import NodeEncoders
from hyperrec.models.placing import place
from hyperrec.models.problem import Problem
from hyperrec.nn.precision import on_device
from hyperrec.plugins import Plugin


class LinearConfig(BaseModel, frozen=True):
    """The arguments of a `LinearModel`."""

    kind: Literal["linear"] = "linear"
    dim: int
    power: float
    weighted: bool
    """Whether the events have weights. If not, each item of a history counts once."""
    offset: bool = False
    user_tasks: list[str] = []
    """The tasks whose co-members place a user with no events."""

    @classmethod
    def of(cls, problem: Problem, dim: int, power: float, offset: bool = False) -> LinearConfig:
        """For a problem's log and tasks."""
        weighted, tasks = (
            "weight" in problem.split.data.interactions,
            [*problem.graphs.over("user")],
        )
        return cls(dim=dim, power=power, weighted=weighted, offset=offset, user_tasks=tasks)


class LinearModel(Model):
    """user = offset + Σ w · read(item) / (Σ w)^power, over the events of a history.

    A subclass adds the weights that give the trained items their vectors. Those have no use once
    they are computed, so a saved run rebuilds only this class.

    Args:
        config: its constants.
        plugins: unused.
    """

    config: LinearConfig

    def __init__(self, config: LinearConfig, plugins: Sequence[Plugin] = ()) -> None:
        super().__init__()
        self.config, self.encoders = config, NodeEncoders([], plugins)
        self.offset = nn.Parameter(torch.zeros(config.dim)) if config.offset else 0.0

    def encode_items(
        self, graphs: GraphData, nodes: Tensor | None = None, fold: int | None = None
    ) -> Items:
        """Zeros for the items that an update adds, so that their co-members place them."""
        blank = torch.zeros(len(graphs.warm) - graphs.first["item"], self.config.dim)
        return Items(blank, blank)

    def encode_users(
        self, graphs: GraphData, items: Tensor, queries: Queries, features: Tensor | None = None
    ) -> Users:
        """See `Model.encode_users`. A known user with no events gets the co-members' mean."""
        sums, user = (
            self.sent_by_users(items, queries.events),
            on_device(queries.user, items.device),
        )
        if "user" in graphs.messages:
            by_tasks = ~sums.any(1) & (user >= 0)
            sums[by_tasks] = graphs.messages["user"][user[by_tasks]]
        return Users(sums + self.offset, ~sums.any(1))

    def sent_by_users(self, items: Tensor, events: Events) -> Tensor:
        """The sum in the formula."""
        if not self.config.weighted:
            events = events.where(is_first(events.owner, events.item))
            events = events._replace(weight=np.ones_like(events.weight))
        total = np.bincount(events.owner, events.weight, len(events.lengths))
        weight = events.weight * total[events.owner] ** -self.config.power
        return bags(events._replace(weight=weight), items) @ items.float()

    def propagate(self, graphs: GraphData, node: str, x: Tensor, fold: int | None = None) -> None:
        """Put each user whose `x` is zeros at the mean of the co-members, if there are any."""
        tasks = graphs.hypergraphs.named(self.user_tasks).values()
        placed, lost = place(x, x.any(1), tasks)
        graphs.messages[node] = placed.masked_fill(lost[:, None], 0)

    def shifts(self, scenario: np.ndarray) -> Tensor:
        """Zeros, on the CPU: it ranks alike in every scenario."""
        return torch.zeros(len(scenario), self.config.dim)

    @property
    def user_tasks(self) -> list[str]:
        """See `Model.user_tasks`."""
        return self.config.user_tasks
