"""RecBole's atomic files: tab-separated, with `name:type` in the header."""

import pandas as pd

from hyperrec.data.lists import LIST_SEPARATOR, from_literals, split_lists
from hyperrec.data.options import Kind
from hyperrec.data.readers import delimited
from hyperrec.data.readers.header import Header
from hyperrec.data.table import Table

_KINDS: dict[str, Kind] = {"float": "number", "float_seq": "ignore"}


def read(text: str, source: str, header: Header, quotes: bool) -> Table:
    """The file with bare column names, and with the kinds that the header's types imply."""
    table = delimited.read(text, source, header, quotes)
    fields = [field.partition(":") for field in table.frame.columns]
    table.frame.columns = [name for name, _, _ in fields]
    for name, _, declared in fields:
        if declared in _KINDS:
            table.kinds[name] = _KINDS[declared]
        elif declared == "token_seq":
            table.frame[name], table.kinds[name] = _sequence(table.frame[name])
    # `token` is left to inference: RecBole uses it for titles, years and ages too.
    return table


def _sequence(cells: pd.Series) -> tuple[pd.Series, Kind]:
    """A `token_seq` is a list of labels, or prose that happens to be split at spaces."""
    if (quoted := from_literals(cells)) is not None:  # 'Makeup', 'Face'
        return quoted, "list"
    joined = cells.str.replace(r"\s+", LIST_SEPARATOR, regex=True)
    uses = split_lists(joined).value_counts()
    # In prose, about half of the distinct words occur once.
    return (cells, "text") if (uses == 1).mean() > 0.35 else (joined, "list")
