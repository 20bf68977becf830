"""UPRTH: Unified Pretraining for Recommendation via Task Hypergraphs (WSDM 2024)."""

from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Annotated, ClassVar

import numpy as np
import torch
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt
from torch import Tensor, nn

from hyperrec.errors import HyperrecError
from hyperrec.models.base import GraphData, Items
from hyperrec.models.bpr import BprTrainer, Pairs, TableModel, TableRecipe, TableSettings
from hyperrec.models.encoder import Setup
from hyperrec.models.hyperedge_prediction import HyperedgePrediction
from hyperrec.models.linear import LinearConfig
from hyperrec.models.node_encoders import NodeEncoders, configure_nodes
from hyperrec.models.placing import place
from hyperrec.models.plugged import TaskLosses, conv_name, conv_named
from hyperrec.models.problem import Problem
from hyperrec.nn import Fusion, TALayer, alignment
from hyperrec.nn.conv import Conv
from hyperrec.plugins import Plugin
from hyperrec.settings import Settings
from hyperrec.training import Stage

_OTHER = {"user": "item", "item": "user"}


class UprthSettings(TableSettings):
    """The settings under `model`."""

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
    """The settings under `pretrain`."""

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
    """ID tables and TA layers, pretrained on all tasks and then fine-tuned by BPR."""

    name: ClassVar[str] = "uprth"
    reads_tasks: ClassVar[bool] = True
    model: UprthSettings = UprthSettings()
    pretrain: PretrainSettings = PretrainSettings()

    def uses(self, plugin: Plugin) -> bool:
        """See `Recipe.uses`. A loss needs pretraining."""
        return super().uses(plugin) and (plugin.kind != "loss" or self.pretrain.epochs > 0)

    @property
    def only_pretrains(self) -> bool:
        """See `Recipe.only_pretrains`."""
        return self.pretrain.only

    def build(self, problem: Problem) -> UprthTrainer:
        """See `Recipe.build`."""
        return UprthTrainer(problem, self)


class UprthModel(TableModel):
    """UPRTH (https://arxiv.org/abs/2310.13286). For the hyperedge ε of item i's users, and mirrored
    for the items of a user:

        q(ε)  = TA(query = mean of ε's users, item i's task vectors)
        e'(u) = mean of q(ε) over the hyperedges of user u

    Args:
        config, sizes: those of a `TableModel`.
        settings: the layers' number and kind.
        tasks: by `user` and `item`, the names of the tasks over them.
        conv: builds a convolution for each task, in place of the plain means.
    """

    def __init__(
        self,
        config: LinearConfig,
        sizes: Mapping[str, int],
        settings: UprthSettings,
        tasks: Mapping[str, Sequence[str]],
        conv: Conv | None,
    ) -> None:
        super().__init__(config, sizes)

        def layer(node: str, number: int) -> TALayer:
            shape = settings.dim, tasks[node], settings.gamma, settings.fusion
            return TALayer(*shape, bias=False, conv=conv, name=f"{node}s, layer {number}")

        self.layers = nn.ModuleList(
            nn.ModuleDict({node: layer(node, number + 1) for node in _OTHER})
            for number in range(settings.layers)
        )

    def forward(self, graphs: GraphData, fold: int | None) -> tuple[Tensor, Tensor]:
        """See `TableModel.forward`."""
        x, _ = self.stack(graphs, fold)
        return x["user"], x["item"]

    def encode_items(
        self, graphs: GraphData, nodes: Tensor | None = None, fold: int | None = None
    ) -> Items:
        """All items. One that had no users in training is read as its co-members are."""
        x, q = self.stack(graphs, fold)
        read, _ = place(q["user"], graphs.warm, graphs.hypergraphs.over("item").values())
        return Items(read, x["item"])

    def encode_others(self, graphs: GraphData) -> dict[str, Tensor]:
        """The ID vectors of the other node types."""
        return {node: table() for node, table in self.id_tables().items() if node not in _OTHER}

    def features(self, graphs: GraphData, node: str, fold: int | None) -> Tensor:
        """[nodes, d]: the ID vectors of a type, plus what its encoders give."""
        x = self.id_tables()[node]()
        nodes = torch.arange(len(x), device=x.device)
        more = self.encoders(graphs, node, nodes, nodes >= 0, fold, self.config.dim)
        return x if more is None else x + more

    def stack(
        self, graphs: GraphData, fold: int | None, task_vectors: Mapping[str, Tensor] | None = None
    ) -> tuple[dict[str, Tensor], dict[str, Tensor]]:
        """By node type, the last layer's e' and the q that it is the mean of.

        Pass the first layer's `task_vectors` by name, if you have them.
        """
        x, tasks = {node: self.features(graphs, node, fold) for node in _OTHER}, graphs.hypergraphs
        graph = {node: tasks.interactions(node, fold) for node in _OTHER}
        for layer in self.layers:
            q = {
                node: layer[other](  # type: ignore[index]
                    x[other], tasks.over(other, fold), graph[node].to_edges(x[node]), task_vectors
                )
                for node, other in _OTHER.items()
            }
            x = {node: graph[node].to_nodes(q[node]) for node in _OTHER}
            task_vectors = None  # they were computed from the tables, so they serve one layer
        return x, q


class UprthTrainer(BprTrainer):
    """Pretrains a `UprthModel` on the problem's tasks, and then fine-tunes it by BPR."""

    model: UprthModel

    def __init__(self, problem: Problem, recipe: Uprth) -> None:
        graphs, settings, self.own = problem.graphs, recipe.model, TaskLosses(problem)
        self.pretrain, self.prediction = recipe.pretrain, cache(HyperedgePrediction)
        self.objectives = [
            name
            for node in problem.split.data.nodes
            for name in graphs.over(node)
            if (name in self.own or graphs.tasks[name].pretrain is not False)
            and recipe.pretrain.epochs > 0
        ]
        # Any other node type learns from its objectives alone, so without one it gets no table.
        nodes = [*_OTHER, *(graphs.tasks[name].node for name in self.objectives)]
        model = UprthModel(
            LinearConfig.of(problem, settings.dim, 1, settings.offset),
            {node: graphs.sizes[node] for node in nodes},
            settings,
            {node: [*graphs.over(node)] for node in _OTHER},
            conv_named(conv_name(settings.conv, problem.plugins), problem.plugins),
        )
        configs, setups = configure_nodes(
            recipe.encoders, Setup(problem, recipe, None, settings.dim)
        )
        model.encoders = NodeEncoders(configs, problem.plugins)
        super().__init__(problem, recipe.train, model, setups)

    def stages(self) -> list[Stage]:
        """Pretraining, if there is a task for it, and then fine-tuning."""
        settings = self.pretrain
        if not self.objectives:  # alone, alignment only merges all vectors
            if settings.only:
                raise HyperrecError("pretrain.only is set, but there is no task to pretrain on")
            return self.bpr_stages("finetune")
        # Its loss ranks nothing, so ranking cannot tell when it is done: it has a fixed length.
        epochs = min(settings.epochs, self.settings.epochs or settings.epochs)
        optimizers = self.adam(settings.lr, settings.l2)
        pretrain = Stage("pretrain", self.batches, self.pretraining_loss, optimizers, epochs)
        return [pretrain] if settings.only else [pretrain, *self.bpr_stages("finetune")]

    def refit_stages(self, ran: Counter[str], share: float) -> list[Stage]:
        """See `Trainer.refit_stages`."""
        if self.pretrain.only:
            return [stage.shortened(share) for stage in self.stages()]
        return super().refit_stages(ran, share)

    def pretraining_loss(self, batch: Pairs, rng: np.random.Generator) -> dict[str, Tensor]:
        """β · alignment + (1 − β) · Σ_t hyperedge prediction, by task."""
        beta, terms, task_vectors = self.pretrain.beta, {}, {}
        for node in self.model.node_types:
            features = self.model.features(self.graphs, node, batch.fold)
            for name, graph in self.problem.graphs.over(node, batch.fold).items():
                edges = graph.to_edges(features)
                task_vectors[name] = graph.to_nodes(edges)
                if name in self.own:
                    terms[name] = (1 - beta) * self.own(name, task_vectors[name], edges, graph)
                elif name in self.objectives:
                    loss = self.prediction(graph).loss(
                        task_vectors[name], edges, len(batch.user), rng
                    )
                    terms[name] = (1 - beta) * loss
        x, _ = self.model.stack(self.graphs, batch.fold, task_vectors)
        aligned = alignment(x["user"], x["item"], self.tensor(batch.user), self.tensor(batch.item))
        return {"user.interactions": beta * aligned, **terms}
