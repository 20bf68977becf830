"""Recommendations and results as files for other programs."""

import re
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import BinaryIO

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from hyperrec.errors import HyperrecError
from hyperrec.files import atomic
from hyperrec.run.store import is_part_of_a_run

# What a spreadsheet would run. A plain `-a9x` or `@ann` is harmless, and stays as it is.
_FORMULA = r"(?s)^(?:=|[+\-@].*[(|!])"
_ROWS_AT_ONCE = 2**20
_LONGEST_HEADER = 2**16
# The columns that an option adds to a command's table: --mark-fallback and --shuffle.
_OPTIONAL = re.compile(r"fallback|shuffled_\w+")


def write_table(frame: pd.DataFrame, path: Path | None, overwrite: bool = False) -> int:
    """Write Parquet if the name says so, else CSV, by default to stdout.

    An existing file is replaced only if it is empty or has the frame's own columns, as the
    earlier output of the same command does, or with `overwrite`.

    Returns how many CSV cells got an apostrophe, so that no spreadsheet runs them.
    """
    if path is None:
        return _write_csv(frame, sys.stdout.buffer)
    if path.is_dir():
        raise HyperrecError(f"{path} is a folder; name a file")
    if is_part_of_a_run(path):
        raise HyperrecError(f"{path} is part of a saved run; choose another name")
    if path.suffix.lower() in (".gz", ".zip", ".tsv", ".json", ".jsonl", ".xlsx"):
        raise HyperrecError(f"cannot write {path.name}; name a .csv or a .parquet file")
    parquet = path.suffix.lower() == ".parquet"
    occupied = path.is_file() and path.stat().st_size and not overwrite
    if occupied and _required(_columns_of(path, parquet)) != _required(frame.columns):
        raise HyperrecError(
            f"{path} exists and is not an earlier table of {','.join(frame.columns)}; "
            "choose another name, or delete it"
        )
    with atomic(path) as partial:
        if parquet:
            frame.to_parquet(partial, index=False)
            return 0
        with partial.open("wb") as file:
            return _write_csv(frame, file)


def _columns_of(path: Path, parquet: bool) -> list[str]:
    if parquet:
        try:
            return pq.read_schema(path).names
        except pa.ArrowException, OSError:
            return []
    with path.open("rb") as file:
        header = file.readline(_LONGEST_HEADER)
    return header.decode(errors="replace").removesuffix("\n").split(",")


def _required(columns: Iterable[str]) -> list[str]:
    return [name for name in columns if not _OPTIONAL.fullmatch(name)]


def _write_csv(frame: pd.DataFrame, file: BinaryIO) -> int:
    # Arrow's own CSV writer quotes all text or none, and pandas' is several times slower.
    file.write(",".join(frame.columns).encode() + b"\n")
    defused = 0
    for start in range(0, len(frame), _ROWS_AT_ONCE):
        columns = [_cells(cells) for _, cells in frame[start : start + _ROWS_AT_ONCE].items()]
        defused += sum(count for _, count in columns)
        lines = pc.binary_join_element_wise(*(cells for cells, _ in columns), ",")
        file.write("\n".join(lines.to_pylist()).encode() + b"\n")
    return defused


def _cells(column: pd.Series) -> tuple[pa.Array, int]:
    if not pd.api.types.is_string_dtype(column):
        return pa.array(column).cast(pa.string()).fill_null(""), 0
    codes, distinct = pd.factorize(column.fillna(""))
    text = pd.Series(distinct)
    runs = text.str.contains(_FORMULA)
    text = text.mask(runs, "'" + text)
    text = text.mask(
        text.str.contains(r'[,"\r\n]|^\s|\s$'), '"' + text.str.replace('"', '""') + '"'
    )
    return pa.array(text).cast(pa.string()).take(codes), int(runs.to_numpy()[codes].sum())
