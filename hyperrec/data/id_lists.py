"""Lists of IDs as callers pass them, such as the items that must not be recommended."""

import csv
import json
import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

import pandas as pd

from hyperrec.data.dataset import as_table
from hyperrec.data.ids import as_ids
from hyperrec.data.names import every_spelling, spellings, squash
from hyperrec.data.options import DataOptions
from hyperrec.data.readers import TYPED_FORMATS, delimited, read_table, stem_and_format
from hyperrec.data.readers.header import Header
from hyperrec.data.readers.text import read_text
from hyperrec.data.table import Table
from hyperrec.data.vocabulary import Vocabulary
from hyperrec.errors import HyperrecError, listing

_ONE_LIST = "one list applies to the whole call"


class ListForEachUser(HyperrecError):
    """The source names a user for each ID."""


def read_ids(source: object, node: str, options: DataOptions, known: Vocabulary) -> list[str]:
    """The IDs that a caller means, as text.

    Args:
        source: one ID; a flat iterable, array or tensor of IDs; a series; a data frame; or the
            `Path` of a file, which has one ID a line or is a table.
        node: the node type whose IDs these are.
        options: they give the name of the node's column, and the encoding of a file.
        known: that node type's IDs, which tell a header or a second column from an ID.

    Returns:
        The IDs in their order, spelled as in `known`. Unknown ones are kept, and blanks are not.

    Raises:
        HyperrecError: if the source could mean something else, such as a list for each user.
    """
    plain = [source] if isinstance(source, str) else source
    if isinstance(plain, list | tuple | set) and known.has_verbatim(plain):
        return list(plain)  # the usual call, which is served in under a millisecond
    if isinstance(source, os.PathLike):
        cells = _in_file(Path(source), node, options, known)
    elif isinstance(source, pd.DataFrame):
        cells = _in_table(as_table(f"{node}s", source), node, options, known)
    elif isinstance(source, pd.Series):
        cells = _in_series(source, node, options)
    else:
        refuse_file_name(source, node, known)
        cells = _flat(source, node)
    if any(isinstance(cell, bool) for cell in cells):
        raise HyperrecError(f"expected {node} IDs, not a mask of True and False")
    text = as_ids(pd.Series(cells, dtype=object), f"the {node} IDs").dropna()
    ids = [known.spelling(name) for name in text]
    if ids and not any(name in known for name in ids):
        _refuse_other_numbers(cells, node, known)
    return ids


def refuse_file_name(source: object, node: str, known: Vocabulary) -> None:
    """Text is an ID, so a file's name would match nothing."""
    if isinstance(source, str) and source not in known and os.path.isfile(source):  # noqa: PTH113
        raise HyperrecError(f"{source!r} is a file and no {node}; pass it as a pathlib.Path")


def _refuse_other_numbers(cells: list[object], node: str, known: Vocabulary) -> None:
    """Row numbers or scores, or IDs that lost their leading zeros, would match nothing."""
    numbers = all(isinstance(cell, int | float) for cell in cells)
    if numbers and len(known) and not known.ids.str.fullmatch(r"[1-9]\d*(?:\.0)?").any():
        raise HyperrecError(
            f"{listing(cells, 3)} are numbers, but {node} IDs look like {known.ids[0]!r}"
        )


def _flat(source: object, node: str) -> list[object]:
    """A single row or a single column is a list too. Anything wider could be one for each user."""
    if isinstance(source, Mapping):
        raise ListForEachUser(f"expected a list of {node} IDs, not a mapping: {_ONE_LIST}")
    if "float32" in str(getattr(source, "dtype", "")) and abs(source).max() >= 2**24:  # type: ignore[arg-type]
        raise HyperrecError(f"float32 has rounded these {node} IDs; pass integers or text")
    if hasattr(source, "tolist"):
        source = source.tolist()
    if isinstance(source, str | bytes) or not isinstance(source, Iterable):
        return [source]
    parts = [[part] if isinstance(part, str) else _flat(part, node) for part in source]
    if len(parts) > 1 and any(len(part) > 1 for part in parts):
        raise ListForEachUser(f"expected a flat list of {node} IDs, not nested lists: {_ONE_LIST}")
    return [cell for part in parts for cell in part]


def _names(node: str, options: DataOptions) -> tuple[list[str], list[str]]:
    """The spellings of the node's column, and of a column that says for whom a row holds."""
    own = every_spelling(node, options)
    return own, [
        n for n in spellings("item" if node == "user" else "user", options) if n not in own
    ]


def _in_series(series: pd.Series, node: str, options: DataOptions) -> list[object]:
    own, other = _names(node, options)
    name, index = squash(str(series.name)), [squash(str(level)) for level in series.index.names]
    if name in other or set(index) & set(other):
        raise HyperrecError(
            f"expected {node} IDs, not a series of {series.name!r} by "
            f"{listing(map(repr, series.index.names))}: {_ONE_LIST}"
        )
    if name not in own and set(index) & set(own):
        raise HyperrecError(f"the series has the {node} IDs in its index; pass its `.index`")
    return _flat(series, node)


def _in_table(table: Table, node: str, options: DataOptions, known: Vocabulary) -> list[object]:
    own, other = _names(node, options)
    columns = [(squash(str(name)), cells) for name, cells in table.frame.items()]
    has = f"{table.source} has the columns {listing(table.frame.columns)}"
    if any(name in other for name, _ in columns):
        raise ListForEachUser(f"{has}, but {_ONE_LIST}; give only the {node} column")
    named = [cells for name, cells in columns if name in (*own, "id")]
    if len(named) != 1 and len(columns) != 1:
        candidates = named or [cells for _, cells in columns]
        named = [cells for cells in candidates if any(cell in known for cell in cells)]
        if len(named) != 1 and not table.frame.empty:
            raise HyperrecError(f"{has}; give only the {node} column, under the name {node!r}")
    if table.frame.empty:
        return []
    cells = _flat((named or [columns[0][1]])[0], node)
    if not any(cell in known for cell in cells):
        for rival in (c for _, c in columns if c.dtype == "str" and c.isin(known.ids).all()):
            raise HyperrecError(f"{has}, and the known {node}s are in {rival.name!r}; give only it")
    return cells


def _in_file(path: Path, node: str, options: DataOptions, known: Vocabulary) -> list[object]:
    if not path.exists():
        raise HyperrecError(f"{path} does not exist")
    own, other = _names(node, options)
    names, form = {*own, *other, "id"}, stem_and_format(path)[1]
    if form == "json":
        with suppress(json.JSONDecodeError, RecursionError):
            listed = json.loads(read_text(path, options.encoding)[0])
            if isinstance(listed, list) and not any(isinstance(x, dict) for x in listed):
                return _flat(listed, node)
    if form in TYPED_FORMATS:
        return _in_table(read_table(path, names, options), node, options, known)
    text = read_text(path, options.encoding)[0]
    lines = [line if line in known else line.strip() for line in text.split("\n") if line.strip()]
    # An ID such as `product` is no header, and no row above it may be lost as a title.
    titles = next(
        (n for n, line in enumerate(lines) if _cells(line, known)[0] in known), len(lines)
    )
    if Header(names).is_in("\n".join(lines[:titles])):
        table = delimited.read(text, path.name, Header(names), options.quotes)
        return _in_table(table, node, options, known)
    rows = [_cells(line, known) for line in lines]
    if len(rows) == 1 and all(cell in known for cell in rows[0]) and not rows[0][0].isdigit():
        return [*rows[0]]
    for line, (first, *rest) in zip(lines, rows, strict=True):
        words = first.split() if titles == len(lines) else []
        if any(cell in known for cell in (*rest, *words)):
            raise HyperrecError(
                f"{path.name}: cannot tell which part of {line[:60]!r} is the {node}; write one ID "
                f"a line, or add a header that names the column {node!r}"
            )
    return [row[0] for row in rows]


def _cells(line: str, known: Vocabulary) -> list[str]:
    """A line that is a known ID stays whole, whatever marks it holds."""
    if line in known:
        return [line]
    rows = (next(csv.reader([line], delimiter=mark, skipinitialspace=True)) for mark in ",\t;|")
    cells = [cell.strip() for cell in max(rows, key=lambda row: (row[0] in known, len(row)))]
    return [cell if cell in known else cell.strip("'[]\" ") for cell in cells]
