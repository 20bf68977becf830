"""Nodes that share a value: a category, an element of a list, a range of numbers."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from hyperrec.data import Train
from hyperrec.data.lists import split_lists
from hyperrec.data.numbers import parse_numbers
from hyperrec.data.times import as_numbers
from hyperrec.errors import HyperrecError
from hyperrec.tasks.base import Task


@dataclass(frozen=True)
class ColumnTask(Task):
    """A task whose hyperedges come from one column of the nodes' table.

    Args:
        column: the column's name.
    """

    column: str

    def values(self, train: Train) -> pd.Series:
        """The column's values that are present, indexed by node ID."""
        return train.nodes(self.node).set_index(self.node)[self.column].dropna()

    def memberships(self, hyperedges: pd.Series) -> pd.DataFrame:
        """From hyperedges' names, indexed by node ID, to the frame that `apply` returns."""
        return pd.DataFrame({self.node: hyperedges.index, "hyperedge": hyperedges.array})


@dataclass(frozen=True)
class Category(ColumnTask):
    """A hyperedge for each value of a column, with the nodes that have it.

    Args:
        column: a column of the nodes' table, such as a brand.
    """

    def apply(self, train: Train, fitted: None) -> pd.DataFrame:
        return self.memberships(self.values(train))


@dataclass(frozen=True)
class Tags(ColumnTask):
    """A hyperedge for each element of a column of lists, with the nodes that list it.

    Args:
        column: a column of the nodes' table, with cells such as `a|b|c`.
    """

    def apply(self, train: Train, fitted: None) -> pd.DataFrame:
        return self.memberships(split_lists(self.values(train)))


@dataclass(frozen=True)
class Bins(ColumnTask):
    """A hyperedge for each quantile range of a number or a date, or for each of a few values.

    Args:
        column: a column of the nodes' table that holds numbers or dates.
        bins: the most hyperedges. If the column has no more values than this, each gets its own.
    """

    bins: int = 10

    def values(self, train: Train) -> pd.Series:
        """The column's numbers or dates. Codes, which are kept as text, are read as numbers."""
        values = super().values(train)
        if values.dtype.kind == "M":
            return values
        numbers = parse_numbers(values, ".", self.column).dropna()
        if len(numbers) < 0.9 * len(values):
            raise HyperrecError(
                f"the {self.node}s' column {self.column!r} must hold numbers, and over a tenth "
                "of it does not"
            )
        return numbers

    def fit(self, train: Train) -> list[float]:
        """The lower edge of each bin but the first."""
        numbers = as_numbers(self.values(train))
        edges = np.unique(numbers)
        if len(edges) > self.bins:
            quantiles = np.quantile(numbers, np.arange(1, self.bins) / self.bins, method="higher")
            # A common lowest value, such as a price of 0, becomes a bin of its own.
            edges = np.unique([edges[0], *np.maximum(quantiles, edges[1])])
        return list(map(float, edges[1:]))

    def apply(self, train: Train, fitted: list[float]) -> pd.DataFrame:
        values = self.values(train)
        dated = values.dtype.kind == "M"
        shown = [str(pd.Timestamp(edge, unit="s")) if dated else f"{edge:.15g}" for edge in fitted]
        names = np.array(
            [f"[{a}, {b})" for a, b in zip(["-inf", *shown], [*shown, "inf"], strict=True)]
        )
        chosen = np.searchsorted(fitted, as_numbers(values), side="right")
        return self.memberships(pd.Series(names[chosen], index=values.index))
