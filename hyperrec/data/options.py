"""What `dataset.toml`, or the keywords of `load` and `Dataset`, can override."""

from typing import Any, Literal

from pydantic import field_validator

from hyperrec.settings import Settings

Kind = Literal["category", "list", "number", "text", "ids", "ignore"]


class DataOptions(Settings):
    """How to read a data set's tables. Whatever is left unset is inferred from them."""

    user: str | None = None
    """The column that holds user IDs."""
    item: str | None = None
    """The column that holds item IDs."""
    timestamp: str | None = None
    """The column that holds the time of an event. Here and below, "" means that there is none."""
    position: str | None = None
    rating: str | None = None
    review: str | None = None
    scenario: str | None = None
    event: str | None = None
    basket: str | None = None
    session: str | None = None
    weight: str | None = None
    split: str | None = None
    header: dict[str, tuple[str, ...]] = {}  # noqa: RUF012  (pydantic copies defaults)
    """By table, the columns' names for a file that has none. A bare list is the interactions'."""
    sheet: dict[str, str] = {}  # noqa: RUF012
    """By table, the sheet of a workbook to read. A bare name is that of the interactions."""
    keys: dict[str, str] = {}  # noqa: RUF012
    """By node type, the column of its table that holds the IDs; by default the one that matches."""
    real_ids: tuple[str, ...] = ()
    """IDs such as `0` or `guest` that stand for one user or item, however many rows they have."""
    missing_ids: dict[Literal["user", "item"], tuple[str, ...]] = {}  # noqa: RUF012
    """The marks for no user and for no item, however few rows they have."""
    quotes: bool = True
    """Whether `"` encloses cells of delimited text, or is an ordinary character."""
    encoding: str | None = None
    """The encoding of text files."""
    date_format: str | None = None
    """A `strptime` format for timestamps, such as `%d/%m/%Y`. For numbers, `serial` reads a
    spreadsheet's count of days, and `counter` reads only an order."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark of numbers written as text."""
    target: list[str] | str | None = None
    """The kinds of event to predict, by default the deepest. With `all`, every row counts."""
    min_rating: float | None = None
    """The lowest rating that is a like; by default half of the highest."""
    repeats: bool | None = None
    """Whether users return to items, in which case seen items are not masked."""
    partial: bool = False
    """The files may lack columns that `ignore` and `columns` name, as a day's files do."""
    ignore: tuple[str, ...] = ()
    """Columns to leave out, in whichever table has them."""
    keep: tuple[str, ...] = ()
    """The log's further columns of numbers that histories keep, for a history encoder to read."""
    columns: dict[str, dict[str, Kind]] = {}  # noqa: RUF012  (pydantic copies defaults)
    """The kind of a side column, by node type and then by column."""

    @field_validator("header", "sheet", mode="before")
    @classmethod
    def _by_table(cls, value: Any) -> Any:
        return value if isinstance(value, dict) else {"interactions": value}
