"""The default model: encoders give the nodes features, and TA layers fuse them over the tasks."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from hyperrec.data.events import NOTHING, Events
from hyperrec.errors import HyperrecError
from hyperrec.models.base import GraphData, Items, Model, Queries, Users, bags
from hyperrec.models.fused.config import FusedConfig
from hyperrec.models.fused.correction import Correction
from hyperrec.models.fused.task_layers import TaskLayers
from hyperrec.models.node_encoders import NodeEncoders
from hyperrec.models.plugged import conv_named
from hyperrec.nn import IdTable
from hyperrec.nn.pieces import in_pieces
from hyperrec.nn.precision import on_device, working_type
from hyperrec.plugins import Plugin, blamed

_AT_ONCE = 4096
"""Nodes outside training: few enough for the caches."""
_USER_FEATURES = 0.1
"""Beside the unit state of a history, they start small."""
_OWN_ITEMS = 0.2
"""The weight of a history's mean item, where training could not teach how to read histories."""


class FusedModel(Model):
    """For an item's features x, which are its ID vector plus those of the node encoders:

        read   = TA(x, item tasks)                       what a history is made of
        scored = TA'(x, item tasks)                      what is ranked
        user   = (TA''(history encoder(read, ...), user tasks) + the scenario's vector) / τ

    Each TA layer's result has the length 1. An item needs two vectors, since what follows it
    matters in one and what leads to it in the other. Outside training, a `Correction` follows.
    The TA layer is UPRTH's (https://arxiv.org/abs/2310.13286).

    Args:
        config: its sizes, tasks and encoders.
        plugins: the user's classes and convolutions that the config names. Any that is missing is
            left out, and without its history encoder the model cannot read a history.
    """

    config: FusedConfig

    def __init__(self, config: FusedConfig, plugins: Sequence[Plugin] = ()) -> None:
        super().__init__()
        self.config, self.scenario, dim = config, config.scenario, config.dim
        self.encoders = NodeEncoders(config.encoders, plugins)
        reserved = sum(encoder.reserved for _, encoder in self.encoders.named("item"))
        width, (items, *others), large = dim - reserved, config.nodes.values(), config.large_table
        ids = IdTable(items, width, 0.3 / width**0.5, items > large)
        self.tables = nn.ModuleList([ids, *(IdTable(n, dim, sparse=n > large) for n in others)])
        gammas, conv = {"items, as read": 1.0, "items, as scored": 1.0}, config.conv
        self.item_layers = TaskLayers(config, "item", gammas, conv_named(conv, plugins))
        self.history = config.history.build("history encoder", plugins)
        self.user_layers = TaskLayers(config, "user", {"users": 0.3})
        self.scenario_vectors = nn.Parameter(torch.zeros(config.scenarios, dim))
        self.correction = None
        if config.distilled:
            self.correction = Correction(items, dim, config.reads_order, ids.sparse)
        if self.history is not None:
            self.history.shuffled = config.shuffle_histories

    def encode_items(
        self, graphs: GraphData, nodes: Tensor | None = None, fold: int | None = None
    ) -> Items:
        """See `Model.encode_items`.

        In training, some items go without their ID vectors, which would only memorise. Most of
        those also go without their events, and so teach the model to place a new item.
        """
        if nodes is None:
            return self._encode_all_items(graphs)
        ids, warm = graphs.has_id[nodes].float(), graphs.warm[nodes]
        if self.training:
            # One draw for both, so that an item which poses as new has no ID vector either.
            draw = torch.rand(len(nodes), device=nodes.device)
            rate = self.config.id_dropout / (4 if self.ids_stand_alone else 1)
            ids *= (draw >= rate) / (1 - rate)
            warm = warm & (draw >= self.config.dropout * graphs.described[nodes])
        x = self._item_features(graphs, nodes, ids, warm, fold)
        read, scored = self.item_layers(x, nodes, warm, graphs.messages.get("item"))
        read = read if self.config.has_histories else scored
        if correction := self._trained_correction:
            scored = correction.items(scored, nodes)
        return Items(read, scored)

    def encode_users(
        self, graphs: GraphData, items: Tensor, queries: Queries, features: Tensor | None = None
    ) -> Users:
        """See `Model.encode_users`. A score with these vectors is a logit."""
        (events, user, scenario, warm, after), config = queries, self.config
        last, heard = events.last if after is None else after, graphs.messages.get("user")
        users, hears, has_events = (on_device(x, items.device) for x in (user, warm, last >= 0))
        after = after if config.has_histories else np.full_like(last, NOTHING)
        x = self._states(items, events, after)
        if features is not None:
            x = x + _USER_FEATURES * features.to(x)
        (x,) = self.user_layers(x, users, hears & config.has_histories, heard)
        if not (config.has_histories or self.training):
            x = x + _OWN_ITEMS * F.normalize(bags(events, items) @ items.float())
        x = x / config.temperature
        if correction := self._trained_correction:
            x = correction.users(x.float(), correction.weights(events, last))
        known = has_events | self.user_layers.described(users, heard)
        known = known if features is None else known | features.any(1)
        return Users(x + self.shifts(scenario).to(x), ~known)

    def propagate(self, graphs: GraphData, node: str, x: Tensor, fold: int | None = None) -> None:
        """See `Model.propagate`."""
        graphs.messages.pop(node, None)  # before their successors take as much memory
        layers = self.item_layers if node == "item" else self.user_layers
        graphs.messages[node] = layers.propagate(graphs.hypergraphs, x, fold)

    def sent_by_items(self, graphs: GraphData, fold: int | None = None) -> Tensor:
        """[items, d]: what the items send to their hyperedges, which is x at the length 1."""

        def of(nodes: Tensor) -> list[Tensor]:
            x = self._item_features(graphs, nodes, graphs.has_id[nodes], graphs.warm[nodes], fold)
            return [F.normalize(x)]

        (sent,) = _for_each_item(graphs, of)
        return sent if graphs.earlier is None else torch.cat([graphs.earlier, sent])

    def sent_by_users(self, items: Tensor, events: Events) -> Tensor:
        """See `Model.sent_by_users`."""
        has_events = on_device(events.lengths > 0, items.device)
        return self._states(items, events, None) * has_events[:, None]

    def encode_features(
        self, graphs: GraphData, users: Tensor, warm: Tensor, fold: int | None = None
    ) -> Tensor | None:
        """See `Model.encode_features`."""
        return self.encoders(graphs, "user", users, warm, fold, self.config.dim)

    def encode_others(self, graphs: GraphData) -> dict[str, Tensor]:
        """The ID vectors of the other node types, at the length 1."""
        tables = self.id_tables()
        return {node: F.normalize(table()) for node, table in tables.items() if node != "item"}

    def shifts(self, scenario: np.ndarray) -> Tensor:
        """See `Model.shifts`. One that training never saw has none."""
        count = self.config.scenarios
        rows = on_device(np.where(scenario < count, scenario + 1, 0), self.scenario_vectors.device)
        table = F.pad(self.scenario_vectors, (0, 0, 1, 0)) / self.config.temperature
        return F.embedding(rows.long(), table)

    @property
    def ids_stand_alone(self) -> bool:
        """Whether the ID vectors have columns of their own, which no task fills either."""
        return self.id_tables()["item"].dim < self.config.dim and not self.item_layers.tasks

    @property
    def user_tasks(self) -> list[str]:
        """See `Model.user_tasks`."""
        return self.user_layers.tasks

    def id_tables(self) -> dict[str, IdTable]:
        """See `Model.id_tables`."""
        return dict(zip(self.config.nodes, self.tables, strict=True))  # type: ignore[arg-type]

    def hyperedge_tables(self) -> dict[str, nn.Parameter]:
        """See `Model.hyperedge_tables`."""
        readers = self.item_layers.reader, self.user_layers.reader
        return {t: table for r in readers for t, table in zip(r.learned, r.hyperedges, strict=True)}

    def parts(self) -> dict[str, list[nn.Parameter]]:
        """See `Model.parts`."""
        history, parts = self.history, self.encoders.parts()
        name = f"history encoder: {history.variant or self.config.history.name}"
        parts[name] = [p for p in history.parameters() if p not in history.frozen]
        for layers in (self.item_layers, self.user_layers):
            if layers.tasks:
                parts[f"{layers.node} TA layers: {layers.tasks}"] = layers.shared_weights()
        return parts

    @property
    def _trained_correction(self) -> Correction | None:
        """It is left out in training mode, where the network learns or its own stage applies it."""
        return None if self.correction is None or self.correction.training else self.correction

    def _encode_all_items(self, graphs: GraphData) -> Items:
        self.encoders.refresh(graphs)
        sent = self.sent_by_items(graphs) if self.item_layers.tasks else None
        if sent is not None:
            self.propagate(graphs, "item", sent)
        read, scored = _for_each_item(graphs, lambda nodes: self.encode_items(graphs, nodes)[:2])
        graphs.messages.pop("item", None)
        return Items(read, scored, sent)

    def _item_features(
        self, graphs: GraphData, nodes: Tensor, ids: Tensor, warm: Tensor, fold: int | None
    ) -> Tensor:
        """The x of some items. `ids` is a factor on each one's ID vector, which a new one lacks."""
        table, dim = self.id_tables()["item"], self.config.dim
        x = table(nodes.clamp(max=table.num_nodes - 1)) * ids[:, None]
        x = F.pad(working_type(x), (0, dim - table.dim))
        more = self.encoders(graphs, "item", nodes, warm, fold, dim)
        return x if more is None else x + more.to(x)

    def _states(self, items: Tensor, events: Events, after: np.ndarray | None) -> Tensor:
        if (history := self.history) is None:
            raise HyperrecError(
                f"to read a history, this run needs its encoder {self.config.history.name}; "
                "pass its file with --plugin, or as plugins="
            )
        with blamed(history):
            return history.states(items, events) if after is None else history(items, events, after)


def _for_each_item(
    graphs: GraphData, vectors: Callable[[Tensor], Sequence[Tensor]]
) -> list[Tensor]:
    """Some vectors of all the items that the inputs describe, computed a few at a time."""
    first = graphs.first.get("item", 0)
    rows = torch.arange(len(graphs.warm) - first, device=graphs.warm.device)
    return in_pieces(lambda some: vectors(some + first), rows.split(_AT_ONCE))
