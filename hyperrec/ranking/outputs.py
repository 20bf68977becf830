"""What a trained model leaves behind: enough to rank, with no model code."""

from dataclasses import dataclass, field, replace

import numpy as np
from scipy import sparse

from hyperrec.data import Histories


@dataclass(frozen=True)
class Vectors:
    """Scores are dot products."""

    nodes: dict[str, np.ndarray]
    """By node type. Users are apart, because their vectors depend on the history read."""
    unplaced: dict[str, np.ndarray]
    """By node type, marks the nodes of which nothing is known. They have the average vector."""
    users: dict[str, np.ndarray]
    """By name of a `Histories`, a row for each of its queries."""
    fallback: dict[str, np.ndarray]
    """Likewise, marks the queries of which nothing is known. Their vector ranks by popularity."""
    shifts: dict[str, np.ndarray] = field(default_factory=dict)
    """By a scenario's number, one vector to add to the `known` users when they ask there."""
    scenario_items: dict[str, np.ndarray] = field(default_factory=dict)
    """By the number of a scenario that has a model of its own, that model's items."""
    scenario_users: dict[str, np.ndarray] = field(default_factory=dict)
    """Likewise, its `known` users. A held-out query's row in `users` is already its scenario's."""

    def within(self, scenario: int) -> "Vectors":
        """With the items and the `known` users of one scenario."""
        key = str(scenario)
        known = self.scenario_users.get(key, self.users["known"]) + self.shifts.get(key, 0)
        return replace(self.with_items_of(scenario), users=self.users | {"known": known})

    def with_items_of(self, scenario: int) -> "Vectors":
        items = self.scenario_items.get(str(scenario), self.nodes["item"])
        return replace(self, nodes=self.nodes | {"item": items})


@dataclass(frozen=True)
class Counts:
    """An item's score is its prior plus its similarity to each item of the history."""

    prior: np.ndarray
    similarity: sparse.csr_array
    decay: float | None = None
    """An event counts this much less for each later one. With `None`, each item counts once."""

    def voters(self, histories: Histories) -> sparse.csr_array:
        return histories.seen if self.decay is None else histories.faded(self.decay)


Outputs = Vectors | Counts
