"""The events that a model reads to make a user's vector, and the items that it should then find."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from hyperrec.data.cuts import DAY
from hyperrec.data.dataset import ANY_SCENARIO
from hyperrec.data.feedback import Feedback
from hyperrec.data.groups import group_numbers, opens_run
from hyperrec.data.ranges import ranges
from hyperrec.data.split import Part, Split


@dataclass(frozen=True)
class Histories:
    """One query for each user and scenario. Query q owns `item[offsets[q]:offsets[q + 1]]`."""

    user: np.ndarray
    scenario: np.ndarray
    """An index into the data set's scenarios, or `ANY_SCENARIO`."""
    offsets: np.ndarray
    item: np.ndarray
    """Oldest first."""
    weight: np.ndarray
    """0 for an event that shows no interest, such as a return."""
    target_query: np.ndarray
    target_item: np.ndarray
    num_items: int
    event_row: np.ndarray | None = None
    """Each event's row of the interactions. A saved run does not keep it."""
    target_row: np.ndarray | None = None
    """Likewise each target's, unless the queries are a sample."""
    columns: Mapping[str, np.ndarray] = field(default_factory=dict)
    """What else is known of each event, as `event_columns` gives it."""

    def __len__(self) -> int:
        return len(self.user)

    @cached_property
    def query(self) -> np.ndarray:
        """The query that owns each event."""
        return np.repeat(np.arange(len(self)), np.diff(self.offsets))

    @cached_property
    def empty(self) -> np.ndarray:
        """Marks the queries that have nothing to read."""
        return np.diff(self.offsets) == 0

    @cached_property
    def feedback(self) -> np.ndarray:
        """Each event's `Feedback`. An event of which nothing else is known is a target."""
        return self.columns.get("feedback", np.full(len(self.item), Feedback.TARGET, np.int8))

    @cached_property
    def seen(self) -> sparse.csr_array:
        """[queries, items], with 1 for what a user has or has turned down. Masking hides these."""
        return self._items(np.isin(self.feedback, [Feedback.TARGET, Feedback.NEGATIVE]))

    @cached_property
    def liked(self) -> sparse.csr_array:
        """[queries, items], with 1 for what a user has or has shown an interest in."""
        return self._items(self.weight > 0)

    def masked(self, mask_seen: bool) -> sparse.csr_array | None:
        """[queries, items], with an entry for each item that a held-out query is not offered.

        Where the split took each target's views along, an item that was only viewed can be no
        target. Offering it would be right in a shop and wrong here, so no model is scored on it.
        """
        if "ruled_out" not in self.columns:
            return self.seen if mask_seen else None
        viewed = self._items(self.columns["ruled_out"])
        return self.seen + viewed if mask_seen else viewed > self.seen

    def _items(self, events: np.ndarray) -> sparse.csr_array:
        return indicator(self.query[events], self.item[events], (len(self), self.num_items))

    def faded(self, decay: float, scale: np.ndarray | float = 1) -> sparse.csr_array:
        """Like `liked`, but an event counts `decay` times less for each one that came after it.

        `scale` is a factor on each event's weight.
        """
        counted = np.cumsum(self.weight > 0)
        age = counted[self.offsets[self.query + 1] - 1] - counted
        weight = (scale * self.weight * decay**age).astype(np.float32)
        return sparse.csr_array((weight, (self.query, self.item)), (len(self), self.num_items))

    def steps_back(self, among: np.ndarray | bool = True) -> np.ndarray:
        """For each event, the later steps of its history that show an interest, `among` some."""
        counts = np.flatnonzero((self.weight > 0) & among)
        opens = np.zeros(len(self.item), bool)
        opens[counts] = opens_run(self.query[counts], self.columns["step"][counts])
        step = np.cumsum(opens)
        return step[self.offsets[self.query + 1] - 1] - step

    def sample(self, most: int) -> Histories:
        """At most so many of the queries, always the same ones."""
        if len(self) <= most:
            return self
        return self.take(np.sort(np.random.default_rng(0).permutation(len(self))[:most]))

    def take(self, queries: np.ndarray) -> Histories:
        """The queries with these numbers, in that order, with their events and their targets."""
        lengths, targets = np.diff(self.offsets)[queries], self.targets[queries].tocoo()
        events = ranges(self.offsets[queries], lengths)
        return Histories(
            self.user[queries],
            self.scenario[queries],
            np.append(0, np.cumsum(lengths)),
            self.item[events],
            self.weight[events],
            targets.row,
            targets.col,
            self.num_items,
            None if self.event_row is None else self.event_row[events],
            columns=_taken(self.columns, events),
        )

    def of_users(self, users: np.ndarray) -> Histories:
        """These queries without their targets. The number -1 gives one with no events."""
        starts, lengths = (
            self.offsets[users],
            (self.offsets[users + 1] - self.offsets[users]).clip(0),
        )
        events, none = ranges(starts, lengths), np.empty(0, np.int64)
        offsets, columns = np.append(0, np.cumsum(lengths)), _taken(self.columns, events)
        read = self.item[events], self.weight[events], none, none, self.num_items
        return Histories(users, self.scenario[users], offsets, *read, columns=columns)

    def asking_in(self, scenario: int) -> Histories:
        """The same queries, all in one scenario."""
        return replace(self, scenario=np.full(len(self), scenario))

    def followed_by(self, later: Histories) -> Histories:
        """Each query with the events of the same query in `later` after its own."""
        order = np.argsort(np.append(self.query, later.query), kind="stable")
        added = dict(later.columns)
        if "step" in added:
            added["step"] = added["step"] + self.columns["step"].max(initial=0) + 1
        ours = {"feedback": self.feedback, **self.columns}
        return replace(
            self,
            offsets=self.offsets + later.offsets,
            item=np.append(self.item, later.item)[order],
            weight=np.append(self.weight, later.weight)[order],
            event_row=None,
            columns={name: np.append(x, added[name])[order] for name, x in ours.items()},
        )

    @cached_property
    def end(self) -> float:
        """The time of the last event. A few that are dated far ahead do not move it."""
        if not len(times := self.columns.get("time", np.empty(0))):
            return 0
        middle, late = np.quantile(times, [0.5, 0.99], method="lower")
        return float(times[times <= late + max(late - middle, 30 * DAY)].max())

    @cached_property
    def targets(self) -> sparse.csr_array:
        """[queries, items], with 1 for each item that the query should find."""
        return indicator(self.target_query, self.target_item, (len(self), self.num_items))

    @classmethod
    def of_events(
        cls,
        query: np.ndarray,
        item: np.ndarray,
        weight: np.ndarray,
        shape: tuple[int, int],
        columns: Mapping[str, np.ndarray] | None = None,
    ) -> Histories:
        """With no targets. The events are sorted by query, and `shape` counts queries and items."""
        users, none = np.arange(shape[0]), np.empty(0, dtype=np.int64)
        offsets = np.searchsorted(query, np.arange(shape[0] + 1))
        scenario, rows = np.full(shape[0], ANY_SCENARIO), np.arange(len(item))
        if columns:
            weight = weight * (columns["feedback"] >= Feedback.INTEREST)
        return cls(
            users, scenario, offsets, item, weight, none, none, shape[1], rows, None, columns or {}
        )

    @classmethod
    def known(cls, split: Split, rows: np.ndarray | slice = slice(None)) -> Histories:
        """Every user with every known row, as `recommend` and `export` read them, or with some."""
        data = split.data
        user, item, weight = (x[rows] for x in (data.user_num, data.item_num, data.weights))
        shape = len(data.users), len(data.items)
        return cls.of_events(user, item, weight, shape, _taken(data.event_columns, rows))

    @classmethod
    def held_out(cls, split: Split, part: Part, targets: np.ndarray | None = None) -> Histories:
        """The users with targets in `part`, each reading the parts before it.

        `targets` marks the rows to ask for, in place of the split's own.
        """
        data, scenario = split.data, split.data.scenario_num
        asked = np.flatnonzero(split.rows(part) & (split.targets if targets is None else targets))
        target_query = group_numbers(data.user_num[asked], scenario[asked])
        first = asked[np.unique(target_query, return_index=True)[1]]

        readable = np.flatnonzero(split.part < part)
        bounds = np.searchsorted(data.user_num[readable], np.arange(len(data.users) + 1))
        start, length = bounds[data.user_num[first]], np.diff(bounds)[data.user_num[first]]
        query = np.repeat(np.arange(len(first)), length)
        rows = readable[ranges(start, length)]
        if split.method == "given" and split.ordered:
            # A split made for each scenario apart leaves other scenarios' later events in training.
            future = (rows > first[query]) & (scenario[rows] != scenario[first][query])
            query, rows = query[~future], rows[~future]
        columns = _taken(data.event_columns, rows)
        if (viewed := columns["feedback"] == Feedback.INTEREST).any() and split.takes_views(part):
            columns["ruled_out"] = viewed
        return cls(
            data.user_num[first],
            scenario[first],
            np.searchsorted(query, np.arange(len(first) + 1)),
            data.item_num[rows],
            (data.weights * data.positive)[rows],
            target_query,
            data.item_num[asked],
            len(data.items),
            rows,
            asked,
            columns,
        )


def _taken(columns: Mapping[str, np.ndarray], rows: np.ndarray | slice) -> dict[str, np.ndarray]:
    return {name: values[rows] for name, values in columns.items()}


def spared(user: np.ndarray) -> np.ndarray:
    """Marks the queries of a fixed, random half of their users."""
    distinct, number = np.unique(user, return_inverse=True)
    return np.random.default_rng(0).permutation(len(distinct))[number] % 2 == 1


def indicator(row: np.ndarray, column: np.ndarray, shape: tuple[int, int]) -> sparse.csr_array:
    """A matrix with 1 at each pair, however often the pair is listed."""
    matrix = sparse.csr_array((np.ones(len(row), dtype=np.float32), (row, column)), shape)
    matrix.data[:] = 1
    return matrix
