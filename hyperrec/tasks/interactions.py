"""The recommendation hypergraphs."""

from dataclasses import dataclass

import pandas as pd

from hyperrec.data import Train
from hyperrec.tasks.base import Task


@dataclass(frozen=True)
class Interactions(Task):
    """The user-item graph as a hypergraph, from the events that show an interest.

    Args:
        node: over `"user"`, the users of one item are a hyperedge. Over `"item"`, the items of one
            user are.
    """

    @classmethod
    def both(cls) -> list[Interactions]:
        """The tasks `user.interactions` and `item.interactions`, in that order."""
        return [cls(f"{node}.interactions", node) for node in ("user", "item")]

    @property
    def hyperedge_type(self) -> str:
        return "item" if self.node == "user" else "user"

    def apply(self, train: Train, fitted: None) -> pd.DataFrame:
        events = train.positive.columns("user", "item", "weight")
        return events.rename(columns={self.hyperedge_type: "hyperedge"})
