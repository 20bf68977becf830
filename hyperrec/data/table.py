"""A table as a reader hands it over, before its columns are named and typed."""

from dataclasses import dataclass, field

import pandas as pd

from hyperrec.data.options import Kind
from hyperrec.errors import HyperrecError, listing


class NotATable(HyperrecError):
    """The file names no ID column. In a folder it may simply be there for another purpose."""


class Empty(NotATable):
    """The file holds nothing, as that of a day without orders may."""

    def __init__(self, source: str) -> None:
        super().__init__(f"{source}: it is empty")


@dataclass
class Table:
    """The cells of a file or a data frame, with what its reader found out about them."""

    frame: pd.DataFrame
    source: str
    """How messages refer to it."""
    encoding: str | None = None
    untyped: bool = False
    """Whether every cell is text because the format has no types."""
    kinds: dict[str, Kind] = field(default_factory=dict)
    """Kinds that the file itself declares."""
    written: dict[str, str] = field(default_factory=dict)
    """The file's own name for each standard column."""
    notes: list[str] = field(default_factory=list)
    """What the reader left out."""

    def columns(self) -> str:
        """The file's own names, for a message."""
        return listing(self.frame.columns, 40)

    def where(self, column: str) -> str:
        """How a message refers to a column: by the source, and the file's own name for it."""
        return f"{self.source}, column {self.written.get(column, column)!r}"
