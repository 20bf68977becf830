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
    """A recipe for one hypergraph over one node type."""

    name: str
    node: str
    pretrain: bool | None = field(default=None, kw_only=True)
    """Whether predicting its hyperedges is also an objective. `None` leaves that to the recipe."""

    def fit(self, train: Train) -> Any:
        """Learn what `apply` needs, such as bin edges. The result is saved with a run, as JSON."""
        return None

    @abstractmethod
    def apply(self, train: Train, fitted: Any) -> pd.DataFrame:
        """One row a membership: the node type's column, `hyperedge`, and optionally `weight` and
        `role` (`source` or `target`). Rows with no node or no hyperedge are skipped."""

    @property
    def hyperedge_type(self) -> str | None:
        """The node type that the hyperedges stand for, if any. They then take its numbers."""
        return None


@dataclass(frozen=True)
class FunctionTask(Task):
    function: Callable[[Train], pd.DataFrame]

    def apply(self, train: Train, fitted: None) -> pd.DataFrame:
        return self.function(train)

    def __call__(self, train: Train) -> pd.DataFrame:
        return self.function(train)


def task(
    node: str, *, name: str | None = None, pretrain: bool | None = None
) -> Callable[[Callable[[Train], pd.DataFrame]], FunctionTask]:
    """Make a task of a function from the training data to a frame of memberships."""
    if not isinstance(node, str):
        raise HyperrecError('@hr.task needs a node type, as in @hr.task(node="item")')

    def decorate(function: Callable[[Train], pd.DataFrame]) -> FunctionTask:
        return FunctionTask(name or function.__name__, node, function, pretrain=pretrain)

    return decorate
