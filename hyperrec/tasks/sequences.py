"""Items that come close together in a user's events: sessions, windows, and what follows what."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd

from hyperrec.data import Train
from hyperrec.tasks.base import Task


@dataclass(frozen=True)
class SequenceTask(Task):
    scenario: str | None = None
    """Read only this scenario's events; `None` reads across all."""

    def events(self, train: Train) -> pd.DataFrame:
        events = train.interactions
        if self.scenario is not None:
            events = events[events["scenario"] == self.scenario]
        return events.reset_index(drop=True)


@dataclass(frozen=True)
class Sessions(SequenceTask):
    """The items of one visit: by a column, or else by pauses between timestamps."""

    column: str | None = None
    pause_minutes: float = 30

    def apply(self, train: Train, fitted: None) -> pd.DataFrame:
        events = self.events(train)
        if self.column is not None:
            visit = events[self.column]
        else:
            pause = events["timestamp"].groupby(events["user"]).diff()
            visit = (
                (pause > pd.Timedelta(minutes=self.pause_minutes)).groupby(events["user"]).cumsum()
            )
        return _groups(events, visit)


@dataclass(frozen=True)
class Windows(SequenceTask):
    """Runs of `size` consecutive events, each overlapping the next by half."""

    size: int = 4

    def apply(self, train: Train, fitted: None) -> pd.DataFrame:
        events = self.events(train)[["user", "item"]]
        by_user = events.groupby("user")["item"]
        half = max(self.size // 2, 1)
        step, length = by_user.cumcount(), by_user.transform("size")
        last_window = np.maximum((length - 1) // half - 1, 0)
        # An event lies in the window that starts in its half, and in the one before.
        windows = pd.concat([step // half, step // half - 1]).clip(lower=0)
        windows = np.minimum(windows, pd.concat([last_window, last_window]))
        return _groups(
            pd.concat([events, events], ignore_index=True), windows.reset_index(drop=True)
        )


@dataclass(frozen=True)
class Neighbours(SequenceTask):
    """A directed hyperedge from each item to the items up to `reach` steps after it, or before."""

    targets: Literal["after", "before"] = "after"
    reach: int = 5

    def apply(self, train: Train, fitted: None) -> pd.DataFrame:
        events = self.events(train)
        user = pd.factorize(events["user"])[0]
        item, ids = pd.factorize(events["item"])
        if self.targets == "before":
            user, item = user[::-1], item[::-1]
        source, target, weight = transitions(user, item, self.reach)
        heads = pd.unique(source)
        role = np.repeat([0, 1], [len(heads), len(target)])
        return pd.DataFrame(
            {
                "item": pd.Categorical.from_codes(np.concatenate([heads, target]), ids),
                "hyperedge": pd.Categorical.from_codes(np.concatenate([heads, source]), ids),
                "weight": np.concatenate([np.ones(len(heads)), weight]),
                "role": pd.Categorical.from_codes(role, ["source", "target"]),
            }
        )


def transitions(
    user: np.ndarray, item: np.ndarray, reach: int, to_itself: bool = False
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each item, an item that a user took up to `reach` steps later, and the pair's weight.

    An occurrence counts 1 / distance, and a pair weighs log(1 + 2·count).
    """
    size, pairs, closeness = item.max(initial=0) + 1, [], []
    for distance in range(1, reach + 1):
        source, target = item[:-distance], item[distance:]
        linked = (user[:-distance] == user[distance:]) & (to_itself | (source != target))
        pairs.append(source[linked].astype(np.int64) * size + target[linked])
        closeness.append(np.full(linked.sum(), 1 / distance))
    codes, distinct = pd.factorize(np.concatenate(pairs))
    count = np.bincount(codes, np.concatenate(closeness), len(distinct))
    return distinct // size, distinct % size, np.log1p(2 * count)


def _groups(events: pd.DataFrame, label: pd.Series) -> pd.DataFrame:
    """A hyperedge for each user and label, if it joins two items or more."""
    members = pd.DataFrame(
        {"item": events["item"], "hyperedge": events["user"] + " #" + label.astype("str")}
    )
    members = members.dropna().drop_duplicates()
    return members[members["hyperedge"].duplicated(keep=False)]
