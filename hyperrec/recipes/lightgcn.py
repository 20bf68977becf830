"""LightGCN (He et al., SIGIR 2020)."""

from functools import cache
from typing import ClassVar

from pydantic import PositiveInt
from torch import Tensor

from hyperrec.hypergraph import Hypergraph
from hyperrec.hypergraph.sparse import Pattern, SparseMatrix
from hyperrec.recipes.base import Model, Problem
from hyperrec.recipes.linear import FrozenTables
from hyperrec.recipes.table_model import (
    BprSettings,
    TableModel,
    TableRecipe,
    TableSettings,
)
from hyperrec.training import Stage


class LightGcnSettings(TableSettings):
    layers: PositiveInt = 3
    """Rounds of propagation."""


class LightGcn(TableRecipe):
    name: ClassVar[str] = "lightgcn"
    model: LightGcnSettings = LightGcnSettings()
    train: BprSettings = BprSettings(l2=(0.03, 0.01, 1, 5))

    def build(self, problem: Problem) -> Model:
        return LightGcnModel(problem, self)


class LightGcnModel(TableModel):
    """e⁽ᵏ⁺¹⁾(u) = Σ_i e⁽ᵏ⁾(i) / √(deg u · deg i), mirrored for items; the mean over k is scored."""

    def __init__(self, problem: Problem, recipe: LightGcn) -> None:
        super().__init__(problem, recipe, ["user", "item"])
        self.layers = recipe.model.layers
        self.adjacency = cache(self._adjacency)

    def stages(self) -> list[Stage]:
        return self.bpr_stages("train")

    def propagate(self, fold: int | None) -> tuple[Tensor, Tensor]:
        users, items = self._layers(fold)
        return self._mean(users), self._mean(items)

    def freeze(self) -> FrozenTables:
        users, items = self._layers(None)
        graph = self.graphs.interactions("user")
        # A user with no training row has an untrained row in the table.
        own, table = (
            users[0] * graph.covered[:, None],
            sum(items[1:-1], items[0]) * _item_scale(graph)[:, None],
        )
        nodes = {"user": self._mean(users), "item": self._mean(items)}
        return FrozenTables(nodes, self._mean([table]), 0.5, self._mean([own]))

    def _adjacency(self, fold: int | None) -> SparseMatrix:
        """Users by items, over the roots of both degrees."""
        graph = self.graphs.interactions("user", fold)
        scale = graph.node_weight[graph.node].rsqrt() * _item_scale(graph)[graph.hyperedge]
        pattern = Pattern(graph.node, graph.hyperedge, (graph.num_nodes, graph.num_hyperedges))
        return pattern.matrix(graph.weight * scale)

    def _layers(self, fold: int | None) -> tuple[list[Tensor], list[Tensor]]:
        adjacency = self.adjacency(fold)
        users, items = ([table(fold=fold)] for table in self.tables)
        for layer in range(self.layers):
            users.append(adjacency @ items[layer])
            items.append(adjacency.transposed @ users[layer])
        return users, items

    def _mean(self, layers: list[Tensor]) -> Tensor:
        return sum(layers[1:], layers[0]) / (self.layers + 1)


def _item_scale(graph: Hypergraph) -> Tensor:
    degree = graph.hyperedge.bincount(graph.weight, graph.num_hyperedges)
    return degree.rsqrt().where(degree > 0, 0)
