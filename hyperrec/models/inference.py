"""A model beside the vectors that it gave the items: all that it takes to answer a history."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Self

import numpy as np
import torch
from torch import Tensor

from hyperrec.data import Histories
from hyperrec.data.events import Events
from hyperrec.hypergraph import TypedHypergraph
from hyperrec.models.base import GraphData, Model, Queries
from hyperrec.models.placing import place, popular_user, principal_axes
from hyperrec.nn.pieces import in_pieces
from hyperrec.nn.precision import on_device

_USERS_AT_ONCE = 8192


@dataclass(frozen=True)
class NodeStates:
    """What a model has computed of the nodes. It has no weights."""

    items: Tensor
    """[items, d]: the vectors that are scored and exported."""
    unplaced: Tensor
    """[items]: true for those of which nothing is known. They have the average vector."""
    read: Tensor
    """[items, d]: `Items.read`."""
    popular: Tensor
    """[d]: the fallback, a user whose scores follow the items' popularity."""
    basis: Tensor | None = None
    """[d, d]: the rotation from the model's columns to those of `items` and `popular`."""
    sent_by_items: Tensor | None = None
    sent_by_users: Tensor | None = None
    """[nodes, d]: what each sends to the hyperedges of the tasks, if the model has any."""
    user_features: Tensor | None = None
    """[users, d]: from `Model.encode_features`."""

    def arrays(self) -> dict[str, np.ndarray]:
        """Those that it has, by name."""
        tensors = {its.name: getattr(self, its.name) for its in fields(self)}
        return {name: x.cpu().numpy() for name, x in tensors.items() if x is not None}

    @classmethod
    def of(cls, arrays: Mapping[str, np.ndarray]) -> Self:
        """The inverse of `arrays`."""
        return cls(**{name: torch.from_numpy(array) for name, array in arrays.items()})

    def rotated(self, x: Tensor) -> Tensor:
        """Some of the model's [n, d], in the columns of `items`."""
        return x.float() if self.basis is None else x.float() @ self.basis


@dataclass(frozen=True)
class Inference:
    """The one way from a history to a user's vector, for validation, serving and updates.

    Args:
        model: in evaluation mode.
        states: of the graphs that it was trained on, and of any nodes that came since.
        graphs: gives those graphs. It is called only when a known user must hear a user task.
    """

    model: Model
    states: NodeStates
    graphs: Callable[[], GraphData]

    @classmethod
    @torch.no_grad()
    def of(cls, model: Model, graphs: GraphData, past: Events, popularity: Tensor) -> Inference:
        """Run a model over all nodes.

        Args:
            model: in evaluation mode.
            graphs: the hypergraphs and the encoders' inputs.
            past: each user's training events.
            popularity: [items], the number of each one's users.
        """
        read, scored, sent = model.encode_items(graphs)
        with torch.autocast(read.device.type, enabled=False):
            items, unplaced = _placed(scored.float(), graphs)
            states = NodeStates(items, unplaced, read, popular_user(items, popularity), None, sent)
        return cls(model, states, lambda: graphs)._with_users(graphs, past)

    @torch.no_grad()
    def extended(self, graphs: GraphData, known: Events) -> Inference:
        """With the nodes that an update adds. The old items' vectors stay, bit for bit.

        Args:
            graphs: the grown hypergraphs, and the inputs of the new nodes.
            known: the events of each new user.
        """
        old, graphs = self.states, replace(graphs, earlier=self.states.sent_by_items, messages={})
        if len(graphs.warm) > (count := len(old.items)):
            read, scored, sent = self.model.encode_items(graphs)
            items, lost = _placed(torch.cat([old.items, old.rotated(scored)]), graphs)
            read = torch.cat([old.read, read])
            read[count:] = _placed(read, graphs)[0][count:] * ~lost[count:, None]
            items[:count] = old.items
            unplaced = torch.cat([old.unplaced, lost[count:]])
            old = replace(old, items=items, unplaced=unplaced, read=read, sent_by_items=sent)
        return Inference(self.model, old, lambda: graphs)._with_users(graphs, known)

    def ordered(self) -> Inference:
        """With the columns turned so that the first ones tell the items apart best."""
        states, basis = self.states, principal_axes(self.states.items)
        turned = {"items": states.items @ basis, "popular": states.popular @ basis}
        return replace(self, states=replace(states, basis=basis, **turned))

    @torch.no_grad()
    def users(self, histories: Histories) -> tuple[np.ndarray, np.ndarray]:
        """[queries, d] vectors, and a mask of the queries that got the fallback.

        A query whose `user` is -1 is read from its events alone.
        """
        pieces = np.array_split(np.arange(len(histories)), len(histories) // _USERS_AT_ONCE + 1)

        def of(queries: np.ndarray) -> tuple[Tensor, Tensor]:
            some = histories.take(queries) if len(pieces) > 1 else histories
            return self.encode(Events.of(some), some.user, some.scenario)

        vectors, fallback = in_pieces(of, pieces)
        return vectors.cpu().numpy(), fallback.cpu().numpy()

    @torch.no_grad()
    def shifts(self, scenario: np.ndarray) -> Tensor:
        """[len(scenario), d]: what to add to a user who asks in each of some scenarios."""
        return self.states.rotated(self.model.shifts(scenario).to(self.states.items))

    @torch.no_grad()
    def encode(
        self, events: Events, user: np.ndarray, scenario: np.ndarray
    ) -> tuple[Tensor, Tensor]:
        """As `users`, in one piece. Each history has a `user` and a `scenario`, or -1 for none."""
        states, events = self.states, self._readable(events)
        features, graphs = None, _NO_GRAPHS
        if states.sent_by_users is not None and (user >= 0).any():
            graphs = self._with_messages
        if states.user_features is not None:
            rows = on_device(user, states.read.device)
            features = states.user_features[rows] * (rows >= 0)[:, None]
        queries = Queries(events, user, scenario, events.lengths > 0)
        vectors, blank = self.model.encode_users(graphs, states.read, queries, features)
        vectors = states.rotated(vectors)
        if blank.any():
            vectors = torch.where(blank[:, None], self.fallback(scenario), vectors)
        return vectors, blank

    def fallback(self, scenario: np.ndarray) -> Tensor:
        """[len(scenario), d]: the vector of someone of whom nothing is known, in each scenario."""
        return self.states.popular + self.shifts(scenario)

    def _readable(self, events: Events) -> Events:
        """Those on items of which anything is known, and in the model's scenario if any are."""
        events = events.where(self._known[events.item])
        if self.model.scenario is None:
            return events
        own = events.columns["scenario"] == self.model.scenario
        has_own = np.bincount(events.owner[own], minlength=len(events.lengths)) > 0
        return events.where(own | ~has_own[events.owner])

    def _with_users(self, graphs: GraphData, events: Events) -> Inference:
        """With the states of the users from `graphs.first` on, whose `events` these are."""
        old, events, added = self.states, self._readable(events), {}
        if not len(events.lengths):
            return self
        if self.model.user_tasks:
            added["sent_by_users"] = self.model.sent_by_users(old.read, events)
        warm = on_device(events.lengths > 0, old.read.device)
        users = torch.arange(len(warm), device=warm.device) + graphs.first.get("user", 0)
        if (features := self.model.encode_features(graphs, users, warm)) is not None:
            added["user_features"] = features
        elif old.user_features is not None:
            added["user_features"] = old.user_features.new_zeros(len(users), old.read.shape[1])
        for name, rows in added.items():
            before = getattr(old, name)
            added[name] = rows if before is None else torch.cat([before, rows])
        return replace(self, states=replace(old, **added))

    @cached_property
    def _known(self) -> np.ndarray:
        return self.states.read.any(1).cpu().numpy()

    @cached_property
    def _with_messages(self) -> GraphData:
        assert self.states.sent_by_users is not None
        graphs = replace(self.graphs(), messages={})
        self.model.propagate(graphs, "user", self.states.sent_by_users)
        return graphs


_NO_GRAPHS = GraphData(TypedHypergraph([], torch.device("cpu")))


def _placed(vectors: Tensor, graphs: GraphData) -> tuple[Tensor, Tensor]:
    return place(vectors, vectors.any(1), graphs.hypergraphs.over("item", keep=False).values())
