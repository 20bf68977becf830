"""LightGCN (He et al., SIGIR 2020)."""

from functools import cache
from typing import Any, ClassVar

import torch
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
        tables = (table(fold=fold) for table in self.tables)
        return _MeanOfLayers.apply(*tables, self.adjacency(fold), self.layers)

    def freeze(self) -> FrozenTables:
        graph, (users, items) = self.graphs.interactions("user"), (t() for t in self.tables)
        nodes = dict(zip(("user", "item"), self.propagate(None), strict=True))
        # A user is its own row, and one pass from the items' layers but the last.
        _, sent = _sums(users, items, self.adjacency(None), self.layers - 1)
        share = 1 / (self.layers + 1)
        # A user with no training row has an untrained row in the table.
        own = users * graph.covered[:, None] * share
        return FrozenTables(nodes, sent * _item_scale(graph)[:, None] * share, 0.5, own)

    def _adjacency(self, fold: int | None) -> SparseMatrix:
        """Users by items, over the roots of both degrees."""
        graph = self.graphs.interactions("user", fold)
        scale = graph.node_weight[graph.node].rsqrt() * _item_scale(graph)[graph.hyperedge]
        pattern = Pattern(graph.node, graph.hyperedge, (graph.num_nodes, graph.num_hyperedges))
        return pattern.matrix(graph.weight * scale)


def _sums(
    users: Tensor, items: Tensor, adjacency: SparseMatrix, layers: int
) -> tuple[Tensor, Tensor]:
    """Of the layers from 0 on, by Horner's rule."""
    sums = users, items
    for _ in range(layers):
        sums = (adjacency @ sums[1]).add_(users), (adjacency.transposed @ sums[0]).add_(items)
    return sums


class _MeanOfLayers(torch.autograd.Function):
    """The map is symmetric, so it is its own backward pass, and no layer need be kept."""

    @staticmethod
    def forward(ctx: Any, users: Tensor, items: Tensor, *graph: Any) -> tuple[Tensor, ...]:
        ctx.graph = graph
        return tuple(x.div_(graph[1] + 1) for x in _sums(users, items, *graph))

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        return *_MeanOfLayers.apply(*gradients, *ctx.graph), None, None


def _item_scale(graph: Hypergraph) -> Tensor:
    degree = graph.hyperedge.bincount(graph.weight, graph.num_hyperedges)
    return degree.rsqrt().where(degree > 0, 0)
