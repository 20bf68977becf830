"""Excel workbooks. A sheet is read as delimited text is, but its dates and numbers are exact."""

import datetime
import io
import re
import zipfile
import zlib

import numpy as np
import pandas as pd

from hyperrec.data.options import DataOptions
from hyperrec.data.readers import limits, parts
from hyperrec.data.readers.header import WITHIN, Header
from hyperrec.data.table import Empty, Table
from hyperrec.errors import HyperrecError, listing

_BYTES_A_CELL = 32
_EXACT_DIGITS = 15


def read(raw: bytes, source: str, header: Header, options: DataOptions) -> Table:
    """The sheet that names the ID columns. Numbered or dated sheets are parts of one table."""
    from python_calamine import CalamineError

    chosen = options.sheet.get(header.role)
    try:
        _require_limits(raw, source)
        sheets = pd.read_excel(
            io.BytesIO(raw), None, header=None, dtype=object, na_filter=False, engine="calamine"
        )
    except (zipfile.BadZipFile, zlib.error, CalamineError, EOFError) as error:
        raise HyperrecError(f"{source} is not a whole Excel workbook: {error}") from None
    if chosen is not None and chosen not in sheets:
        raise HyperrecError(f"{source} has no sheet {chosen!r}; it has {listing(sheets, 20)}")
    tops = {
        name: [[_text(cell, ".").strip() for cell in row] for row in cells[:WITHIN].to_numpy()]
        for name, cells in sheets.items()
        if len(cells)
    }
    if not tops or (chosen is not None and chosen not in tops):
        raise Empty(source)
    counts = {name: min(2, max(map(header.count, top))) for name, top in tops.items()}
    names = [chosen] if chosen else [n for n in counts if counts[n] == max(counts.values())]
    if len({*map(parts.series_of, names)}) > 1:
        raise HyperrecError(
            f"{source}: the sheets {listing(names, 20)} could each be the table; "
            f"choose with --sheet {header.role + '=' if header.of_nodes else ''}NAME"
        )
    tables = []
    for name in names:
        place = source if len(tops) == 1 else f"{source}, sheet {name!r}"
        _, start, columns = header.find(tops[name], place)
        tables.append(_table(sheets[name][start:], columns, place, header, options))
    table = tables[0] if len(tables) == 1 else parts.joined(tables, source, options)
    if others := [name for name in tops if name not in names]:
        table.notes.append(f"{source}: read {listing(names)}, and left out {listing(others)}")
    return table


def _table(
    cells: pd.DataFrame, names: list[str], source: str, header: Header, options: DataOptions
) -> Table:
    decimal = options.decimal or "."
    table = header.table(cells.map(_text, decimal=decimal).astype("str"), names, source)
    kept = cells.loc[table.frame.index, [name != "" for name in names]]
    for number, (_, column) in enumerate(kept.items()):
        column = column.mask(column == "")
        if pd.api.types.infer_dtype(column) in ("datetime", "date"):
            table.frame.isetitem(number, pd.to_datetime(column))
    return table


def _text(cell: object, decimal: str) -> str:
    if isinstance(cell, float) or (isinstance(cell, int) and abs(cell) >= 10**_EXACT_DIGITS):
        # A longer number has lost digits, and is written so that it is refused as an ID.
        text = repr(cell) if abs(cell) < 10**_EXACT_DIGITS else f"{cell:.16E}"
        return "" if np.isnan(float(cell)) else text.replace(".", decimal)
    return cell.isoformat(" ") if isinstance(cell, datetime.datetime) else str(cell)


def _require_limits(raw: bytes, source: str) -> None:
    """A sheet takes the room of its whole rectangle, and a shared text that of every use."""
    with zipfile.ZipFile(io.BytesIO(raw)) as archive:
        limits.require_size(sum(file.file_size for file in archive.infolist()), len(raw), source)
        lengths, sheets = [0], []
        for file in archive.infolist():
            if file.filename.lower().endswith("sharedstrings.xml"):
                lengths = [*map(len, re.split(rb"<(?:\w+:)?si\b", archive.read(file))[1:]), 0]
            elif "sheets/" in file.filename.lower():
                sheets.append(file)
        size = 0
        for xml in map(archive.read, sheets):
            letters = max({*re.findall(rb"""\sr=["']([A-Za-z]+)""", xml)}, key=_column, default=b"")
            rows = map(int, {*re.findall(rb"""\sr=["'][A-Za-z]*(\d{1,12})[^>/]*><""", xml)})
            limits.require_columns(_column(letters), source)
            shared = np.array(re.findall(rb"""t=["']s["'][^>]*><[\w:]+>(\d{1,9})""", xml), int)
            size += np.take(lengths, shared, mode="clip").sum()
            size += _BYTES_A_CELL * _column(letters) * max(rows, default=0)
            limits.require_size(size, len(raw), source)
        if max(lengths) > limits.ROW_BYTES:
            raise limits.too_long(source)


def _column(letters: bytes) -> int:
    """`A` is 1, and `AA` is 27."""
    return sum(26**place * (letter - 64) for place, letter in enumerate(letters[:9].upper()[::-1]))
