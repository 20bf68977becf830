"""Models whose user is a weighted sum over the history."""

from abc import abstractmethod
from collections.abc import Mapping
from typing import NamedTuple

import torch
from torch import Tensor

from hyperrec.data import Histories
from hyperrec.ranking.outputs import Vectors
from hyperrec.recipes.base import Model
from hyperrec.recipes.counting import popularity
from hyperrec.recipes.placing import place, popular_user
from hyperrec.recipes.snapshot import EVERYWHERE, LinearSnapshot, Snapshot


class FrozenTables(NamedTuple):
    """From the training rows. A user is Σ w · `table`[item] / (Σ w)^`power`, plus any `own` row."""

    nodes: dict[str, Tensor]
    table: Tensor
    power: float
    own: Tensor | None = None


class LinearModel(Model):
    offset: Tensor | float
    """It is added to every user."""

    @abstractmethod
    def freeze(self) -> FrozenTables: ...

    @torch.no_grad()
    def outputs(self, histories: Mapping[str, Histories]) -> Vectors:
        nodes, table, power, own = self.freeze()
        unplaced, data = {}, self.problem.split.data
        for node in nodes:
            nodes[node], unplaced[node] = self.placed(node, nodes[node])
        by_tasks, self._items = nodes.pop("user") + self.offset, nodes["item"]
        if unplaced["user"].any():
            by_tasks[unplaced["user"]] = self._popular()
        facts = {"power": [power], "weighted": ["weight" in data.interactions]}
        tensors = {"table": table, "offset": torch.zeros_like(table[0]) + self.offset}
        self._snapshot = LinearSnapshot(
            tensors | {name: torch.tensor(x) for name, x in facts.items()}
        )

        users, fallback = {}, {}
        for name, queries in histories.items():
            vectors, user = self._snapshot.sums(queries), self.tensor(queries.user)
            vectors = vectors if own is None else vectors + own[user]
            blank = ~vectors.any(1)  # no history, or none that the model can read
            users[name] = vectors + self.offset
            users[name][blank] = by_tasks[user[blank]]
            fallback[name] = blank & unplaced["user"][user]
        del unplaced["user"]
        return self.vectors(nodes, unplaced, users, fallback)

    def snapshots(self) -> dict[str, Snapshot]:
        return {EVERYWHERE: LinearSnapshot(self._snapshot.tensors | {"popular": self._popular()})}

    def _popular(self) -> Tensor:
        return popular_user(self._items, self.tensor(popularity(self.problem.split)))

    def placed(self, node: str, vectors: Tensor) -> tuple[Tensor, Tensor]:
        graphs = list(self.problem.graphs.over(node).values())
        trained_on = (
            [self.problem.graphs.interactions(node)] if node in ("user", "item") else graphs
        )
        return place(vectors, torch.stack([g.covered for g in trained_on]).any(0), graphs)
