"""One reader a file format. Each returns a `Table`, and leaves the typing of columns to others."""

from collections.abc import Sequence, Set
from pathlib import Path
from urllib.parse import unquote

import pandas as pd

from hyperrec.data.options import DataOptions
from hyperrec.data.readers import (
    adjacency,
    delimited,
    movielens,
    parquet,
    parts,
    recbole,
    records,
    workbook,
)
from hyperrec.data.readers.header import Header
from hyperrec.data.readers.text import read_bytes, read_text
from hyperrec.data.table import Empty, NotATable, Table
from hyperrec.errors import HyperrecError

_DELIMITED = ("csv", "tsv", "dat", "data")
_JSON = ("jsonl", "ndjson", "json")
_RECBOLE = ("inter", "item", "user")
_WORKBOOKS = ("xlsx", "xlsm")
TYPED_FORMATS = ("parquet", *_WORKBOOKS, *_JSON)
FORMATS = (*_DELIMITED, *TYPED_FORMATS, *_RECBOLE, "txt")


def stem_and_format(path: Path) -> tuple[str, str]:
    """From `orders.CSV.gz` to `("orders", "csv")`."""
    plain = path.with_suffix("") if path.suffix.lower() == ".gz" else path
    return plain.stem, plain.suffix[1:].lower()


def read_table(path: Path, ids: Set[str], options: DataOptions, role: str = "") -> Table:
    """Read any supported file, or a folder of them as one table.

    Args:
        ids: the squashed column names that mark a header.
        role: the table's key in `options.header` and `options.sheet`, such as `items`.
    """
    if path.is_dir():
        return read_files(files_in(path), path, ids, options, role)
    stem, form = stem_and_format(path)
    header = Header(ids, role, options.header.get(role, ()))
    if form not in FORMATS and not header.given:
        raise HyperrecError(f"{path.name}: the formats are {', '.join(FORMATS)}, gzipped or not")
    if form == "parquet":
        return parquet.read(read_bytes(path), path.name)
    if form in _WORKBOOKS:
        return workbook.read(read_bytes(path), path.name, header, options)
    text, encoding = read_text(path, options.encoding)
    if form in _JSON:
        table = records.read(text, path.name, header)
    elif header.given:
        table = delimited.read(text, path.name, header, options.quotes)
    elif movielens.wrote(name := f"{stem}.{form}", text):
        table = movielens.read(text, path.name, name)
    elif form in _RECBOLE:
        table = recbole.read(text, path.name, header, options.quotes)
    elif form == "txt" and (layout := adjacency.layout(stem)) and not header.is_in(text):
        table = adjacency.read(text, path.name, *layout)
    else:
        table = delimited.read(text, path.name, header, options.quotes)
    table.encoding = encoding
    return table


def files_in(folder: Path) -> list[Path]:
    """The data files at any depth, without Spark's `_SUCCESS`, checksums and unfinished work."""
    if (folder / "_delta_log").exists():
        raise HyperrecError(
            f"{folder} is a Delta table, whose folder keeps deleted rows too; export it as Parquet"
        )
    return [
        file
        for file in folder.rglob("*")
        if stem_and_format(file)[1] in FORMATS
        and file.is_file()
        and not any(name[0] in "._~" for name in file.relative_to(folder).parts)
        and not file.name.lower().startswith(("readme", "licen"))
    ]


def read_files(
    files: Sequence[Path], folder: Path, ids: Set[str], options: DataOptions, role: str = ""
) -> Table:
    """The rows of several files as one table, in the order of their names.

    A folder named `day=2024-03-01` between `folder` and a file gives its rows that column.
    """
    tables = []
    for file in sorted(files, key=parts.natural_order):
        if len(files) > 1 and not file.stat().st_size:
            continue
        try:
            table = read_table(file, ids, options, role)
        except Empty:
            if len(files) == 1:
                raise
            continue
        table.source = file.relative_to(folder).as_posix()
        for key, equals, value in (name.partition("=") for name in table.source.split("/")[:-1]):
            if equals and key not in table.frame:
                cell = None if value == "__HIVE_DEFAULT_PARTITION__" else unquote(value)
                table.frame[key] = pd.Series(cell, table.frame.index, "str")
        tables.append(table)
    if not tables:
        raise NotATable(f"{folder.name}: it holds no rows in a file with a known ending")
    if len(tables) == 1:
        return tables[0]
    parts.refuse_copies(tables)
    return parts.joined(tables, f"{tables[0].source} and {len(tables) - 1:,} more", options)
