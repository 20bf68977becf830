"""What a task is allowed to see."""

from functools import cached_property

import numpy as np
import pandas as pd

from hyperrec.data.kinds import HIDDEN_COLUMNS
from hyperrec.data.split import Part, Split
from hyperrec.data.times import as_numbers


class Train:
    """The training part of a data set, as pandas frames with the user's own IDs.

    Each access returns a frame of its own, so a task may change it freely.

    Args:
        split: the data, and which of its rows are for training.
        rows: [interactions], true for the rows to show; the split's training rows by default.
    """

    def __init__(self, split: Split, rows: np.ndarray | None = None) -> None:
        self._split = split
        self._rows = split.rows(Part.TRAIN) if rows is None else rows
        self.interactions_were_read = False
        """Tells the compiler that the task must be applied once for each fold."""

    @property
    def interactions(self) -> pd.DataFrame:
        """All training events, low ratings and returns too, sorted by user and then by time."""
        self.interactions_were_read = True
        return _visible(self._split.data.interactions[self._rows])

    @property
    def positive(self) -> Train:
        """The same with only the events that show an interest, as the built-in tasks read them."""
        self.interactions_were_read = True
        return Train(self._split, self._rows & self._split.data.positive)

    def columns(self, *names: str) -> pd.DataFrame:
        """Some columns of `interactions`, with the IDs as categoricals, which is quicker.

        Args:
            names: the columns. Those that the log lacks are left out.

        Returns:
            A row for each training event, in the order of `interactions`.
        """
        self.interactions_were_read, data = True, self._split.data
        others = [name for name in names if name not in ("user", "item")]
        found = {name: x.array[self._rows] for name, x in data.interactions.filter(others).items()}
        for node, nums in (("user", data.user_num), ("item", data.item_num)):
            if node in names:
                found[node] = data.vocabularies[node].categorical(nums.astype(np.int32)[self._rows])
        return _visible(pd.DataFrame(found, copy=False))

    @property
    def items(self) -> pd.DataFrame:
        """A row for each item, cold ones included: `item`, and then its attributes."""
        return self.nodes("item")

    @property
    def users(self) -> pd.DataFrame:
        """A row for each user, cold ones included: `user`, and then its attributes."""
        return self.nodes("user")

    def nodes(self, node: str) -> pd.DataFrame:
        """The table of one node type.

        Args:
            node: the type, such as `"item"` or `"author"`.

        Returns:
            A row for each node, cold ones included: its ID under the type's name, and then its
            attributes. No cell names a held-out pair.
        """
        data = self._split.data
        if not data.side_pairs.columns:
            return _visible(data.nodes[node])
        return _visible(data.side_pairs.nodes_without(node, data.nodes[node], self._hidden_pairs))

    def table(self, name: str) -> pd.DataFrame:
        """A side table, such as one of relations or of memberships.

        Args:
            name: its file's name without the suffix, or its key in a `Dataset`'s `tables`.

        Returns:
            Its rows, less those that name a held-out pair or are dated in the held-out period.
        """
        data = self._split.data
        table = data.tables[name]
        kept = np.ones(len(table), dtype=bool)
        if name in data.side_pairs.tables:
            self.interactions_were_read = True
            kept &= ~self._hidden_pairs[data.side_pairs.tables[name]]
        if _is_dated(self._split, table):
            cut = self._cut_times(table)
            kept &= (as_numbers(table["timestamp"]) < cut) | np.isinf(cut)
        return _visible(table[kept])

    @cached_property
    def _hidden_pairs(self) -> np.ndarray:
        """By `Dataset.pair`, with a last entry for `NO_PAIR`.

        With repeats all are hidden: to drop only those that come back would tell which they are.
        """
        pair = self._split.data.pair
        return np.bincount(pair[~self._rows | self._split.repeats], minlength=len(pair) + 1) > 0

    def _cut_times(self, table: pd.DataFrame) -> np.ndarray | float:
        """The split's first cut; else the first held-out event of a row's user, or of anyone."""
        if self._split.cuts:
            return self._split.cuts.valid
        data, held_out = self._split.data, ~self._split.rows(Part.TRAIN)
        first = np.full(len(data.users) + 1, np.inf)
        np.minimum.at(
            first, data.user_num[held_out], as_numbers(data.interactions["timestamp"])[held_out]
        )
        if "user" not in table:
            return float(first.min())
        return first[data.vocabularies["user"].nums(table["user"])]


def _is_dated(split: Split, table: pd.DataFrame) -> bool:
    events = split.data.interactions
    dated = "timestamp" in table and split.data.times is not None
    return dated and table["timestamp"].dtype.kind == events["timestamp"].dtype.kind


def tables_not_split(split: Split) -> list[str]:
    """Side tables that reach training whole, as the user's own statement about the nodes."""
    tables, cut = split.data.tables, split.data.side_pairs.tables
    return [name for name in tables if name not in cut and not _is_dated(split, tables[name])]


def _visible(frame: pd.DataFrame) -> pd.DataFrame:
    return frame.drop(columns=HIDDEN_COLUMNS, errors="ignore").reset_index(drop=True)
