"""The formats of an export: how each writes vectors and seen pairs, and reads vectors back."""

import json
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote, unquote

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from hyperrec.errors import HyperrecError

_ROWS_AT_ONCE = 4096
_COPY_ESCAPES = {"\\": "\\\\", "\t": "\\t", "\n": "\\n", "\r": "\\r"}
_COPY_ESCAPED = {escaped: char for char, escaped in _COPY_ESCAPES.items()}


class Format(NamedTuple):
    """How an export's files are named, written and read."""

    endings: tuple[str, ...]
    """Of the files for one set of vectors. The first holds the vectors."""
    write: Callable[..., None]
    """Takes the IDs, the vectors, and a path for each ending."""
    read: Callable[..., tuple[list[str], np.ndarray]]
    seen: str = "seen.parquet"

    def write_seen(self, pairs: pd.DataFrame, path: Path) -> None:
        """Write a frame of `user` and `item` IDs to `path`."""
        if self.seen.endswith(".parquet"):
            pairs.to_parquet(path, index=False)
        else:
            lines = _copy_text(pairs["user"]) + "\t" + _copy_text(pairs["item"]) + "\n"
            path.write_bytes(lines.str.cat().encode())


def _write_parquet(ids: pd.Index, vectors: np.ndarray, path: Path) -> None:
    rows = pa.FixedSizeListArray.from_arrays(vectors.ravel(), vectors.shape[1])
    table = pa.table({"id": pa.array(ids).cast(pa.string()), "vector": rows})
    # Floats barely shrink, so nothing is spent on trying.
    pq.write_table(table, path, use_dictionary=False, compression="none")


def _read_parquet(path: Path) -> tuple[list[str], np.ndarray]:
    table = pq.read_table(path)
    return table["id"].to_pylist(), pc.list_flatten(table["vector"]).to_numpy().reshape(
        len(table), -1
    )


def _write_npy(ids: pd.Index, vectors: np.ndarray, path: Path, names: Path) -> None:
    with path.open("wb") as file:
        # `np.save` would not say why a write failed.
        rows = np.ascontiguousarray(vectors)
        np.lib.format.write_array_header_1_0(file, np.lib.format.header_data_from_array_1_0(rows))
        file.write(rows.data)
    names.write_text(json.dumps(ids.tolist()))


def _read_npy(path: Path, names: Path) -> tuple[list[str], np.ndarray]:
    return json.loads(names.read_bytes()), np.load(path)


def _write_word2vec(ids: pd.Index, vectors: np.ndarray, path: Path) -> None:
    words = [re.sub(r"[\s%]", lambda char: quote(char[0]), name) for name in ids]
    with path.open("w", encoding="utf-8", newline="\n") as file:
        file.write(f"{len(vectors)} {vectors.shape[1]}\n")
        file.writelines(
            f"{word} {row}\n" for word, row in zip(words, _spelled(vectors, " "), strict=True)
        )


def _read_word2vec(path: Path) -> tuple[list[str], np.ndarray]:
    rows = [line.split(" ", 1) for line in path.read_bytes().decode().split("\n")[1:-1]]
    return [unquote(word) for word, _ in rows], np.loadtxt([row for _, row in rows], ndmin=2)


def _write_pgvector(ids: pd.Index, vectors: np.ndarray, path: Path) -> None:
    rows = zip(_copy_text(ids.to_series()), _spelled(vectors, ","), strict=True)
    with path.open("w", encoding="utf-8", newline="\n") as file:
        file.writelines(f"{name}\t[{row}]\n" for name, row in rows)


def _read_pgvector(path: Path) -> tuple[list[str], np.ndarray]:
    rows = [line.split("\t") for line in path.read_bytes().decode().split("\n")[:-1]]
    ids = [re.sub(r"\\.", lambda match: _COPY_ESCAPED[match[0]], name) for name, _ in rows]
    return ids, np.loadtxt([row[1:-1] for _, row in rows], delimiter=",", ndmin=2)


def _copy_text(cells: pd.Series) -> pd.Series:
    if cells.str.contains("\0", regex=False).any():
        raise HyperrecError("PostgreSQL's text cannot hold an ID with a NUL character")
    for char, escaped in _COPY_ESCAPES.items():
        cells = cells.str.replace(char, escaped, regex=False)
    return cells


def _spelled(vectors: np.ndarray, separator: str) -> Iterator[str]:
    """Each row, in the fewest digits that give the same float32 back."""
    for start in range(0, len(vectors), _ROWS_AT_ONCE):
        numbers = pa.array(vectors[start : start + _ROWS_AT_ONCE].ravel()).cast(pa.string())
        offsets = pa.array(np.arange(0, len(numbers) + 1, vectors.shape[1]), pa.int32())
        yield from pc.binary_join(pa.ListArray.from_arrays(offsets, numbers), separator).to_pylist()


FORMATS = {
    "parquet": Format((".parquet",), _write_parquet, _read_parquet),
    "npy": Format((".npy", ".ids.json"), _write_npy, _read_npy),
    "word2vec": Format((".w2v.txt",), _write_word2vec, _read_word2vec),
    "pgvector": Format((".copy",), _write_pgvector, _read_pgvector, "seen.copy"),
}
