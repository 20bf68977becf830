"""What a task is allowed to see."""

import numpy as np
import pandas as pd

from hyperrec.data.kinds import HIDDEN_COLUMNS
from hyperrec.data.split import Part, Split
from hyperrec.data.times import as_numbers


class Train:
    """The training part of a data set, as pandas frames with the user's own IDs.

    Each access returns a frame of its own, so a task may change it freely.
    """

    def __init__(self, split: Split, rows: np.ndarray | None = None) -> None:
        self._split = split
        self._rows = split.rows(Part.TRAIN) if rows is None else rows
        self.interactions_were_read = False
        """Tells the compiler that the task must be applied once for each fold."""

    @property
    def interactions(self) -> pd.DataFrame:
        """Training events, sorted by user and then by time."""
        self.interactions_were_read = True
        return _visible(self._split.data.interactions[self._rows])

    def columns(self, *names: str) -> pd.DataFrame:
        """Some columns of `interactions`, if they exist. IDs are categorical, which is quick."""
        self.interactions_were_read, data = True, self._split.data
        others = [name for name in names if name not in ("user", "item")]
        found = {name: x.array[self._rows] for name, x in data.interactions.filter(others).items()}
        for node, nums in (("user", data.user_num), ("item", data.item_num)):
            if node in names:
                found[node] = data.vocabularies[node].categorical(nums.astype(np.int32)[self._rows])
        return _visible(pd.DataFrame(found, copy=False))

    @property
    def items(self) -> pd.DataFrame:
        return self.nodes("item")

    @property
    def users(self) -> pd.DataFrame:
        return self.nodes("user")

    def nodes(self, node: str) -> pd.DataFrame:
        """One row for each node of a type, cold ones included."""
        return _visible(self._split.data.nodes[node])

    def table(self, name: str) -> pd.DataFrame:
        """A side table, by its file's name. Dated rows from the held-out period are left out."""
        table = self._split.data.tables[name]
        if can_be_cut(self._split, table):
            cut = self._cut_times(table)
            table = table[(as_numbers(table["timestamp"]) < cut) | np.isinf(cut)]
        return _visible(table)

    def _cut_times(self, table: pd.DataFrame) -> np.ndarray | float:
        """The first held-out event of a row's user, or of anyone if the row has no user."""
        data, held_out = self._split.data, ~self._split.rows(Part.TRAIN)
        first = np.full(len(data.users) + 1, np.inf)
        np.minimum.at(
            first, data.user_num[held_out], as_numbers(data.interactions["timestamp"])[held_out]
        )
        if "user" not in table or self._split.method.startswith("time"):
            return float(first.min())
        return first[data.vocabularies["user"].nums(table["user"])]


def can_be_cut(split: Split, table: pd.DataFrame) -> bool:
    events = split.data.interactions
    dated = "timestamp" in table and "timestamp" in events
    return dated and table["timestamp"].dtype.kind == events["timestamp"].dtype.kind


def tables_not_split(split: Split) -> list[str]:
    """Side tables that reach training whole, though they may describe the held-out period."""
    return [name for name, table in split.data.tables.items() if not can_be_cut(split, table)]


def _visible(frame: pd.DataFrame) -> pd.DataFrame:
    return frame.drop(columns=HIDDEN_COLUMNS, errors="ignore").reset_index(drop=True)
