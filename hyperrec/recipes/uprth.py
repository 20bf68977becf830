"""UPRTH: Unified Pretraining for Recommendation via Task Hypergraphs (WSDM 2024)."""

from collections import Counter
from collections.abc import Mapping
from functools import cache
from typing import Annotated, ClassVar

import numpy as np
import torch
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt
from torch import Tensor, nn

from hyperrec.errors import HyperrecError
from hyperrec.nn import Fusion, TALayer, alignment
from hyperrec.plugins import Plugin
from hyperrec.recipes.base import Model, Problem
from hyperrec.recipes.hyperedge_prediction import HyperedgePrediction
from hyperrec.recipes.linear import FrozenTables
from hyperrec.recipes.plugged import PluggedFeatures, TaskLosses, chosen_conv
from hyperrec.recipes.table_model import Pairs, TableModel, TableRecipe, TableSettings
from hyperrec.settings import Settings
from hyperrec.training import Stage

_OTHER = {"user": "item", "item": "user"}


class UprthSettings(TableSettings):
    offset: bool = True
    layers: PositiveInt = 1
    """Stacked TA layers."""
    fusion: Fusion = "attention"
    """How the TA layer combines tasks; `none` switches it off."""
    gamma: NonNegativeFloat = 1.0
    """The weight of the fused tasks against the hyperedge's own mean."""
    conv: str | None = None
    """A convolution that gives the TA layer its task vectors, in place of plain means."""


class PretrainSettings(Settings):
    epochs: NonNegativeInt = 20
    """The length of pretraining; 0 skips it."""
    lr: PositiveFloat = 0.01
    """Adam's learning rate."""
    beta: Annotated[float, Field(ge=0, le=1)] = 0.8
    """The share of the loss that is alignment; the rest is the tasks'."""
    l2: NonNegativeFloat = 0.01
    """λ, as in `train.l2`."""
    only: bool = False
    """Stop before fine-tuning, to hand the pretrained tables to another recipe."""


class Uprth(TableRecipe):
    name: ClassVar[str] = "uprth"
    reads_tasks: ClassVar[bool] = True
    model: UprthSettings = UprthSettings()
    pretrain: PretrainSettings = PretrainSettings()

    def uses(self, plugin: Plugin) -> bool:
        return super().uses(plugin) and (plugin.kind != "loss" or self.pretrain.epochs > 0)

    @property
    def only_pretrains(self) -> bool:
        return self.pretrain.only

    def build(self, problem: Problem) -> Model:
        return UprthModel(problem, self)


class UprthModel(TableModel):
    """For the hyperedge ε of item i's users, and mirrored for the items of a user:

    q(ε)  = TA(query = mean of ε's users, item i's task vectors)
    e'(u) = mean of q(ε) over the hyperedges of user u
    """

    def __init__(self, problem: Problem, recipe: Uprth) -> None:
        graphs, shape, self.own = problem.graphs, recipe.model, TaskLosses(problem)
        self.objectives = [
            name
            for node in problem.split.data.nodes
            for name in graphs.over(node)
            if (name in self.own or graphs.tasks[name].pretrain is not False)
            and recipe.pretrain.epochs > 0
        ]
        # Any other node type learns from its objectives alone, so without one it gets no table.
        nodes = dict.fromkeys([*_OTHER, *(graphs.tasks[name].node for name in self.objectives)])
        super().__init__(problem, recipe, list(nodes))
        self.recipe, conv = recipe, chosen_conv(shape.conv, problem.plugins)
        self.layers = nn.ModuleList(
            nn.ModuleDict(
                {
                    node: TALayer(
                        shape.dim,
                        list(graphs.over(node)),
                        shape.gamma,
                        shape.fusion,
                        bias=False,
                        conv=conv,
                        name=f"{node}s, layer {number}",
                    )
                    for node in _OTHER
                }
            )
            for number in range(1, shape.layers + 1)
        )
        self.encoders = nn.ModuleDict({n: PluggedFeatures(problem, n, shape.dim) for n in _OTHER})
        self.prediction = cache(HyperedgePrediction)

    def stages(self) -> list[Stage]:
        settings = self.recipe.pretrain
        if not self.objectives:  # alone, alignment only merges all vectors
            if settings.only:
                raise HyperrecError("pretrain.only is set, but there is no task to pretrain on")
            return self.bpr_stages("finetune")
        # Its loss ranks nothing, so ranking cannot tell when it is done: it has a fixed length.
        epochs = min(settings.epochs, self.settings.epochs or settings.epochs)
        optimizers = self.adam(settings.lr, settings.l2)
        pretrain = Stage("pretrain", self.batches, self.pretraining_loss, optimizers, epochs)
        return [pretrain] if settings.only else [pretrain, *self.bpr_stages("finetune")]

    def refit_stages(self, ran: Counter[str]) -> list[Stage]:
        return self.stages() if self.recipe.pretrain.only else super().refit_stages(ran)

    def pretraining_loss(self, batch: Pairs, rng: np.random.Generator) -> dict[str, Tensor]:
        """β · alignment + (1 − β) · Σ_t hyperedge prediction."""
        beta, terms, task_vectors = self.recipe.pretrain.beta, {}, {}
        for node in self.node_types:
            features = self._features(node, batch.fold)
            for name, graph in self.graphs.over(node, batch.fold).items():
                edges = graph.to_edges(features)
                task_vectors[name] = graph.to_nodes(edges)
                if name in self.own:
                    terms[name] = (1 - beta) * self.own(name, task_vectors[name], edges, graph)
                elif name in self.objectives:
                    loss = self.prediction(graph).loss(
                        task_vectors[name], edges, len(batch.user), rng
                    )
                    terms[name] = (1 - beta) * loss
        x, _ = self._stack(batch.fold, task_vectors)
        aligned = alignment(x["user"], x["item"], self.tensor(batch.user), self.tensor(batch.item))
        return {"user.interactions": beta * aligned, **terms}

    def propagate(self, fold: int | None) -> tuple[Tensor, Tensor]:
        x, _ = self._stack(fold)
        return x["user"], x["item"]

    def freeze(self) -> FrozenTables:
        x, q = self._stack(None)
        # A history may hold an item that had no users in training.
        of_item, _ = self.placed("item", q["user"])
        others = {node: table() for node, table in self.id_tables().items()}
        return FrozenTables(others | x, of_item, power=1)

    def _features(self, node: str, fold: int | None) -> Tensor:
        x = self.id_tables()[node]()
        own = self.encoders[node] if node in _OTHER else None
        if not isinstance(own, PluggedFeatures):
            return x
        return own.add_to(x, torch.arange(len(x), device=x.device), fold)

    def _stack(
        self, fold: int | None, task_vectors: Mapping[str, Tensor] | None = None
    ) -> tuple[dict[str, Tensor], dict[str, Tensor]]:
        """By node type, the last layer's e' and the q that it is the mean of."""
        x = {node: self._features(node, fold) for node in _OTHER}
        graph = {node: self.graphs.interactions(node, fold) for node in _OTHER}
        for layer in self.layers:
            q = {
                node: layer[other](  # type: ignore[index]
                    x[other],
                    self.graphs.over(other, fold),
                    graph[node].to_edges(x[node]),
                    task_vectors,
                )
                for node, other in _OTHER.items()
            }
            x = {node: graph[node].to_nodes(q[node]) for node in _OTHER}
            task_vectors = None  # they were computed from the tables, so they serve one layer
        return x, q
