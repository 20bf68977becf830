"""Delimited text. Nothing is sniffed: the header gives the separator, and every cell is text."""

import csv
import re
import tempfile
from collections.abc import Set
from pathlib import Path

import numpy as np
import pandas as pd

from hyperrec.data.names import squash
from hyperrec.data.numbers import parse_numbers
from hyperrec.data.readers import limits
from hyperrec.data.table import NotATable, Table
from hyperrec.errors import HyperrecError

_SEPARATORS = (",", "\t", ";", "::", "|")
_HEADER_WITHIN = 30
"""Lines of titles and comments that may stand above the header."""
_NO_QUOTES = "if quotes are ordinary text in this file, set quotes = false in dataset.toml"
_TOTALS = r"(?i)(?:grand |sub)?totals?:?"


def read(text: str, source: str, ids: Set[str], quotes: bool) -> Table:
    lines = _top_lines(text)
    header = _find_header(lines, ids)
    if header is None:
        first = next((line for line in lines if line.strip()), None)
        found = "it is empty" if first is None else f"it starts with {first[:60]!r}"
        raise NotATable(
            f"{source}: no header names a user or an item column ({found}); "
            "add a header, or name the columns with --user and --item"
        )
    number, separator, names = header
    limits.require_columns(max(len(names), lines[number].count(separator)), source)
    body = text[sum(len(line) + 1 for line in lines[: number + 1]) :]
    if "\n " in body:
        body = re.sub(r"(?m)^ +$", "", body)
    frame = _parse(body, separator, len(names), quotes, source, lines_above=number + 1)
    if separator == "\t" and len(names) > 1:
        _refuse_swallowed_rows(frame, source)
    frame = frame.apply(lambda cells: cells.str.strip().replace("", None)) if len(frame) else frame
    frame = frame.dropna(how="all").set_axis(names, axis="columns")
    # A column with no name is a saved row index, or comes from a trailing separator.
    frame = frame.loc[:, frame.columns != ""]
    if frame.shape[1] > 1:  # files that were joined end to end repeat their header
        repeated = [cells == name for name, cells in frame.items()]
        frame = frame[~np.logical_and.reduce(repeated)]
    if len(frame) > 1 and frame.iloc[-1].count() and _ends_in_totals(frame):
        note = f"{source}: left out the last row, which holds totals"
        return Table(frame[:-1], source, untyped=True, notes=[note])
    return Table(frame, source, untyped=True)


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


def has_header(text: str, ids: Set[str]) -> bool:
    return _find_header(_top_lines(text), ids) is not None


def _top_lines(text: str) -> list[str]:
    return text.split("\n", _HEADER_WITHIN)[:_HEADER_WITHIN]


def _refuse_swallowed_rows(frame: pd.DataFrame, source: str) -> None:
    """Tab-separated files often have no quoting, and then two stray quotes enclose whole rows."""
    row = r"\n(?:[^\t\n]*\t){%d}" % (frame.shape[1] - 1)  # noqa: UP031
    for _, cells in frame.items():
        if (swallowing := cells.str.contains(row).fillna(False)).any():
            raise HyperrecError(
                f"{source}: the quote before {cells[swallowing].iloc[0][:30]!r} encloses "
                f"whole rows; {_NO_QUOTES}"
            )


def _find_header(lines: list[str], ids: Set[str]) -> tuple[int, str, list[str]] | None:
    """The first line that names an ID column: its number, its separator and its names."""
    alone = None
    for number, line in enumerate(lines):
        separator, names = max(
            ((s, _cells(line[:100_000], s)) for s in _SEPARATORS), key=lambda found: len(found[1])
        )
        if len(names) == 1 and sum(squash(word) in ids for word in line.split()) > 1:
            separator, names = " ", line.split()
        # RecBole writes `name:type`. A name that ends in a colon is a caption above the table.
        if not any(squash(n.partition(":")[0]) in ids and n[-1] != ":" for n in names):
            continue
        if sum(name != "" for name in names) > 1:
            return number, separator, names
        alone = alone or (number, separator, names)  # a one-column table, or a one-word title
    return alone


def _cells(line: str, separator: str) -> list[str]:
    if len(separator) > 1:
        return [cell.strip() for cell in line.split(separator)]
    rows = csv.reader([line], delimiter=separator, skipinitialspace=True)
    return [cell.strip() for cell in next(rows, [])]


def _parse(
    body: str, separator: str, width: int, quotes: bool, source: str, lines_above: int
) -> pd.DataFrame:
    import duckdb

    offline = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
    # DuckDB reads a path as a glob, and only UTF-8, so it gets a plainly named copy.
    with tempfile.TemporaryDirectory() as folder, duckdb.connect(config={**offline}) as database:
        copy = Path(folder, "rows.csv")
        copy.write_bytes(body.encode())
        try:
            rows = database.read_csv(
                str(copy),
                auto_detect=False,
                header=False,
                sep=separator,
                quotechar='"' * quotes,
                escapechar='"' * quotes,
                columns={f"c{number}": "VARCHAR" for number in range(width)},
                strict_mode=True,
                max_line_size=limits.ROW_BYTES,
                buffer_size=4 * limits.ROW_BYTES,
            )
            return rows.to_arrow_table().to_pandas().astype("str")
        except duckdb.Error as error:
            raise HyperrecError(_explain(str(error), source, lines_above)) from None


def _explain(message: str, source: str, lines_above: int) -> str:
    line = re.search(r"CSV Error on Line: (\d+)", message)
    place = f"{source}, row {int(line[1]) + lines_above}" if line else source
    if counts := re.search(r"Expected Number of Columns: (\d+) Found: (\d+)", message):
        more = "more" if int(counts[2]) > int(counts[1]) else "fewer"
        return f"{place}: it has {more} cells than the {counts[1]} of the header"
    if "unterminated quote" in message:
        return f"{place}: a quote is not closed, or text follows a closing quote; {_NO_QUOTES}"
    if "Maximum line size" in message:
        return str(limits.too_long(place))
    return f"{place}: {message.splitlines()[0]}"
