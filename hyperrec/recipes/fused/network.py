"""The trained parts: item features, the TA layers, and the encoder of histories between them."""

from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from hyperrec.encoders import IdTable
from hyperrec.encoders.features import small_network
from hyperrec.hypergraph import Hypergraph, TypedHypergraph
from hyperrec.nn import Fusion, Messages, TALayer, TaskReader
from hyperrec.nn.conv import Conv
from hyperrec.nn.pieces import in_pieces
from hyperrec.nn.precision import working_type
from hyperrec.recipes.base import Problem
from hyperrec.recipes.fused.encoders import history_encoder, text_encoder
from hyperrec.recipes.fused.plan import Plan
from hyperrec.recipes.fused.settings import FusedSettings
from hyperrec.recipes.plugged import PluggedFeatures, chosen_conv

ITEM_LAYERS = {"items, as read": 1.0, "items, as scored": 1.0}
"""Each one's name, and the γ that it starts with."""
_ATTENTION_DROPOUT = 0.2
_AT_ONCE = 4096
"""Nodes outside training: few enough for the caches."""
_USER_FEATURES = 0.1
"""Beside the unit state of a history, they start small."""


class Network(nn.Module):
    """From an item's features x = text + ID vector, or with PRECISE's text the two side by side:

        read      = TA(x), which the encoder of histories takes in
        candidate = another TA(x), which is scored
        user      = TA(the state after a history)

    An item needs two vectors: what follows it matters in one, and what leads to it in the other.
    """

    def __init__(self, problem: Problem, plan: Plan, shape: FusedSettings, targeted: bool) -> None:
        super().__init__()
        graphs, pretrained, text = problem.graphs, problem.pretrained, problem.pretrained.text
        self.plan, self.shape, self.warm = (
            plan,
            shape,
            graphs.interactions("item", keep=False).covered,
        )
        self.side_by_side = pretrained.tokens is not None
        id_dim = (plan.dim + 1) // 2 if self.side_by_side else plan.dim
        self.ids = IdTable(
            len(self.warm), id_dim, 0.3 / id_dim**0.5, len(self.warm) > plan.large_table
        )
        self.text = text_encoder(problem, plan.dim - id_dim * self.side_by_side, shape)
        conv = chosen_conv(shape.conv, problem.plugins)
        self.item_tasks = TaskLayers(graphs, "item", plan, shape.fusion, ITEM_LAYERS, conv)
        backbone = (
            pretrained.backbone.transformer(_ATTENTION_DROPOUT) if pretrained.backbone else None
        )
        self.history = history_encoder(backbone, plan, shape, targeted)
        self.history.shuffled = shape.shuffle == "sequence"
        self.user_tasks = TaskLayers(graphs, "user", plan, shape.fusion, {"users": 0.3})
        self.reviewer = (
            small_network(problem.features.width, plan.dim) if problem.features else None
        )

        self.own_items = PluggedFeatures(problem, "item", plan.dim)
        self.own_users = PluggedFeatures(problem, "user", plan.dim)
        self.user_tasks.described |= not all(self.own_users.from_events)

        has_text = torch.zeros_like(self.warm) if text is None else text.any(1).to(self.warm)
        self.described = (
            self.item_tasks.described | has_text | (not all(self.own_items.from_events))
        )
        self.has_id = self.warm
        if text is not None and not shape.ids:
            _, kind, alike = text.unique(dim=0, return_inverse=True, return_counts=True)
            self.has_id = self.warm & (~has_text | (alike[kind] > 1).to(self.warm))
        has_more_than_an_id = self.text is not None or self.item_tasks.tasks
        self.id_dropout = min(1.5 * plan.dropout, 0.9) if shape.ids and has_more_than_an_id else 0
        # What items share should outrun the ID vectors. But pooling has little else to train.
        self.id_rate = 1.2 if plan.has_histories and not plan.reads_order else 0.35
        if self.side_by_side and not self.item_tasks.tasks:  # nothing else fills the IDs' columns
            self.id_dropout, self.id_rate = self.id_dropout / 4, 1.5

    def items(self, items: Tensor, fold: int | None = None) -> list[Tensor]:
        """Their read vectors and their candidate vectors.

        In training, some go without their ID vectors, which would only memorise. Most of those
        also go without their events, and so teach the network to place a new item.
        """
        warm = self.warm[items]
        id_scale = self.has_id[items].float()
        if self.training:
            draw = torch.rand(len(items), device=items.device)
            id_scale *= (draw >= self.id_dropout) / (1 - self.id_dropout)
            warm = warm & (draw >= self.plan.dropout * self.described[items])
        return self.item_tasks(self._features(items, id_scale, warm, fold), items, warm)

    def all_items(self) -> list[Tensor]:
        return self._for_all(self.items)

    def all_features(self, fold: int | None) -> Tensor:
        """What the items send to their hyperedges."""
        return self._for_all(
            lambda n: [F.normalize(self._features(n, self.has_id[n], self.warm[n], fold))]
        )[0]

    def users(
        self, states: Tensor, users: Tensor, warm: Tensor, features: Tensor | None, fold: int | None
    ) -> Tensor:
        """Like the tasks built from events, `features` speak only to the `warm`."""
        if self.reviewer and features is not None:
            states = states + _USER_FEATURES * self.reviewer(features) * warm[:, None]
        states = self.own_users.add_to(states, users, fold, warm, _USER_FEATURES)
        return self.user_tasks(states, users, warm)[0]

    def hyperedge_tables(self) -> dict[str, nn.Parameter]:
        readers = self.item_tasks.reader, self.user_tasks.reader
        return {t: table for r in readers for t, table in zip(r.learned, r.hyperedges, strict=True)}

    def sparse_tables(self) -> list[nn.Parameter]:
        tasks = [*self.item_tasks.reader.sparse, *self.user_tasks.reader.sparse]
        return [
            *map(self.hyperedge_tables().__getitem__, tasks),
            *[self.ids.weight] * self.ids.sparse,
        ]

    def parts(self) -> dict[str, list[nn.Parameter]]:
        """Each name says all that decides what the weights mean, beyond their shapes."""
        shape, history = self.shape, self.history
        sequence = "transformer" if self.plan.sequence == "precise" else self.plan.sequence
        reading = [p for p in history.parameters() if p not in history.frozen]
        parts = {f"history encoder: {sequence}, {shape.backbone}": reading}
        if self.text and not self.reviewer:  # U-BERT's vectors differ from run to run
            parts[f"text encoder: {shape.text}, {shape.language_model}"] = [*self.text.parameters()]
        for node, layers in (("item", self.item_tasks), ("user", self.user_tasks)):
            if layers.tasks:
                weights = [
                    layers.reader.gates,
                    *layers.layers.parameters(),
                    *layers.reader.convs.parameters(),
                    *layers.reader.conv_gates,
                ]
                parts[f"{node} TA layers: {layers.tasks}"] = weights
        for own in (self.own_items, self.own_users):
            for plugin, encoder in zip(own.plugins, own.encoders, strict=True):
                parts[f"encoder {plugin.name}"] = [*encoder.parameters()]
        return parts

    def parameter_groups(self, lr: float) -> list[dict[str, Any]]:
        # Single events are too little evidence for a quick hyperedge vector.
        hyperedge_rate = 4 if self.plan.has_histories else 0.35
        hyperedges = list(self.hyperedge_tables().values())
        free = {n: p for n, p in self.named_parameters() if p not in self.history.frozen}
        scales = [p for n, p in free.items() if p.dim() != 2 or n.endswith("bias")]
        special = {*hyperedges, *scales, self.ids.weight}
        return [
            {"params": hyperedges, "lr": hyperedge_rate * lr},
            {"params": [self.ids.weight], "lr": self.id_rate * lr},
            {"params": scales, "lr": 3 * lr, "weight_decay": 0},
            {"params": [p for p in free.values() if p not in special], "lr": lr},
        ]

    def _features(self, items: Tensor, id_scale: Tensor, warm: Tensor, fold: int | None) -> Tensor:
        x = working_type(self.ids(items) * id_scale[:, None])
        if self.text is not None:
            text = self.text(items, fold)
            if self.reviewer:  # an item that poses as new has no reviews
                text = text * warm[:, None]
            x = torch.cat([x, text], 1) if self.side_by_side else x + text
        return self.own_items.add_to(x, items, fold, warm)

    def _for_all(self, vectors: Callable[[Tensor], list[Tensor]]) -> list[Tensor]:
        items = torch.arange(len(self.warm), device=self.warm.device)
        return in_pieces(vectors, items.split(_AT_ONCE))


class TaskLayers(nn.Module):
    """TA layers over one node type's tasks. They hear the same messages, and weigh them apart."""

    def __init__(
        self,
        graphs: TypedHypergraph,
        node: str,
        plan: Plan,
        fusion: Fusion,
        gammas: dict[str, float],
        conv: Conv | None = None,
    ) -> None:
        super().__init__()
        self.graphs = graphs
        self.tasks = [n for n, t in graphs.tasks.items() if t.node == node and fusion != "none"]
        # A vector for a hyperedge made of events would only memorise those events.
        given = [task for task in self.tasks if task not in graphs.from_events]
        self.reader = TaskReader(
            plan.dim, self._graphs(None), given, plan.dropout, conv, plan.large_table
        )
        self.layers = nn.ModuleList(
            TALayer(plan.dim, self.tasks, gamma, fusion, learn_gamma=True, name=name)
            for name, gamma in gammas.items()
        )
        self.described = torch.zeros(graphs.sizes[node], dtype=torch.bool, device=graphs.device)
        """Marks the nodes that a task can place without any event."""
        for task in given:
            self.described |= graphs.graph(task).covered
        self._given = self.described.new_tensor([task in given for task in self.tasks])

    def listen(self, x: Tensor, fold: int | None) -> None:
        self.reader.listen(x, self._graphs(fold))

    def forward(self, x: Tensor, nodes: Tensor, warm: Tensor) -> list[Tensor]:
        """Each layer's unit vectors. Tasks built from events speak only to the `warm` nodes."""
        if not self.tasks:
            return [F.normalize(x)] * len(self.layers)
        vectors, mask = self.reader(nodes)
        messages = Messages(vectors, mask & (self._given[:, None] | warm))
        return [F.normalize(layer(x, messages)) for layer in self.layers]

    def _graphs(self, fold: int | None) -> Mapping[str, Hypergraph]:
        return self.graphs.named(self.tasks, fold, keep=False)
