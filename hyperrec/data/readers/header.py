"""Finding the names of a table's columns, and the rows below them that are no data."""

import csv
import re
from collections.abc import Sequence, Set
from dataclasses import dataclass

import numpy as np
import pandas as pd

from hyperrec.data.names import every_spelling, squash
from hyperrec.data.numbers import parse_numbers
from hyperrec.data.options import DataOptions
from hyperrec.data.table import Empty, NotATable, Table
from hyperrec.data.vocabulary import as_text
from hyperrec.errors import HyperrecError, listing

WITHIN = 30
"""Lines of titles and comments that may stand above the header."""
_SEPARATORS = (",", "\t", ";", "::", "|")
_TOTALS = r"(?i)(?:grand |sub)?totals?:?"
_USUAL = {name for node in ("user", "item") for name in every_spelling(node, DataOptions())}


@dataclass(frozen=True)
class Header:
    """What is known of a table's header before its file is read."""

    ids: Set[str]
    """The squashed names of ID columns. They mark the header."""
    role: str = ""
    """Which table it is, such as `items`."""
    given: Sequence[str] = ()
    """The names by position, for a file that has none."""

    @property
    def of_nodes(self) -> bool:
        """Whether the ID column may have any name, since its values will show which it is."""
        return self.role in ("items", "users")

    def count(self, names: Sequence[str]) -> int:
        """How many of a row's cells are the names of ID columns."""
        # RecBole writes `name:type`. A name that ends in a colon is a caption above the table.
        return sum(squash(n.partition(":")[0]) in self.ids and n[-1] != ":" for n in names)

    def is_in(self, text: str) -> bool:
        """Whether one of the text's top lines names an ID column."""
        return any(self.count(self.split(line)[1]) for line in top_lines(text))

    def split(self, line: str) -> tuple[str, list[str]]:
        """A line's separator and its cells."""
        ways = [(separator, _cells(line[:100_000], separator)) for separator in _SEPARATORS]
        separator, cells = max(
            ways, key=lambda way: (len(way[1]) == len(self.given) > 0, len(way[1]))
        )
        words = line.split()
        if len(cells) == 1 and (self.count(words) > 1 or len(self.given) > 1):
            return " ", words
        return separator, cells

    def find(self, rows: list[list[str]], source: str) -> tuple[int, int, list[str]]:
        """Of a file's top rows, one that shows the layout and the first of data; and the names."""
        filled = [number for number, row in enumerate(rows) if any(row)]
        if not filled:
            raise Empty(source)
        first = filled[0]
        if self.given:
            if len(rows[first]) != len(self.given):
                raise HyperrecError(
                    f"{source}: the header option gives {len(self.given)} names, but the first row "
                    f"has {len(rows[first])} cells: {listing(rows[first], 40)}"
                )
            has_one = rows[first] == [*self.given] or self.count(rows[first]) > 1
            return first, first + has_one, [*self.given]
        widths = {number: sum(map(bool, rows[number])) for number in filled}
        widest = max(filled, key=widths.__getitem__)
        marked = [number for number in filled if self.count(rows[number])]
        if self.of_nodes and all(_is_name(cell) for cell in rows[widest]):
            # Below a header of unknown names, a cell that reads `product` marks nothing.
            marked = [n for n in marked if n <= widest or 2 * widths[n] <= widths[widest]][:1] or [
                widest
            ]
        if not marked:
            raise NotATable(
                f"{source}: no header names a user or an item column among "
                f"{listing((cell[:30] for cell in rows[widest]), 40)}; "
                f"{self._naming()}if that is a row of data, {self._advice()}"
            )
        # A title, or a caption such as `Customer,All`, is narrower than the header.
        wide = [n for n in marked if widths[n] > 1] or marked
        better = (n for n in wide if self.count(rows[n]) > 1 and widths[n] > widths[wide[0]])
        number = wide[0] if self.count(rows[wide[0]]) > 1 else next(better, wide[0])
        return number, number + 1, rows[number]

    def table(self, cells: pd.DataFrame, names: list[str], source: str) -> Table:
        """The rows of text below the header, without empty ones, repeated headers and totals."""
        frame = cells.apply(_stripped) if len(cells) else cells
        if all(column.hasnans for _, column in frame.items()):
            frame = frame.dropna(how="all")
        frame = frame.set_axis(names, axis="columns")
        # A column with no name is a saved row index, or comes from a trailing separator.
        frame = frame.loc[:, frame.columns != ""]
        if not self.given:
            self._refuse_data_as_names(frame, source)
        # Files that were joined end to end repeat their header.
        if frame.shape[1] > 1 and all((x == name).any() for name, x in frame.items()):
            frame = frame[~np.logical_and.reduce([x == name for name, x in frame.items()])]
        if len(frame) > 1 and frame.iloc[-1].count() and _ends_in_totals(frame):
            note = f"{source}: left out the last row, which holds totals"
            return Table(frame[:-1], source, untyped=True, notes=[note])
        return Table(frame, source, untyped=True)

    def _refuse_data_as_names(self, frame: pd.DataFrame, source: str) -> None:
        """`--user 196` would make a header of the row that starts with 196, and lose it."""
        names = [*frame.columns]
        if _USUAL & {*map(squash, names)} or names == [str(n) for n in range(len(names))]:
            return
        columns = [(n, x) for n, x in frame.items() if self.count([n]) or not self.count(names)]
        for name, cells in columns:
            shape = re.sub(r"\d+", "0", name)
            alike = "0" in shape and cells.head(100).str.replace(r"\d+", "0", regex=True) == shape
            if np.any(alike) or (frame[cells == name] != names).any(axis=None):
                raise HyperrecError(
                    f"{source}: {listing(names, 40)} is a row of data, not a header; "
                    f"{self._advice()}"
                )

    def _naming(self) -> str:
        if self.role in ("", "interactions"):
            return "name them with --user and --item, or "
        return "" if self.of_nodes else "call a relation's columns item and related, or "

    def _advice(self) -> str:
        if self.role == "interactions":
            return "name the columns in their order, as in --header user,item,rating"
        if self.of_nodes:
            return (
                f"name the columns in their order, as in --header {self.role}={self.role[:-1]},a,b"
            )
        return "add a header"


def top_lines(text: str) -> list[str]:
    """The first `WITHIN` lines, among which the header must be."""
    return text.split("\n", WITHIN)[:WITHIN]


def _stripped(cells: pd.Series) -> pd.Series:
    return as_text(cells.str.strip())


def _is_name(cell: str) -> bool:
    return not cell[:1].isdigit() and len(cell) < 60


def _cells(line: str, separator: str) -> list[str]:
    if len(separator) > 1:
        return [cell.strip() for cell in line.split(separator)]
    rows = csv.reader([line], delimiter=separator, skipinitialspace=True)
    return [cell.strip() for cell in next(rows, [])]


def _ends_in_totals(frame: pd.DataFrame) -> bool:
    """A label such as `Total` that no other row has, and then only numbers: gaps, or a sum."""
    rows, last = frame[:-1].set_axis(range(frame.shape[1]), axis=1), frame.iloc[-1].array
    label, *numbers = np.flatnonzero(~last.isna())
    if not (numbers and re.fullmatch(_TOTALS, last[label])) or (rows[label] == last[label]).any():
        return False
    if any(char.isalpha() for char in "".join(last[numbers])):
        return False
    columns = (parse_numbers(frame.iloc[:, n], mark, "") for n in numbers for mark in ".,")
    return last.isna().any() or any(np.isclose(x[:-1].sum(), x.iloc[-1]) for x in columns)
