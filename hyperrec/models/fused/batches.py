"""The batches of an epoch: histories to read, and the items that should follow from them.

No hypergraph of a step may hold its targets. So a step takes them from one fold, and reads
hypergraphs that were built without it. With order, a fold is some users: the item tasks leave those
out whole, and the user tasks only their last events, so only a query for a last event may hear
them. Without order, a fold is random rows, which every task leaves out.
"""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from hyperrec.data import Folds, Split
from hyperrec.data.events import NOTHING, Events
from hyperrec.data.groups import distinct, first_rows, group_numbers, is_first
from hyperrec.data.ranges import ranges
from hyperrec.models.base import Queries

_STEPS_A_VISIT = 4
"""Steps in a row on one fold. They share one pass of messages over its hypergraphs."""
_BLANK_SHARE = 0.1


class Step(NamedTuple):
    """One step of an epoch, before its batch is gathered."""

    fold: int
    groups: np.ndarray
    """Rows of what `Sampler.groups` gave for that fold."""
    opens_visit: bool
    """Whether the step before had another fold's messages, or old ones."""

    def share(self, rank: int, processes: int) -> Step:
        """The part of it that one of several processes takes."""
        return self._replace(groups=self.groups[rank % len(self.groups) :: processes])


class Batch(NamedTuple):
    """Some queries, and the items that they should rank first."""

    queries: Queries
    """A query is `warm` if the user tasks built from events have left its targets out."""
    target_query: np.ndarray
    """[targets]: each one's query."""
    target_item: np.ndarray


class Sampler(ABC):
    """Divides the training rows into steps, and gathers each step's batch.

    Args:
        split: only its training rows are read.
        folds: all targets of a step are of one fold.
        newcomers: whether some targets are predicted from no history, as a new user's must be.
        among: marks the rows to use; by default all.
    """

    def __init__(
        self, split: Split, folds: Folds, newcomers: bool, among: np.ndarray | bool = True
    ) -> None:
        data, self.folds, self.newcomers = split.data, folds, newcomers
        self.rows = np.flatnonzero(split.training_rows & among)
        self.user, self.item = data.user_num[self.rows], data.item_num[self.rows]
        self.scenario, self.fold = data.scenario_num[self.rows], folds.of_row[self.rows]
        self.unit = group_numbers(split.unit[self.rows])
        """A number for each row. Those that are predicted together, as a basket is, share one."""
        self.offsets = np.searchsorted(self.user, np.arange(len(data.users) + 1))
        columns = {name: values[self.rows] for name, values in data.event_columns.items()}
        self.events = Events(self.item, data.weights[self.rows], np.diff(self.offsets), columns)
        """Each user's history."""
        self.users = np.count_nonzero(np.diff(self.offsets))
        self.is_target = is_first(self.unit, self.item)
        """A view, a cart and a buy of one item are one target."""

    def epoch(self, size: int, rng: np.random.Generator, most_visits: int = 4) -> list[Step]:
        """Every target once, about `size` of them a step.

        With so few visits to each fold, the passes stay a small part of the epoch on large data.
        """
        visits = []
        for fold in range(self.folds.count):
            groups, targets = self.groups(fold, rng)
            if count := min(-(-targets // size), len(groups)):
                steps = np.array_split(rng.permutation(groups), count)
                trips = min(-(-count // _STEPS_A_VISIT), most_visits)
                visits += [
                    [Step(fold, steps[n], n == visit[0]) for n in visit]
                    for visit in np.array_split(np.arange(count), trips)
                ]
        return [step for number in rng.permutation(len(visits)) for step in visits[number]]

    @abstractmethod
    def groups(self, fold: int, rng: np.random.Generator) -> tuple[np.ndarray, int]:
        """What a step cannot divide, along the first axis, and the number of targets in all."""

    @abstractmethod
    def batch(self, step: Step, rng: np.random.Generator) -> Batch:
        """The step's histories and targets."""


class NextItemSampler(Sampler):
    """Each event is predicted from those before it, and a basket whole, as it is tested.

    `length` is the most events of a history. The other arguments are those of `Sampler`.
    """

    def __init__(
        self,
        split: Split,
        folds: Folds,
        newcomers: bool,
        length: int,
        among: np.ndarray | bool = True,
    ) -> None:
        super().__init__(split, folds, newcomers, among)
        self.length = length
        targets = np.flatnonzero(self.is_target)
        opens = first_rows(self.unit)[targets]
        self.targets, self.opens = targets[np.argsort(opens, kind="stable")], np.sort(opens)
        """Each target's row, and the row before which its history ends."""

    def groups(self, fold: int, rng: np.random.Generator) -> tuple[np.ndarray, int]:
        """Windows of a user's rows: the first to read, and the span in which their targets open."""
        users = distinct(self.user[self.fold == fold])
        first, end = self.offsets[users], self.offsets[users + 1]
        # A long history is cut at other places in each epoch.
        early = np.where(end - 1 - first > self.length, rng.integers(self.length, size=len(end)), 0)
        # Each user has `count` windows of `length` rows, of which the first starts `early`.
        count = np.maximum(-(-(end - 1 - first + early) // self.length), 1)
        number = ranges(np.zeros_like(count), count)
        first, end, early = (np.repeat(array, count) for array in (first, end, early))
        read = first - early + number * self.length
        stop, read = np.minimum(read + self.length + 1, end), np.maximum(read, first)
        # The first row of a window is only read, unless it starts a newcomer's history.
        spans = np.searchsorted(
            self.opens, np.stack([read + ((number > 0) | (not self.newcomers)), stop])
        )
        windows = np.column_stack([read, *spans])[spans[1] > spans[0]]
        return windows, int((spans[1] - spans[0]).sum())

    def batch(self, step: Step, rng: np.random.Generator) -> Batch:
        """A query for each target of the step's windows."""
        read, first, stop = step.groups.T
        chosen, lengths = ranges(first, stop - first), self.opens[stop - 1] - read
        rows, targets = ranges(read, lengths), self.targets[chosen]
        known = self.opens[chosen] - np.repeat(read, stop - first)
        after = np.repeat(np.cumsum(lengths) - lengths, stop - first) + known - 1
        queries = Queries(
            self.events.take(rows, lengths),
            user=self.user[targets],
            scenario=self.scenario[targets],
            warm=self.folds.last[self.rows[targets]],
            after=np.where(known > 0, after, NOTHING),
        )
        return Batch(queries, np.arange(len(targets)), self.item[targets])


class HeldOutSampler(Sampler):
    """For a model that ignores order: a user's events in one fold are predicted from the others."""

    def groups(self, fold: int, rng: np.random.Generator) -> tuple[np.ndarray, int]:
        """The users who have a target in the fold."""
        users = self.user[self.is_target & (self.fold == fold)]
        return distinct(users), len(users)

    def batch(self, step: Step, rng: np.random.Generator) -> Batch:
        """A query for each of the step's users, and each scenario in which that one has targets."""
        users = np.sort(step.groups)
        sizes = np.diff(self.offsets)[users]
        rows, owner = ranges(self.offsets[users], sizes), np.repeat(np.arange(len(users)), sizes)
        held_out = self.fold[rows] == step.fold
        blank = rng.random(len(users)) < _BLANK_SHARE * self.newcomers
        read, asked = ~held_out & ~blank[owner], held_out & self.is_target[rows]
        events = self.events.take(rows[read], np.bincount(owner[read], minlength=len(users)))
        owner, targets = owner[asked], rows[asked]
        query = group_numbers(owner, self.scenario[targets])
        first = np.unique(query, return_index=True)[1]
        who, where = owner[first], self.scenario[targets[first]]
        queries = Queries(events, users[who], where, ~blank[who], events.last[who])
        return Batch(queries, query, self.item[targets])
