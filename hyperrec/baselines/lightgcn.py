"""LightGCN (He et al., SIGIR 2020)."""

from typing import Any, ClassVar

import torch
from pydantic import PositiveInt
from torch import Tensor

from hyperrec.hypergraph import Hypergraph
from hyperrec.hypergraph.sparse import Pattern, SparseMatrix
from hyperrec.models.base import GraphData, Items
from hyperrec.models.bpr import BprSettings, BprTrainer, TableModel, TableRecipe, TableSettings
from hyperrec.models.linear import LinearConfig
from hyperrec.models.problem import Problem


class LightGcnSettings(TableSettings):
    """The settings under `model`."""

    layers: PositiveInt = 3
    """Rounds of propagation."""


class LightGcn(TableRecipe):
    """LightGCN, trained by BPR."""

    name: ClassVar[str] = "lightgcn"
    model: LightGcnSettings = LightGcnSettings()
    train: BprSettings = BprSettings(l2=(0.03, 0.01, 1, 5))

    def build(self, problem: Problem) -> BprTrainer:
        """See `Recipe.build`."""
        config = LinearConfig.of(problem, self.model.dim, 0.5, self.model.offset)
        sizes = {node: problem.graphs.sizes[node] for node in ("user", "item")}
        return BprTrainer(problem, self.train, LightGcnModel(config, sizes, self.model.layers))


class LightGcnModel(TableModel):
    """LightGCN (https://arxiv.org/abs/2002.02126). The mean over k of these layers is scored:

        e⁽ᵏ⁺¹⁾(u) = Σ_i e⁽ᵏ⁾(i) / √(deg u · deg i)         and mirrored for the items

    Outside training a user goes without the layer 0, the user's own row, which a history lacks.

    Args:
        config, sizes: those of a `TableModel`.
        layers: the last k.
    """

    def __init__(self, config: LinearConfig, sizes: dict[str, int], layers: int) -> None:
        super().__init__(config, sizes)
        self.layers = layers

    def forward(self, graphs: GraphData, fold: int | None) -> tuple[Tensor, Tensor]:
        """See `TableModel.forward`."""
        tables = (table() for table in self.tables)
        return _MeanOfLayers.apply(*tables, _adjacency(graphs, fold), self.layers)

    def encode_items(
        self, graphs: GraphData, nodes: Tensor | None = None, fold: int | None = None
    ) -> Items:
        """All items. A user is one more pass from the sum of their layers but the last."""
        users, items = (table() for table in self.tables)
        _, sent = _sums(users, items, _adjacency(graphs, fold), self.layers - 1)
        scale = _item_scale(graphs.hypergraphs.interactions("user", fold)) / (self.layers + 1)
        return Items(sent * scale[:, None], self(graphs, fold)[1] * graphs.warm[:, None])


def _adjacency(graphs: GraphData, fold: int | None) -> SparseMatrix:
    """Users by items, over the roots of both degrees."""
    if (key := f"adjacency {fold}") not in graphs.messages:
        graph = graphs.hypergraphs.interactions("user", fold)
        scale = graph.node_weight[graph.node].rsqrt() * _item_scale(graph)[graph.hyperedge]
        pattern = Pattern(graph.node, graph.hyperedge, (graph.num_nodes, graph.num_hyperedges))
        graphs.messages[key] = pattern.matrix(graph.weight * scale)
    return graphs.messages[key]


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
