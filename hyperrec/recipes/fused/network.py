"""The trained parts: item features, the TA layers, and the encoder of histories between them."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from hyperrec.data.ranges import ranges
from hyperrec.encoders import (
    CausalTransformer,
    Events,
    FrozenFeatures,
    Gru,
    HistoryEncoder,
    IdTable,
    Pooling,
)
from hyperrec.hypergraph import Hypergraph, TypedHypergraph
from hyperrec.nn import Fusion, Messages, TALayer, TaskReader
from hyperrec.nn.precision import working_type
from hyperrec.recipes.fused.plan import Plan
from hyperrec.recipes.fused.settings import FusedSettings

_AT_ONCE = 4096
"""Nodes or tokens outside training: few enough for the caches."""


class Network(nn.Module):
    """From an item's features x = text + ID vector:

        read      = TA(x), which the encoder of histories takes in
        candidate = another TA(x), which is scored
        user      = TA(the state after a history)

    An item needs two vectors: what follows it matters in one, and what leads to it in the other.
    """

    def __init__(
        self, graphs: TypedHypergraph, text: Tensor | None, plan: Plan, shape: FusedSettings
    ) -> None:
        super().__init__()
        self.plan, self.warm = plan, graphs.interactions("item").covered
        self.ids = IdTable(len(self.warm), plan.dim, std=0.3 / plan.dim**0.5)
        self.text = None if text is None else FrozenFeatures(text, plan.dim)
        self.item_tasks = _TaskLayers(graphs, "item", plan, shape.fusion, gammas=[1, 1])
        self.history = _history_encoder(plan, shape)
        self.user_tasks = _TaskLayers(graphs, "user", plan, shape.fusion, gammas=[0.3])

        self.described = self.item_tasks.described
        if text is not None:
            self.described = self.described | text.any(1).to(self.warm)
        has_more_than_an_id = text is not None or self.item_tasks.tasks
        self.id_dropout = min(1.5 * plan.dropout, 0.9) if has_more_than_an_id else 0

    def items(self, items: Tensor) -> list[Tensor]:
        """Their read vectors and their candidate vectors.

        In training, some go without their ID vectors, which would only memorise. Most of those
        also go without their events, and so teach the network to place a new item.
        """
        warm = self.warm[items]
        id_scale = warm.float()
        if self.training:
            draw = torch.rand(len(items), device=items.device)
            id_scale *= (draw >= self.id_dropout) / (1 - self.id_dropout)
            warm = warm & (draw >= self.plan.dropout * self.described[items])
        return self.item_tasks(self._features(items, id_scale), items, warm)

    def all_items(self) -> list[Tensor]:
        return [torch.cat(parts) for parts in zip(*map(self.items, self._catalogue()), strict=True)]

    def all_features(self) -> Tensor:
        """What the items send to their hyperedges."""
        return torch.cat([F.normalize(self._features(n, self.warm[n])) for n in self._catalogue()])

    def states(self, read: Tensor, events: Events) -> Tensor:
        """The state after each whole history."""
        if self.history.length is None:
            return self.history(read, events, events.last)
        ends, lengths = np.cumsum(events.lengths), np.minimum(events.lengths, self.history.length)
        by_length = np.argsort(lengths, kind="stable")  # so that short histories get short rows
        cuts = np.flatnonzero(np.diff(np.cumsum(lengths[by_length]) // _AT_ONCE)) + 1
        states = []
        for some in np.split(by_length, cuts):
            rows = ranges(ends[some] - lengths[some], lengths[some])
            recent = Events(events.item[rows], events.weight[rows], lengths[some])
            states.append(self.history(read, recent, recent.last))
        return torch.cat(states)[np.argsort(by_length)]

    def users(self, states: Tensor, users: Tensor, warm: Tensor) -> Tensor:
        return self.user_tasks(states, users, warm)[0]

    def parameter_groups(self, lr: float) -> list[dict[str, object]]:
        # What items share should outrun the ID vectors. But a pooled model has little else to
        # train, and single events are too little evidence for a quick hyperedge vector.
        id_rate = 1.2 if self.plan.has_histories and not self.plan.reads_order else 0.35
        hyperedge_rate = 4 if self.plan.has_histories else 0.35
        hyperedges = [*self.item_tasks.reader.hyperedges, *self.user_tasks.reader.hyperedges]
        scales = [p for n, p in self.named_parameters() if p.dim() != 2 or n.endswith("bias")]
        special = {*hyperedges, *scales, self.ids.weight}
        return [
            {"params": hyperedges, "lr": hyperedge_rate * lr},
            {"params": [self.ids.weight], "lr": id_rate * lr},
            {"params": scales, "lr": 3 * lr, "weight_decay": 0},
            {"params": [p for p in self.parameters() if p not in special], "lr": lr},
        ]

    def _features(self, items: Tensor, id_scale: Tensor) -> Tensor:
        x = working_type(self.ids(items) * id_scale[:, None])
        return x if self.text is None else x + self.text(items)

    def _catalogue(self) -> tuple[Tensor, ...]:
        return torch.arange(len(self.warm), device=self.warm.device).split(_AT_ONCE)


class _TaskLayers(nn.Module):
    """TA layers over one node type's tasks. They hear the same messages, and weigh them apart."""

    def __init__(
        self, graphs: TypedHypergraph, node: str, plan: Plan, fusion: Fusion, gammas: list[float]
    ) -> None:
        super().__init__()
        self.graphs = graphs
        self.tasks = [n for n, t in graphs.tasks.items() if t.node == node and fusion != "none"]
        # A vector for a hyperedge made of events would only memorise those events.
        given = [task for task in self.tasks if task not in graphs.from_events]
        self.reader = TaskReader(plan.dim, self._graphs(None), given, plan.dropout)
        self.layers = nn.ModuleList(
            TALayer(plan.dim, self.tasks, gamma, fusion, learn_gamma=True) for gamma in gammas
        )
        self.described = torch.zeros_like(graphs.interactions(node).covered)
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

    def _graphs(self, fold: int | None) -> dict[str, Hypergraph]:
        return {task: self.graphs.graph(task, fold) for task in self.tasks}


def _history_encoder(plan: Plan, shape: FusedSettings) -> HistoryEncoder:
    if plan.sequence == "transformer":
        return CausalTransformer(plan.dim, plan.layers, shape.heads, shape.length, plan.dropout)
    if plan.sequence == "gru":
        return Gru(plan.dim, plan.layers, shape.length, plan.dropout)
    return Pooling(plan.dim, plan.dropout)
