"""A run's folder. `run.json` is written last, with a checksum of each file and of itself.

A reader takes no lock and writes nothing. A save removes `run.json` before it moves any file, so
what was read belongs to one run if the same `run.json` is still in its place afterwards.
"""

import json
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
import pyarrow as pa
from safetensors import SafetensorError
from safetensors.numpy import load_file

from hyperrec.errors import HyperrecError
from hyperrec.files import (
    checksum,
    checksum_of,
    save_arrays,
    seal,
    settle,
    sole_writer,
    staged,
    staging_folder,
)
from hyperrec.run.contents import ARRAYS, FILES, MANIFEST, TABLES, Contents
from hyperrec.run.damage import signs_of_damage
from hyperrec.run.manifest import FORMAT, Manifest

CHECKPOINT = "hyperrec-checkpoint.safetensors"
_CHECKSUMS = "checksums"
_FIRST_FORMAT_WITH_CHECKSUMS = 4


class _ManifestFile(NamedTuple):
    path: Path
    stamp: tuple[int, int]
    """Its inode and time, which tell two saves of one run apart."""
    text: bytes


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
    found = _current(folder)
    return found is not None and b'"hyperrec"' in found.text


def is_finished(folder: Path) -> bool:
    """Whether the folder holds a run whose training has ended."""
    return _has_manifest(folder) and not (folder / CHECKPOINT).exists()


def is_part_of_a_run(path: Path) -> bool:
    """Whether `path` is one of a saved run's own files."""
    path = path.resolve()
    return path.name in FILES and _has_manifest(path.parent)


def write(contents: Contents, folder: Path) -> None:
    """Write into a claimed folder. An older run there stays whole until the new one is on disk."""
    with staged(folder, MANIFEST, [CHECKPOINT]) as staging:
        for name, arrays in contents.arrays.items():
            save_arrays(arrays, staging / f"{name}.safetensors")
        for name, table in contents.tables.items():
            table.to_parquet(staging / f"{name}.parquet", index=False)
        sums = {path.name: checksum(path) for path in sorted(staging.iterdir())}
        manifest = json.loads(json.dumps(contents.manifest.model_dump()))  # as a reader will see it
        sums[MANIFEST] = _manifest_checksum(manifest)
        seal(staging / MANIFEST, json.dumps(manifest | {_CHECKSUMS: sums}, indent=1))


def read(folder: Path) -> Contents:
    """The run in a folder. While another replaces it, this gives one of the two, whole."""
    while True:
        found = _require_run(folder)
        try:
            contents = _read(folder, found)
        except HyperrecError:
            if _current(folder) == found:
                raise
        else:
            if _current(folder) == found:
                return contents


def _read(folder: Path, found: _ManifestFile) -> Contents:
    manifest, sums = _parse(folder, found)

    def checked(read: Callable[[Path], Any], path: Path) -> Any:
        if sums is not None and checksum(path) != sums[path.name]:
            raise ValueError(f"its checksum is not the one in {MANIFEST}")
        return read(path)

    def opened(read: Callable[[Path], Any], name: str) -> Any:
        with _undamaged(folder / name):
            if found.path.parent != folder:
                with suppress(OSError, SafetensorError):  # it may have moved into place already
                    return checked(read, found.path.with_name(name))
            return checked(read, folder / name)

    arrays = {name: opened(load_file, f"{name}.safetensors") for name in ARRAYS}
    tables = {name: opened(pd.read_parquet, f"{name}.parquet") for name in TABLES}
    with _undamaged(folder):
        if sums is not None:
            return Contents(Manifest(**manifest), arrays, tables)
        for sign in signs_of_damage(manifest["nodes"], arrays, tables["nodes"]):
            raise ValueError(sign)
        from hyperrec.run.migration import migrated  # it imports torch, which is slow

        return migrated(manifest, arrays, tables)


def _current(folder: Path) -> _ManifestFile | None:
    """The newest `run.json`. It is a staged one during a save, or after one that was cut short."""
    places = staging_folder(folder, MANIFEST) / MANIFEST, folder / MANIFEST
    for path in places * 3:  # a save may pass between two looks
        absent = FileNotFoundError, NotADirectoryError, IsADirectoryError
        with suppress(*absent), path.open("rb") as file:
            status = os.fstat(file.fileno())
            return _ManifestFile(path, (status.st_ino, status.st_mtime_ns), file.read())
    return None


def _require_run(folder: Path) -> _ManifestFile:
    if found := _current(folder):
        return found
    if (folder / CHECKPOINT).exists():
        raise HyperrecError(f"{folder} is unfinished; finish it with `hyperrec train ... --resume`")
    raise HyperrecError(f"{folder} is not a run: it has no {MANIFEST}")


def _parse(folder: Path, found: _ManifestFile) -> tuple[dict[str, Any], dict[str, str] | None]:
    """The manifest, and apart from it the checksums by file name, if the run has them."""
    with _undamaged(folder / MANIFEST):
        manifest = json.loads(found.text)
        if (version := manifest["format"]) in range(1, FORMAT + 1):
            if version < _FIRST_FORMAT_WITH_CHECKSUMS and _CHECKSUMS not in manifest:
                return manifest, None
            sums = manifest.pop(_CHECKSUMS)
            if sums[MANIFEST] != _manifest_checksum(manifest):
                raise ValueError("it has changed since it was saved")
            return manifest, sums
    raise HyperrecError(
        f"{folder} has format {version}, and this hyperrec reads up to {FORMAT}; upgrade it"
    )


def _manifest_checksum(manifest: dict[str, Any]) -> str:
    """Of the values and their order, so that other line ends or indentation do no harm."""
    return checksum_of([json.dumps(manifest).encode()])


@contextmanager
def _undamaged(path: Path) -> Iterator[None]:
    try:
        yield
    except (ValueError, KeyError, TypeError, OSError, SafetensorError, pa.ArrowException) as error:
        raise HyperrecError(f"{path} is damaged: {error}") from None
