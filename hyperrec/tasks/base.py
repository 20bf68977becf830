"""The task interface, for built-in tasks and users' alike."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from hyperrec.data import Train
from hyperrec.errors import HyperrecError


@dataclass(frozen=True)
class Task(ABC):
    """A rule that turns the training data into one hypergraph over one node type.

    Subclass it and write `apply`, and also `fit` if something must be learned from the data first.
    For a plain function, `hr.task` is shorter.

    Args:
        name: how settings and results refer to it. No two tasks of a run may share one.
        node: the node type, such as `"item"` or `"user"`.
        pretrain: whether predicting its hyperedges is also an objective. `None` leaves that to the
            recipe.

    Example:
        >>> class SameGenre(hr.Task):
        ...     def apply(self, train, fitted):
        ...         return train.items[["item"]].assign(hyperedge=train.items["genre"])
        >>> hr.hypergraphs(data, [SameGenre("same_genre", "item")])["same_genre"]
        <Hypergraph: 40 nodes, 4 hyperedges, 40 memberships>
    """

    name: str
    node: str
    pretrain: bool | None = field(default=None, kw_only=True)

    def fit(self, train: Train) -> Any:
        """Learn what `apply` needs, such as the edges of bins.

        Args:
            train: the training part of the data.

        Returns:
            Anything that JSON can hold, since it is saved with a run; `None` by default.
        """
        return None

    @abstractmethod
    def apply(self, train: Train, fitted: Any) -> pd.DataFrame:
        """List the hypergraph's memberships.

        Args:
            train: the training part of the data.
            fitted: what `fit` returned.

        Returns:
            A row for each membership: the node type's column, `hyperedge`, and optionally `weight`
            and `role` (`source` or `target`). Rows with no node or no hyperedge are skipped.
        """

    @property
    def hyperedge_type(self) -> str | None:
        """The node type that the hyperedges stand for, if any. They then take its numbers."""
        return None


@dataclass(frozen=True)
class FunctionTask(Task):
    """What `hr.task` makes of a function. It can still be called as that function."""

    function: Callable[[Train], pd.DataFrame]

    def apply(self, train: Train, fitted: None) -> pd.DataFrame:
        return self.function(train)

    def __call__(self, train: Train) -> pd.DataFrame:
        return self.function(train)


def task(
    node: str, *, name: str | None = None, pretrain: bool | None = None
) -> Callable[[Callable[[Train], pd.DataFrame]], FunctionTask]:
    """Make a task of a function from the training data to a frame of memberships.

    The function takes a `Train`, and returns a frame as `Task.apply` does.

    Args:
        node: the node type, such as `"item"` or `"user"`.
        name: the task's name; the function's by default.
        pretrain: whether predicting its hyperedges is also an objective. `None` leaves that to the
            recipe.

    Returns:
        A decorator. Pass the task that it gives to `hr.fit`, in `plugins` or in `tasks`.

    Example:
        >>> @hr.task(node="user")
        ... def first_item(train):
        ...     first = train.interactions.drop_duplicates("user")
        ...     return pd.DataFrame({"user": first["user"], "hyperedge": first["item"]})
        >>> len(hr.hypergraphs(data, [first_item])["first_item"])  # a membership for each user
        60
    """
    if not isinstance(node, str):
        raise HyperrecError('@hr.task needs a node type, as in @hr.task(node="item")')

    def decorate(function: Callable[[Train], pd.DataFrame]) -> FunctionTask:
        return FunctionTask(name or function.__name__, node, function, pretrain=pretrain)

    return decorate
