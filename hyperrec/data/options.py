"""What `dataset.toml`, or the keywords of `load` and `Dataset`, can override."""

from typing import Literal

from hyperrec.settings import Settings

Kind = Literal["category", "list", "number", "text", "ignore"]


class DataOptions(Settings):
    user: str | None = None
    """The column that holds user IDs."""
    item: str | None = None
    """The column that holds item IDs."""
    timestamp: str | None = None
    """The column that holds the time of an event."""
    encoding: str | None = None
    """The encoding of text files."""
    date_format: str | None = None
    """A `strptime` format for timestamps, such as `%d/%m/%Y`."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark of numbers written as text."""
    repeats: bool | None = None
    """Whether users return to items, in which case seen items are not masked."""
    columns: dict[str, dict[str, Kind]] = {}  # noqa: RUF012  (pydantic copies defaults)
    """The kind of a side column, by node type and then by column."""
