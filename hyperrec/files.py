"""Writing files so that neither a crash nor a second process spoils them."""

import json
import os
import shutil
import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
from filelock import FileLock, Timeout
from platformdirs import user_cache_path
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

from hyperrec.errors import HyperrecError

_LOCK = ".hyperrec-lock"
_PARTIAL = ".hyperrec-partial-"
_STAGING = ".hyperrec-staging-"
_CHECKSUM = "checksum"
_BYTES_AT_ONCE = 2**20


def cache_folder(kind: str) -> Path:
    """The path of one kind of cached files, under `$HYPERREC_CACHE` or else the user's cache."""
    return Path(os.environ.get("HYPERREC_CACHE") or user_cache_path("hyperrec")) / kind


@contextmanager
def sole_writer(folder: Path, wait: bool = False) -> Iterator[None]:
    """Reserve a folder for this process. One that it made and left empty is removed."""
    if folder.is_file():
        raise HyperrecError(f"{folder} is a file; name a folder")
    created = not folder.exists()
    _make_folder(folder)
    lock = FileLock(folder / _LOCK, blocking=wait)
    try:
        lock.acquire()
    except Timeout:
        raise HyperrecError(f"another process is writing to {folder}") from None
    try:
        yield
    finally:
        with suppress(OSError):
            (folder / _LOCK).unlink()
        lock.release()
        if created and not any(folder.iterdir()):
            folder.rmdir()


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a path to write to, which replaces `path` if the block ends well."""
    if path.exists() and not path.is_file():  # /dev/stdout or a pipe: a rename would destroy it
        yield path
        return
    path = path.resolve()
    _make_folder(path.parent)
    # A folder, since some writers keep files of their own beside the one that they are given.
    partial = path.with_name(f"{_PARTIAL}{path.name}") / path.name
    partial.parent.mkdir(exist_ok=True)
    try:
        yield partial
        _flush(partial)
        partial.replace(path)
        _flush_folder(path.parent)
    finally:
        _remove(partial.parent)


@contextmanager
def staged(folder: Path, last: str, outdated: Iterable[str] = ()) -> Iterator[Path]:
    """Yield a folder whose files then replace `folder`'s, if the block ends with `seal`.

    The old files stay whole until all new ones are on disk. The file named `last`, which `seal`
    writes, is missing from `folder` while they move. The `outdated` files are removed.
    """
    (staging := staging_folder(folder, last)).mkdir(exist_ok=True)
    try:
        yield staging
    finally:
        settle(folder, last, outdated)


def staging_folder(folder: Path, last: str) -> Path:
    """Where `staged` files wait. A run and an export may share a folder, so each has its own."""
    return folder / f"{_STAGING}{last}"


def seal(path: Path, text: str) -> None:
    """Write the last file of a staged set, once a power cut can no longer lose the others."""
    for other in path.parent.iterdir():
        _flush(other)
    _flush_folder(path.parent)
    _flush_folder(path.parent.parent)
    with atomic(path) as partial:
        partial.write_text(text, encoding="utf-8")


def settle(folder: Path, last: str, outdated: Iterable[str] = ()) -> None:
    """Move fully staged files into place, or drop a partial set. Safe to cut short and redo."""
    staging = staging_folder(folder, last)
    if (staging / last).exists():
        others = sorted(p for p in staging.iterdir() if p.name != last and p.is_file())
        for name in (last, *outdated):
            (folder / name).unlink(missing_ok=True)
            _remove(folder / f"{_PARTIAL}{name}")  # left by a crash
        _flush_folder(folder)
        for paths in (others, [staging / last]):
            for path in paths:
                path.replace(folder / path.name)
            _flush_folder(folder)
    _remove(staging)


def checksum(path: Path) -> str:
    """The CRC-32 of a file. It shows damage and edits, and is no defence against forgery."""
    with path.open("rb") as file:
        return checksum_of(iter(lambda: file.read(_BYTES_AT_ONCE), b""))


def checksum_of(pieces: Iterable[bytes | memoryview]) -> str:
    """The CRC-32 of the pieces, end to end."""
    summed = 0
    for piece in pieces:
        summed = zlib.crc32(piece, summed)
    return f"{summed:08x}"


def save_checked(arrays: Mapping[str, np.ndarray], path: Path, metadata: dict[str, str]) -> None:
    """Replace a safetensors file atomically, by one that holds a checksum of its own contents."""
    with atomic(path) as partial:
        save_arrays(arrays, partial, metadata | {_CHECKSUM: _array_checksum(arrays, metadata)})


def load_checked(path: Path) -> tuple[dict[str, np.ndarray], dict[str, str]]:
    """The arrays and the metadata of a safetensors file. Raises `ValueError` if it is damaged."""
    try:
        with safe_open(path, "np") as file:
            metadata = file.metadata() or {}
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except SafetensorError as error:
        raise ValueError(str(error)) from None
    expected = metadata.pop(_CHECKSUM, None)
    if expected is not None and expected != _array_checksum(arrays, metadata):
        raise ValueError("its checksum does not match")
    return arrays, metadata


def save_arrays(
    arrays: Mapping[str, np.ndarray], path: Path, metadata: dict[str, str] | None = None
) -> None:
    """As safetensors, with no second copy in memory."""
    path.touch()
    mode = path.stat().st_mode  # the library ignores the umask
    try:
        save_file({k: np.require(x, requirements="C") for k, x in arrays.items()}, path, metadata)
    except SafetensorError as error:
        raise OSError(f"cannot write {path}: {error}") from None
    path.chmod(mode)


def _array_checksum(arrays: Mapping[str, np.ndarray], metadata: dict[str, str]) -> str:
    layout = {name: [str(array.dtype), array.shape] for name, array in arrays.items()}
    header = json.dumps([layout, metadata], sort_keys=True).encode()
    return checksum_of([header, *(arrays[name].ravel().data for name in sorted(arrays))])


def _make_folder(folder: Path) -> None:
    missing = [its for its in (folder, *folder.parents) if not its.exists()]
    folder.mkdir(parents=True, exist_ok=True)
    for made in missing:
        _flush_folder(made.parent)


def _remove(folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)


def _flush(path: Path) -> None:
    with path.open("rb+") as written:
        os.fsync(written.fileno())


def _flush_folder(folder: Path) -> None:
    """A rename outlasts a power cut only once its folder is on disk."""
    with suppress(OSError):  # Windows and some network file systems cannot sync a folder
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
