"""The hypergraphs as they stand at one moment, laid out for ranking. It holds no weights."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from hyperrec.data import Histories
from hyperrec.data.dataset import ANY_SCENARIO
from hyperrec.rerank import task_links
from hyperrec.rerank.event_links import Events, most_links, two_hops
from hyperrec.rerank.links import Link, Table
from hyperrec.rerank.matrices import Csr, empty, matrix, scaled, top, top_sum, unit_mass
from hyperrec.rerank.signals import Signals
from hyperrec.rerank.task_links import Incidence
from hyperrec.rerank.trends import item_facts
from hyperrec.tasks import Memberships
from hyperrec.tasks.records import TaskRecord

OWN = "user.interactions"
"""The task whose hyperedge, an item's users, says how often and how lately this user had it."""
COMPOSED = "paths over two tasks"
"""Stands for the paths that cross a task of events and a task of attributes."""
SHARED, THEN_ALIKE = "shared", "after, then alike"
"""The names of the links that can reach an item with no events."""
_MOST_NEW = 0.25
"""Of the items with events."""
_BEST_SELLERS = 30
"""Of each hyperedge, for retrieval."""


@dataclass(frozen=True)
class LiveGraph:
    """What the reranker reads of a log at one time: the items' trends, and each task's links."""

    now: float
    """The time of the log's last event."""
    facts: np.ndarray
    """[items, facts], as `item_facts` gives them."""
    events: Csr
    """[scenarios + 1, items]: the events in each scenario, and in the last row those in all."""
    links: dict[str, dict[str, Link]]
    """By task and by name, the links between items."""
    groups: dict[str, tuple[Csr, Table]]
    """By task over users, each user's hyperedges, and the items of each hyperedge's members."""
    votes: Csr
    """[items, items]: a fixed sum of links, which retrieves candidates."""
    top_members: tuple[Csr, Csr]
    """Each item's hyperedges, and each hyperedge's best-sellers, which are candidates too."""

    @property
    def num_items(self) -> int:
        """The size of the catalogue, with the items that have no event."""
        return len(self.facts)

    @cached_property
    def is_new(self) -> np.ndarray:
        """Marks the items that have no event."""
        return self.events[[ANY_SCENARIO]].toarray()[0] == 0

    def affinity(self, scenario: np.ndarray, item: np.ndarray) -> np.ndarray:
        """For each pair, the chance that the item is on offer in the scenario.

        That is the share of its events which are there. An item with no events is taken to be new,
        unless there are so many that most of them must be dead stock.
        """
        is_new = self.is_new[item]
        offered = np.where(is_new, self._share_on_offer, 1).astype(np.float32)
        if (scenario == ANY_SCENARIO).all():
            return offered
        sizes, everywhere = self._totals
        usual = (sizes[scenario] + 1) / (sizes[ANY_SCENARIO] + 1)
        there = self.events[scenario % self.events.shape[0], item]
        return offered * ((there + 0.05 * usual) / (everywhere[item] + 0.05)).astype(np.float32)

    @cached_property
    def _share_on_offer(self) -> float:
        return min(_MOST_NEW * np.count_nonzero(~self.is_new) / max(self.is_new.sum(), 1), 1)

    def best_sellers(self, scenario: int) -> np.ndarray:
        """All items, by what they sell now in a scenario."""
        if scenario not in self._orders:
            items = np.random.default_rng(0).permutation(self.num_items)  # a tie favours no ID
            selling = self.facts[items, 0] * self.affinity(np.full(len(items), scenario), items)
            self._orders[scenario] = items[np.argsort(-selling, kind="stable")]
        return self._orders[scenario]

    @cached_property
    def _orders(self) -> dict[int, np.ndarray]:
        return {}

    @cached_property
    def _totals(self) -> tuple[np.ndarray, np.ndarray]:
        return self.events.sum(1), self.events[[ANY_SCENARIO]].toarray()[0]


@dataclass
class GraphBuilder:
    """Lays out the same tasks for one moment after another. What has not changed is reused."""

    signals: Signals
    tasks: Sequence[TaskRecord]
    scenarios: Sequence[str]
    _kept: dict[str, tuple[Sequence[Memberships], Any]] = field(default_factory=dict)

    def build(self, past: Histories, members: Mapping[str, Memberships]) -> LiveGraph:
        """The graph of some events.

        Args:
            past: a query for each user, with the events that the links and trends may see.
            members: by name, the memberships of the tasks that are not live. A task that is
                missing has no hyperedges at this moment.
        """
        items, facts = past.num_items, item_facts(past, self.signals)
        links, groups, given = self._event_links(past), {}, {}
        tables = {task: _tables(its) for task, its in links.items()}
        votes = [(1 / len(its) / len(tables), m) for its in tables.values() for m in its]
        for task in (task for task in self.tasks if not task.is_live):
            its = members.get(task.name, _NO_MEMBERS)
            if task.node == "user":
                groups[task.name] = task_links.user_link(Incidence.of(its, len(past)), past.liked)
            else:
                given[task.name], link = self._reused(task.name, [its], _item_link, its, items)
                links[task.name] = {SHARED: link}

        top_members = empty(items, 1), empty(1, items)
        if given:
            inputs = [members.get(name, _NO_MEMBERS) for name in given]
            alike = self._reused(COMPOSED, inputs, task_links.alike, [*given.values()])
            links[COMPOSED] = self._composed(alike, tables)
            votes += [(0.3, alike), *((0.15, m) for m in _tables(links[COMPOSED]))]
            top_members = _top_members([*given.values()], facts[:, 0])
        all_votes = top_sum(votes, 2 * most_links(items))
        events = self._events_by_scenario(past)
        return LiveGraph(past.end, facts, events, links, groups, all_votes, top_members)

    @property
    def alike(self) -> Csr | None:
        """[items, items]: as of the last `build`, each item's nearest ones by the given tasks."""
        return self._kept.get(COMPOSED, (None, None))[1]

    def _event_links(self, past: Histories) -> dict[str, dict[str, Link]]:
        logs: dict[str | None, Events] = {}
        found = {}
        for task in (task for task in self.tasks if task.is_live and task.node == "item"):
            assert task.settings is not None
            if (name := task.settings.get("scenario")) not in logs:
                number = None if name is None else self.scenarios.index(name)
                logs[name] = Events(past, self.signals, number)
            found[task.name] = logs[name].links(task.kind, task.settings)
        return found

    def _composed(self, alike: Csr, tables: Mapping[str, list[Csr]]) -> dict[str, Link]:
        """What follows the items that are like this one, and what is like those that follow it."""
        after = tables["item.interactions"][0]
        for task in self.tasks:
            settings = task.settings or {}
            if settings.get("targets") == "after" and settings["scenario"] is None:
                after = sum(tables[task.name], after)
        paths = {"alike, then after": (alike, after), THEN_ALIKE: (after, alike)}
        return {name: Table(unit_mass(two_hops(*path))) for name, path in paths.items()}

    def _events_by_scenario(self, past: Histories) -> Csr:
        liked, count = past.weight > 0, len(self.scenarios)
        item = past.item[liked]
        rows = [np.full(len(item), count), *([past.columns["scenario"][liked]] if count else [])]
        return matrix(np.concatenate(rows), np.tile(item, len(rows)), (count + 1, past.num_items))

    def _reused(
        self, name: str, inputs: Sequence[Memberships], make: Callable[..., Any], *arguments: Any
    ) -> Any:
        before = self._kept.get(name)
        if not before or any(x is not y for x, y in zip(before[0], inputs, strict=True)):
            self._kept[name] = inputs, make(*arguments)
        return self._kept[name][1]


_NO_MEMBERS = Memberships(np.empty(0, np.int32), np.empty(0, np.int32), None, None)


def _tables(links: Mapping[str, Link]) -> list[Csr]:
    return [link.links for link in links.values() if isinstance(link, Table)]


def _item_link(members: Memberships, items: int) -> tuple[Incidence, Link]:
    cosines = Incidence.of(members, items).for_cosines()
    return cosines, task_links.item_link(cosines)


def _top_members(tasks: Sequence[Incidence], selling: np.ndarray) -> tuple[Csr, Csr]:
    sending, receiving = (sparse.hstack(sides, format="csr") for sides in zip(*tasks, strict=True))
    members = scaled(receiving.T.tocsr(), None, selling + 0.1 / len(selling))
    members = top(scaled(members, 1 / members.sum(1).clip(1e-30)), _BEST_SELLERS)
    sending = top(sending, 8)
    return scaled(sending, 1 / sending.sum(1).clip(1e-30)), members
