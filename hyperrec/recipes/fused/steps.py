"""Training steps: histories to read, and the items that should follow from them."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from hyperrec.data import Folds, Split
from hyperrec.data.groups import distinct, first_rows, group_numbers, is_first
from hyperrec.data.ranges import ranges
from hyperrec.encoders.history import NOTHING, Events

_STEPS_A_VISIT = 4
"""Steps in a row on one fold. They share one pass of messages over its hypergraphs."""
_BLANK_SHARE = 0.1
_FEWEST_WINDOWS = 512


class Step(NamedTuple):
    fold: int
    groups: np.ndarray
    opens_visit: bool

    def share(self, rank: int, processes: int) -> Step:
        return self._replace(groups=self.groups[rank % len(self.groups) :: processes])


class Batch(NamedTuple):
    """A query is a user's state after some event. Each target belongs to one."""

    events: Events
    after: np.ndarray
    user: np.ndarray
    final: np.ndarray
    """Marks the queries whose targets the user tasks built from events have left out."""
    target_query: np.ndarray
    target_item: np.ndarray


class Steps(ABC):
    """With `newcomers`, some targets are predicted from no history, as a new user's must be."""

    def __init__(
        self, split: Split, folds: Folds, newcomers: bool, among: np.ndarray | bool = True
    ) -> None:
        data, self.folds, self.newcomers = split.data, folds, newcomers
        self.rows = np.flatnonzero(split.training_rows & among)
        self.user, self.item = data.user_num[self.rows], data.item_num[self.rows]
        self.weight, self.fold = data.weights[self.rows], folds.of_row[self.rows]
        self.unit = group_numbers(split.unit[self.rows])
        self.offsets = np.searchsorted(self.user, np.arange(len(data.users) + 1))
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
    def batch(self, step: Step, rng: np.random.Generator) -> Batch: ...

    def visible(self, fold: int | None) -> Events:
        """Every user's history, as a fold's item tasks see it."""
        rows = np.flatnonzero(self.fold != fold)
        lengths = np.bincount(self.user[rows], minlength=len(self.offsets) - 1)
        return Events(self.item[rows], self.weight[rows], lengths)


class NextItemSteps(Steps):
    """Each event is predicted from those before it, and a basket whole, as it is tested."""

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
        count = np.maximum(-(-(end - 1 - first + early) // self.length), 1)
        number = ranges(np.zeros_like(count), count)
        first, end, early = (np.repeat(array, count) for array in (first, end, early))
        read = first - early + number * self.length
        stop, read = np.minimum(read + self.length + 1, end), np.maximum(read, first)
        spans = np.searchsorted(
            self.opens, np.stack([read + ((number > 0) | (not self.newcomers)), stop])
        )
        windows = np.column_stack([read, *spans])[spans[1] > spans[0]]
        return windows, int((spans[1] - spans[0]).sum())

    def batch(self, step: Step, rng: np.random.Generator) -> Batch:
        read, first, stop = step.groups.T
        chosen, lengths = ranges(first, stop - first), self.opens[stop - 1] - read
        rows, targets = ranges(read, lengths), self.targets[chosen]
        known = self.opens[chosen] - np.repeat(read, stop - first)
        after = np.repeat(np.cumsum(lengths) - lengths, stop - first) + known - 1
        return Batch(
            Events(self.item[rows], self.weight[rows], lengths),
            np.where(known > 0, after, NOTHING),
            self.user[targets],
            self.folds.last[self.rows[targets]],
            np.arange(len(targets)),
            self.item[targets],
        )


class TargetedSteps(NextItemSteps):
    """A window has one event or basket to predict, so that an encoder may read it both ways.

    That costs a pass for each target, so an epoch takes only a sample of them.
    """

    def groups(self, fold: int, rng: np.random.Generator) -> tuple[np.ndarray, int]:
        opens, first, count = np.unique(self.opens, return_index=True, return_counts=True)
        begins = self.offsets[self.user[opens]]
        windows = np.column_stack([np.maximum(begins, opens - self.length), first, first + count])
        windows = windows[(self.fold[opens] == fold) & ((opens > begins) | self.newcomers)]
        windows = rng.permutation(windows)[: max(len(windows) // 4, _FEWEST_WINDOWS)]
        return windows, len(windows)


class HeldOutSteps(Steps):
    """A user's events in one fold are predicted from those in the others."""

    def groups(self, fold: int, rng: np.random.Generator) -> tuple[np.ndarray, int]:
        users = self.user[self.is_target & (self.fold == fold)]
        return distinct(users), len(users)

    def batch(self, step: Step, rng: np.random.Generator) -> Batch:
        users = np.sort(step.groups)
        sizes = np.diff(self.offsets)[users]
        rows, query = ranges(self.offsets[users], sizes), np.repeat(np.arange(len(users)), sizes)
        held_out = self.fold[rows] == step.fold
        blank = rng.random(len(users)) < _BLANK_SHARE * self.newcomers
        read, asked = ~held_out & ~blank[query], held_out & self.is_target[rows]
        lengths = np.bincount(query[read], minlength=len(users))
        events = Events(self.item[rows[read]], self.weight[rows[read]], lengths)
        return Batch(events, events.last, users, ~blank, query[asked], self.item[rows[asked]])
