"""One reader a file format. Each returns a `Table`, and leaves the typing of columns to others."""

from collections.abc import Set
from pathlib import Path

from hyperrec.data.options import DataOptions
from hyperrec.data.readers import adjacency, delimited, jsonl, parquet, recbole
from hyperrec.data.readers.text import read_bytes, read_text
from hyperrec.data.table import Table
from hyperrec.errors import HyperrecError

_DELIMITED = ("csv", "tsv", "dat")
_JSON_LINES = ("jsonl", "ndjson", "json")
_RECBOLE = ("inter", "item", "user")
FORMATS = (*_DELIMITED, "parquet", *_JSON_LINES, *_RECBOLE, "txt")
TYPED_FORMATS = ("parquet", *_JSON_LINES)


def stem_and_format(path: Path) -> tuple[str, str]:
    plain = path.with_suffix("") if path.suffix.lower() == ".gz" else path
    return plain.stem, plain.suffix[1:].lower()


def read_table(path: Path, ids: Set[str], options: DataOptions) -> Table:
    """Read any supported file. `ids` holds the squashed column names that mark a header."""
    stem, form = stem_and_format(path)
    if form not in FORMATS:
        raise HyperrecError(f"{path.name}: the formats are {', '.join(FORMATS)}, gzipped or not")
    if form == "parquet":
        return parquet.read(read_bytes(path), path.name)
    text, encoding = read_text(path, options.encoding)
    if form in _JSON_LINES:
        table = jsonl.read(text, path.name, ids)
    elif form in _RECBOLE:
        table = recbole.read(text, path.name, ids, options.quotes)
    elif (
        form == "txt" and (layout := adjacency.layout(stem)) and not delimited.has_header(text, ids)
    ):
        table = adjacency.read(text, path.name, *layout)
    else:
        table = delimited.read(text, path.name, ids, options.quotes)
    table.encoding = encoding
    return table
