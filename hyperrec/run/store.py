"""A run's folder. `run.json` is written last, so a folder that has it is whole."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
from safetensors import SafetensorError
from safetensors.numpy import load_file

from hyperrec.errors import HyperrecError
from hyperrec.files import atomic, is_staged, save_arrays, settle, sole_writer, staged
from hyperrec.run.contents import ARRAYS, FILES, FORMAT, MANIFEST, TABLES, Contents

CHECKPOINT = "hyperrec-checkpoint.safetensors"
BEFORE_REFIT = ".before-the-refit"


@contextmanager
def claim(folder: Path, may_hold_a_run: bool) -> Iterator[Path]:
    """Reserve a folder for this process to write a run in."""
    with sole_writer(folder):
        settle(folder, MANIFEST, [CHECKPOINT])
        _require_free(folder, may_hold_a_run)
        yield folder


def _require_free(folder: Path, may_hold_a_run: bool) -> None:
    if not (_has_manifest(folder) or (folder / CHECKPOINT).exists()):
        if any(not path.name.startswith(".") for path in folder.iterdir()):
            raise HyperrecError(f"{folder} holds other files and no run; choose a new folder")
    elif not may_hold_a_run:
        if is_finished(folder):
            raise HyperrecError(
                f"{folder} already holds a run; choose a new folder, or pass --overwrite"
            )
        raise HyperrecError(f"{folder} holds an unfinished run; pass --resume or --overwrite")


def _has_manifest(folder: Path) -> bool:
    """Other programs write a `run.json` too."""
    return (folder / MANIFEST).is_file() and b'"hyperrec"' in (folder / MANIFEST).read_bytes()


def is_finished(folder: Path) -> bool:
    return _has_manifest(folder) and not (folder / CHECKPOINT).exists()


def is_part_of_a_run(path: Path) -> bool:
    path = path.resolve()
    return path.name in FILES and _has_manifest(path.parent)


def write(contents: Contents, folder: Path) -> None:
    """Write into a claimed folder. An older run there stays whole until the new one is on disk."""
    with staged(folder, MANIFEST, [CHECKPOINT]) as staging:
        for name, arrays in contents.arrays.items():
            save_arrays(arrays, staging / f"{name}.safetensors")
        for name, table in contents.tables.items():
            table.to_parquet(staging / f"{name}.parquet", index=False)
        with atomic(staging / MANIFEST) as path:
            path.write_text(json.dumps(contents.manifest, indent=1), encoding="utf-8")


def read(folder: Path) -> Contents:
    manifest = read_manifest(folder)

    def opened(read: Callable[[Path], Any], name: str) -> Any:
        with _undamaged(folder / name):
            return read(folder / name)

    arrays = {name: opened(load_file, f"{name}.safetensors") for name in ARRAYS}
    tables = {name: opened(pd.read_parquet, f"{name}.parquet") for name in TABLES}
    return Contents(manifest, arrays, tables)


def read_manifest(folder: Path) -> dict[str, Any]:
    if is_staged(folder, MANIFEST):
        with claim(folder, may_hold_a_run=True):  # which finishes a save that was cut short
            pass
    if not (folder / MANIFEST).is_file():
        if (folder / CHECKPOINT).exists() or (folder / BEFORE_REFIT).exists():
            raise HyperrecError(
                f"{folder} is unfinished; finish it with `hyperrec train ... --resume`"
            )
        raise HyperrecError(f"{folder} is not a run: it has no {MANIFEST}")
    with _undamaged(folder / MANIFEST):
        manifest = json.loads((folder / MANIFEST).read_text(encoding="utf-8"))
        if (version := manifest["format"]) in range(1, FORMAT + 1):  # each only adds to the last
            return manifest
    raise HyperrecError(
        f"{folder} has format {version}, and this hyperrec reads up to {FORMAT}; upgrade it"
    )


@contextmanager
def _undamaged(file: Path) -> Iterator[None]:
    try:
        yield
    except (ValueError, KeyError, TypeError, OSError, SafetensorError, pa.ArrowException) as error:
        raise HyperrecError(f"the run's file {file} is damaged: {error}") from None
