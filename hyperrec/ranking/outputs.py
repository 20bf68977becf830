"""What a trained model leaves behind: enough to rank, with no model code."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
from scipy import sparse

from hyperrec.data import Feedback, Histories
from hyperrec.data.cuts import DAY
from hyperrec.data.groups import is_first

EVERYWHERE = "all"
"""The key of the model that answers where no scenario's own does."""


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

    def within(self, scenario: int) -> Vectors:
        """With the items and the `known` users of one scenario."""
        key = str(scenario)
        known = self.scenario_users.get(key, self.users["known"]) + self.shifts.get(key, 0)
        return replace(self.with_items_of(scenario), users=self.users | {"known": known})

    def with_items_of(self, scenario: int) -> Vectors:
        """With the item vectors of that scenario's own model, if it has one."""
        items = self.scenario_items.get(str(scenario), self.nodes["item"])
        return replace(self, nodes=self.nodes | {"item": items})


class Voting(NamedTuple):
    """How much each event of a history counts. By default each of its items counts once."""

    decay: float | None = None
    """An event counts this much less for each later one."""
    half_life: float | None = None
    """In days before the history's last event. With it, an item counts once a day."""
    interest: float | None = None
    """What a sign of interest counts, beside a target's 1."""

    def voters(self, histories: Histories) -> sparse.csr_array:
        """[queries, items]."""
        if self == Voting():
            return histories.liked
        now = None
        if self.half_life is not None and "time" in histories.columns:
            now = histories.columns["time"][histories.offsets[histories.query + 1] - 1]
        return histories.faded(1 if self.decay is None else self.decay, self.worth(histories, now))

    def worth(self, histories: Histories, now: np.ndarray | float | None) -> np.ndarray:
        """Of each event, by its kind and, unless `now` is `None`, by its age."""
        feedback = histories.feedback
        interest = 1 if self.interest is None else self.interest
        worth = np.where(feedback == Feedback.TARGET, 1.0, interest)
        if now is None or self.half_life is None:
            return worth
        time = histories.columns["time"]
        day = (time // DAY - time.min(initial=0) // DAY).astype(np.int64)
        once = is_first(histories.query, day, histories.item, feedback)
        return worth * once * 0.5 ** ((now - time) / DAY / self.half_life)


@dataclass(frozen=True)
class Counts:
    """An item's score is its prior plus its similarity to each item of the history."""

    prior: np.ndarray
    similarity: sparse.csr_array
    voting: Voting = field(default_factory=Voting)
    test_prior: np.ndarray | None = None
    """A trend as it stands at the test's cut, which has the validation period behind it."""

    def voters(self, histories: Histories) -> sparse.csr_array:
        """[queries, items]: the weight with which each item of a history votes."""
        return self.voting.voters(histories)

    def padded(self, items: int) -> Counts:
        """For a catalogue that has grown to so many items."""
        similarity = self.similarity.copy()
        similarity.resize((items, items))
        return Counts(np.pad(self.prior, (0, items - len(self.prior))), similarity, self.voting)

    def for_part(self, name: str) -> Counts:
        """As they rank for the `Histories` of that name."""
        if name == "test" and self.test_prior is not None:
            return replace(self, prior=self.test_prior)
        return self


Outputs = Vectors | Counts
