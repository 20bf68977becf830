"""The links of the tasks that are built from events alone, and so follow every new event."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from hyperrec.data import Feedback, Histories
from hyperrec.data.groups import group_numbers, is_first, opens_run
from hyperrec.rerank.links import Link, Nearest, Table
from hyperrec.rerank.matrices import Csr, matrix, scaled, top, top_product, unit_mass
from hyperrec.rerank.regression import regression_links
from hyperrec.rerank.signals import Signals

_LINKS_IN_A_TABLE = 12_500_000
STRONGEST = 20
"""How many of an item's links lead on to a second hop."""
_MOST_MEMBERS = 500
"""Of a larger hyperedge only the latest members are linked, since its pairs grow as the square."""
_MOST_IN_A_STEP = 50
_MOST_IN_A_NEIGHBOUR = 300


def most_links(items: int) -> int:
    """How many of an item's links a table keeps. A huge catalogue has fewer, to fit in memory."""
    return int(np.clip(_LINKS_IN_A_TABLE // items, 25, 100))


class Events:
    """The events of a log that show an interest, in one scenario or in all."""

    def __init__(self, past: Histories, signals: Signals, scenario: int | None = None) -> None:
        rows = past.weight > 0
        if scenario is not None:
            rows &= past.columns["scenario"] == scenario
        self.user, self.item, self.items = past.query[rows], past.item[rows], past.num_items
        self.columns = {name: values[rows] for name, values in past.columns.items()}
        self.signals, self.whole = signals, scenario is None

    def links(self, kind: str, settings: Mapping[str, Any]) -> dict[str, Link]:
        """The links of a built-in task, by name.

        Args:
            kind: the task's class: `Interactions`, `Sessions`, `Windows` or `Neighbours`.
            settings: the task's fields.
        """
        nearest = {}
        if kind == "Interactions":
            tables = self._shared_users()
            nearest["nearest"] = _nearest(self._members(self.user, _MOST_IN_A_NEIGHBOUR))
        elif kind == "Sessions":
            tables = {"together": self._together(self._sessions(settings))}
        elif kind == "Windows":
            tables = self._near(settings["size"])
            if self.whole and not self.signals.baskets:
                nearest["nearest"] = _nearest(self._runs(2 * settings["size"]))
        else:
            tables = self._following(2 * settings["reach"], settings["targets"] == "after")
        return {**{name: Table(unit_mass(links)) for name, links in tables.items()}, **nearest}

    def _shared_users(self) -> dict[str, Csr]:
        found = {"users": self._together(self.user)}
        found["two hops"] = two_hops(found["users"], found["users"])
        if not self.signals.ordered:  # beside the links of an order, it adds nothing
            users = self._members(self.user, _MOST_MEMBERS)
            sizes = np.diff(users.indptr).clip(1)
            found["regression"] = regression_links(scaled(users, sizes**-0.25))
        if self.signals.kinds:
            buyer = np.where(self.columns["feedback"] == Feedback.TARGET, self.user, -1)
            found["buyers"] = self._together(self.user, buyer)
        return found

    def _together(self, group: np.ndarray, receiving_group: np.ndarray | None = None) -> Csr:
        """Cosines of the items' groups, in which a large group says less of each pair."""
        sending = receiving = self._members(group, _MOST_MEMBERS)
        if receiving_group is not None:
            receiving = self._members(receiving_group, _MOST_MEMBERS)
            receiving.resize(sending.shape)
        sizes = np.diff(sending.indptr).clip(1) ** -0.5
        return top_product(
            scaled(sending, sizes, _damping(sending, 0.5)).T.tocsr(),
            scaled(receiving, None, _damping(receiving, 0.4)),
            k=most_links(self.items),
        )

    def _runs(self, size: int) -> Csr:
        """[runs, items]: of consecutive events, each run overlapping the next by half."""
        place = np.arange(len(self.user)) - np.searchsorted(self.user, self.user)
        halves = (group_numbers(self.user, (place + shift) // size) for shift in (0, size // 2))
        return sparse.vstack([self._members(run, size) for run in halves], format="csr")

    def _following(self, reach: int, forward: bool) -> dict[str, Csr]:
        """The next step's items, and those of the steps up to `reach`, by 1 / distance."""
        spans = {"next": range(1, 2), "later": range(2, reach + 1)}
        if not self.whole or self.signals.baskets:
            spans = {"later": range(1, reach // (2 if self.signals.baskets else 1) + 1)}
        direction = 1 if forward else -1
        return {name: self._stepping([direction * d for d in span]) for name, span in spans.items()}

    def _near(self, size: int) -> dict[str, Csr]:
        near = self._stepping([d for d in range(1 - size, size) if d or self.signals.baskets])
        return {"near": near} | ({"two hops": two_hops(near, near)} if self.whole else {})

    def _stepping(self, distances: list[int]) -> Csr:
        """From each item to the items so many steps on, each counting 1 / distance."""
        steps, owner = self._steps
        start = np.tile(np.arange(len(owner)), len(distances))
        distance = np.repeat(np.array(distances, np.int64), len(owner))
        end = start + distance
        linked = (end >= 0) & (end < len(owner)) & (owner.take(end, mode="clip") == owner[start])
        weights = 1 / np.abs(distance[linked]).clip(1)
        band = matrix(start[linked], end[linked], (len(owner),) * 2, weights)
        sending = scaled(steps, None, _damping(steps, 0.5)).T.tocsr()
        return top_product(
            sending, band, scaled(steps, None, _damping(steps, 0.2)), k=most_links(self.items)
        )

    @cached_property
    def _steps(self) -> tuple[Csr, np.ndarray]:
        """[steps, items], and each step's user."""
        opens = opens_run(self.user, self.columns["step"])
        steps = self._members(np.cumsum(opens) - 1, _MOST_IN_A_STEP)[: np.count_nonzero(opens)]
        return scaled(steps, np.diff(steps.indptr).clip(1) ** -0.5), self.user[opens]

    def _sessions(self, settings: Mapping[str, Any]) -> np.ndarray:
        """Each event's hyperedge, or -1."""
        if column := settings["column"]:
            label = self.columns.get(column, np.full(len(self.user), -1))
            return np.where(label < 0, -1, group_numbers(self.user, label))
        pause = np.diff(self.columns["time"], prepend=0) > 60 * settings["pause_minutes"]
        return np.cumsum(opens_run(self.user) | pause) - 1

    def _members(self, group: np.ndarray, most: int) -> Csr:
        """[groups, items], with 1 for each of a group's latest items. The group -1 is none."""
        shape = int(group.max(initial=0)) + 1, self.items
        group, item = group[group >= 0][::-1], self.item[group >= 0][::-1]
        latest = is_first(group, item)
        lateness = 1 / np.arange(1, np.count_nonzero(latest) + 1)
        members = top(matrix(group[latest], item[latest], shape, lateness), most)
        members.data[:] = 1
        return members


def _nearest(members: Csr) -> Nearest:
    sizes = np.diff(members.indptr)
    members = scaled(members, sizes.clip(1) ** -0.5 * (sizes > 1))
    members.eliminate_zeros()
    joining = scaled(members, None, _damping(members, 0.2)).T.tocsr()
    return Nearest(top(joining, _MOST_IN_A_NEIGHBOUR), members)


def two_hops(first: Csr, second: Csr) -> Csr:
    """Over each item's strongest links in the first table, and then over theirs in the second."""
    return top_product(top(first, STRONGEST), top(second, STRONGEST), k=most_links(second.shape[1]))


def _damping(members: Csr, power: float) -> np.ndarray:
    """For each item: the more groups it is in, the less each of them says of it."""
    return np.bincount(members.indices, minlength=members.shape[1]).clip(1) ** -power
