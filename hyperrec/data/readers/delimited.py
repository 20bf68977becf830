"""Delimited text. Nothing is sniffed: the header gives the separator, and every cell is text."""

import re
import tempfile
from pathlib import Path

import pandas as pd

from hyperrec.data.readers import limits
from hyperrec.data.readers.database import one_connection
from hyperrec.data.readers.header import Header, top_lines
from hyperrec.data.table import Table
from hyperrec.errors import HyperrecError

_NO_QUOTES = "if quotes are ordinary text in this file, set quotes = false in dataset.toml"


def read(text: str, source: str, header: Header, quotes: bool) -> Table:
    """The rows below the header, as text. `quotes` says whether `"` encloses cells."""
    lines = top_lines(text)
    separators, rows = zip(*map(header.split, lines), strict=True)
    number, start, names = header.find([*rows], source)
    separator = separators[number]
    limits.require_columns(max(len(names), lines[number].count(separator)), source)
    body = text[sum(len(line) + 1 for line in lines[:start]) :]
    if "\n " in body:
        body = re.sub(r"(?m)^ +$", "", body)
    frame = _parse(body, separator, len(names), quotes, source, lines_above=start)
    if separator == "\t" and len(names) > 1:
        _refuse_swallowed_rows(frame, source)
    return header.table(frame, names, source)


def _refuse_swallowed_rows(frame: pd.DataFrame, source: str) -> None:
    """Tab-separated files often have no quoting, and then two stray quotes enclose whole rows."""
    row = r"\n(?:[^\t\n]*\t){%d}" % (frame.shape[1] - 1)  # noqa: UP031
    for _, cells in frame.items():
        if (swallowing := cells.str.contains(row).fillna(False)).any():
            raise HyperrecError(
                f"{source}: the quote before {cells[swallowing].iloc[0][:30]!r} encloses "
                f"whole rows; {_NO_QUOTES}"
            )


def _parse(
    body: str, separator: str, width: int, quotes: bool, source: str, lines_above: int
) -> pd.DataFrame:
    import duckdb

    # DuckDB reads a path as a glob, and only UTF-8, so it gets a plainly named copy.
    with tempfile.TemporaryDirectory() as folder, one_connection() as connect:
        copy = Path(folder, "rows.csv")
        copy.write_bytes(body.encode())
        try:
            rows = connect().read_csv(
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
