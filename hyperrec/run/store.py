"""A run's folder. `run.json` is written last, so a folder that has it is whole."""

import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from filelock import FileLock, Timeout
from safetensors import SafetensorError
from safetensors.numpy import load_file, save_file

from hyperrec.errors import HyperrecError
from hyperrec.files import atomic
from hyperrec.run.contents import ARRAYS, FORMAT, TABLES, Contents

MANIFEST = "run.json"
CHECKPOINT = "checkpoint.safetensors"
_LOCK = ".lock"
_STAGING = ".staging"


@contextmanager
def claim(folder: Path, may_hold_a_run: bool) -> Iterator[Path]:
    """Reserve a folder for this process to write a run in."""
    if folder.is_file():
        raise HyperrecError(f"{folder} is a file; a run needs a folder")
    created = not folder.exists()
    folder.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder / _LOCK, blocking=False)
    try:
        lock.acquire()
    except Timeout:
        raise HyperrecError(f"another process is writing to {folder}") from None
    try:
        _require_free(folder, may_hold_a_run)
        yield folder
    finally:
        with suppress(OSError):
            (folder / _LOCK).unlink()
        lock.release()
        if created and not any(folder.iterdir()):
            folder.rmdir()


def _require_free(folder: Path, may_hold_a_run: bool) -> None:
    names = {path.name for path in folder.iterdir()}
    if not names & {MANIFEST, CHECKPOINT, _STAGING}:
        if any(not name.startswith(".") for name in names):
            raise HyperrecError(f"{folder} holds other files and no run; choose a new folder")
    elif not may_hold_a_run:
        if is_finished(folder):
            raise HyperrecError(
                f"{folder} already holds a run; choose a new folder, or pass --overwrite"
            )
        raise HyperrecError(f"{folder} holds an unfinished run; pass --resume or --overwrite")


def is_finished(folder: Path) -> bool:
    return (folder / MANIFEST).exists() and not (folder / CHECKPOINT).exists()


def write(contents: Contents, folder: Path) -> None:
    """Write into a claimed folder. An older run there stays whole until the new one is on disk."""
    staging = folder / _STAGING
    shutil.rmtree(staging, ignore_errors=True)
    try:
        for name, arrays in contents.arrays.items():
            with atomic(staging / f"{name}.safetensors") as path:
                save_file({key: np.ascontiguousarray(a) for key, a in arrays.items()}, path)
        for name, table in contents.tables.items():
            with atomic(staging / f"{name}.parquet") as path:
                table.to_parquet(path, index=False)
        with atomic(staging / MANIFEST) as path:
            path.write_text(json.dumps(contents.manifest, indent=1), encoding="utf-8")
        (folder / MANIFEST).unlink(missing_ok=True)
        for path in sorted(staging.iterdir(), key=lambda path: path.name == MANIFEST):
            path.replace(folder / path.name)
        (folder / CHECKPOINT).unlink(missing_ok=True)
    except SafetensorError as error:
        raise HyperrecError(f"cannot write the run to {folder}: {error}") from None
    finally:
        shutil.rmtree(staging, ignore_errors=True)


def read(folder: Path) -> Contents:
    if not (folder / MANIFEST).is_file():
        if (folder / CHECKPOINT).exists():
            raise HyperrecError(
                f"{folder} is unfinished; finish it with `hyperrec train ... --resume`"
            )
        raise HyperrecError(f"{folder} is not a run: it has no {MANIFEST}")
    try:
        manifest = json.loads((folder / MANIFEST).read_text(encoding="utf-8"))
        version = manifest["format"]
        if version == FORMAT:
            arrays = {name: load_file(folder / f"{name}.safetensors") for name in ARRAYS}
            tables = {name: pd.read_parquet(folder / f"{name}.parquet") for name in TABLES}
            return Contents(manifest, arrays, tables)
    except (ValueError, KeyError, TypeError, OSError, SafetensorError, pa.ArrowException) as error:
        raise HyperrecError(f"the run in {folder} is damaged: {error}") from None
    raise HyperrecError(
        f"{folder} has format {version}, and this hyperrec reads {FORMAT}; upgrade it"
    )
