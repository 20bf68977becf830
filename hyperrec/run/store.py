"""A run's folder. `run.json` is written last, so a folder that has it is whole."""

import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from safetensors import SafetensorError
from safetensors.numpy import load_file, save

from hyperrec.errors import HyperrecError
from hyperrec.files import atomic, sole_writer
from hyperrec.run.contents import ARRAYS, FILES, FORMAT, MANIFEST, TABLES, Contents

CHECKPOINT = "hyperrec-checkpoint.safetensors"
_STAGING = ".hyperrec-staging"


@contextmanager
def claim(folder: Path, may_hold_a_run: bool) -> Iterator[Path]:
    """Reserve a folder for this process to write a run in."""
    with sole_writer(folder):
        _settle(folder)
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
    staging = folder / _STAGING
    try:
        for name, arrays in contents.arrays.items():
            with atomic(staging / f"{name}.safetensors") as path:
                path.write_bytes(save({key: np.ascontiguousarray(a) for key, a in arrays.items()}))
        for name, table in contents.tables.items():
            with atomic(staging / f"{name}.parquet") as path:
                table.to_parquet(path, index=False)
        with atomic(staging / MANIFEST) as path:
            path.write_text(json.dumps(contents.manifest, indent=1), encoding="utf-8")
    finally:
        _settle(folder)


def _settle(folder: Path) -> None:
    """Move a fully staged run into place, or drop a partial one. Safe to cut short and redo."""
    staging = folder / _STAGING
    if (staging / MANIFEST).exists():
        for name in (MANIFEST, CHECKPOINT):
            (folder / name).unlink(missing_ok=True)
        for path in sorted(staging.iterdir(), key=lambda path: path.name == MANIFEST):
            path.replace(folder / path.name)
    shutil.rmtree(staging, ignore_errors=True)


def read(folder: Path) -> Contents:
    if (folder / _STAGING / MANIFEST).exists():
        with claim(folder, may_hold_a_run=True):  # which finishes a save that was cut short
            pass
    if not (folder / MANIFEST).is_file():
        if (folder / CHECKPOINT).exists():
            raise HyperrecError(
                f"{folder} is unfinished; finish it with `hyperrec train ... --resume`"
            )
        raise HyperrecError(f"{folder} is not a run: it has no {MANIFEST}")
    try:
        manifest = json.loads((folder / MANIFEST).read_text(encoding="utf-8"))
        version = manifest["format"]
        if version in range(1, FORMAT + 1):  # each format only adds to the one before
            arrays = {name: load_file(folder / f"{name}.safetensors") for name in ARRAYS}
            tables = {name: pd.read_parquet(folder / f"{name}.parquet") for name in TABLES}
            return Contents(manifest, arrays, tables)
    except (ValueError, KeyError, TypeError, OSError, SafetensorError, pa.ArrowException) as error:
        raise HyperrecError(f"the run in {folder} is damaged: {error}") from None
    raise HyperrecError(
        f"{folder} has format {version}, and this hyperrec reads up to {FORMAT}; upgrade it"
    )
