"""The interface of a model. Training, validation, serving and `update` all go through it."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from pydantic import BaseModel
from torch import Tensor, nn

from hyperrec.data.events import Events
from hyperrec.hypergraph import TypedHypergraph
from hyperrec.hypergraph.sparse import Pattern, SparseMatrix
from hyperrec.nn import IdTable
from hyperrec.nn.precision import on_device

if TYPE_CHECKING:
    from hyperrec.models.node_encoders import NodeEncoders


@dataclass
class GraphData:
    """All that a model reads of the nodes. As with PyG's `HeteroData`, each call is given it."""

    hypergraphs: TypedHypergraph
    inputs: Mapping[str, Any] = field(default_factory=dict)
    """By the name of a node encoder, its inputs. One that has none here adds nothing."""
    first: Mapping[str, int] = field(default_factory=dict)
    """By node type, the node that the inputs start with. An update has only the new nodes'."""
    earlier: Tensor | None = None
    """[items, d]: what the items before the first send to their hyperedges."""
    messages: dict[str, Any] = field(default_factory=dict)
    """By node type, the result of the last `Model.propagate`."""

    @cached_property
    def warm(self) -> Tensor:
        """[items]: true for those that have a training event."""
        return self.hypergraphs.interactions("item", keep=False).covered

    @cached_property
    def has_id(self) -> Tensor:
        """[items]: true for those whose ID vectors count. A trainer may set it to fewer."""
        return self.warm

    @cached_property
    def described(self) -> Tensor:
        """[items]: true for those that could be placed without their events. A trainer sets it."""
        return self.warm & False


class Items(NamedTuple):
    """The vectors of some items, each as [items, d]. Zeros say that nothing is known of one."""

    read: Tensor
    """What stands for it in a history."""
    scored: Tensor
    """What a user's vector is multiplied with."""
    sent: Tensor | None = None
    """What all items, from the number 0 on, send to their hyperedges, if new ones can hear it."""


class Queries(NamedTuple):
    """The moments at which users want a ranking. Each array is [queries]."""

    events: Events
    user: np.ndarray
    """-1 for someone of whom only the history is known."""
    scenario: np.ndarray
    """-1 for none."""
    warm: np.ndarray
    """Marks those that may hear from the user tasks which are built from events."""
    after: np.ndarray | None = None
    """The event that each one follows. By default each history is one query, and is read whole."""


class Users(NamedTuple):
    """The answer to some queries."""

    vectors: Tensor
    """[queries, d]."""
    blank: Tensor
    """[queries]: true where there was no event to read, and no task knows the user."""


class Model(nn.Module, ABC):
    """Weights that turn graphs and events into vectors. A score is `user · item.scored`.

    A model holds no data, so a run rebuilds it from its `config` and its `state_dict`.
    """

    config: BaseModel
    encoders: NodeEncoders
    scenario: int | None = None
    """The scenario whose events it reads in place of all, where a history has any."""

    @abstractmethod
    def encode_items(
        self, graphs: GraphData, nodes: Tensor | None = None, fold: int | None = None
    ) -> Items:
        """The vectors of some items, or of all.

        Args:
            graphs: the hypergraphs and the encoders' inputs.
            nodes: the items' numbers. They hear the messages of the last `propagate`. With `None`,
                it is all items from `graphs.first` on, and the model passes the messages itself.
            fold: the fold whose rows must not be read, in training.
        """

    @abstractmethod
    def encode_users(
        self, graphs: GraphData, items: Tensor, queries: Queries, features: Tensor | None = None
    ) -> Users:
        """The vectors of some queries.

        Args:
            graphs: it has the messages of the user tasks, unless no query is a known user's.
            items: [items, d], the `read` vectors that the events number.
            queries: the histories, and whose they are.
            features: [queries, d], the users' own from `encode_features`.
        """

    @abstractmethod
    def sent_by_users(self, items: Tensor, events: Events) -> Tensor:
        """[histories, d]: what each user sends to the user tasks. Without events it is zeros."""

    @abstractmethod
    def propagate(self, graphs: GraphData, node: str, x: Tensor, fold: int | None = None) -> None:
        """Pass `x`, [nodes, d], over the tasks of a node type, into `graphs.messages`."""

    @property
    @abstractmethod
    def user_tasks(self) -> list[str]:
        """The names of the tasks from which a known user hears."""

    def encode_features(
        self, graphs: GraphData, users: Tensor, warm: Tensor, fold: int | None = None
    ) -> Tensor | None:
        """[users, d] from the encoders of users, or `None` if it has none."""
        return None

    def encode_others(self, graphs: GraphData) -> dict[str, Tensor]:
        """By any other node type that it was trained on, all vectors, as [nodes, d]."""
        return {}

    @abstractmethod
    def shifts(self, scenario: np.ndarray) -> Tensor:
        """[len(scenario), d]: the part of a user's vector that each of some scenarios adds."""

    def id_tables(self) -> dict[str, IdTable]:
        """By node type, the tables that a warm start fills by the nodes' IDs."""
        return {}

    def hyperedge_tables(self) -> dict[str, nn.Parameter]:
        """By task, the learned vectors of its hyperedges. A warm start fills them by name."""
        return {}

    def parts(self) -> dict[str, list[nn.Parameter]]:
        """The other weights. A warm start copies a part that has the same name and shapes."""
        return {}


def bags(events: Events, items: Tensor) -> SparseMatrix:
    """[histories, items], with the events' weights. Times `items`, it gives each history's sum."""
    owner, item, weight = (
        on_device(x, items.device) for x in (events.owner, events.item, events.weight)
    )
    return Pattern(owner, item.long(), (len(events.lengths), len(items))).matrix(weight.float())
