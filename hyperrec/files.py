"""Writing files so that neither a crash nor a second process spoils them."""

import os
import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
from filelock import FileLock, Timeout
from platformdirs import user_cache_path
from safetensors import SafetensorError
from safetensors.numpy import save_file

from hyperrec.errors import HyperrecError

_LOCK = ".hyperrec-lock"
_PARTIAL = ".hyperrec-partial-"
_STAGING = ".hyperrec-staging"


def cache_folder(kind: str) -> Path:
    return Path(os.environ.get("HYPERREC_CACHE") or user_cache_path("hyperrec")) / kind


@contextmanager
def sole_writer(folder: Path, wait: bool = False) -> Iterator[None]:
    """Reserve a folder for this process. One that it made and left empty is removed."""
    if folder.is_file():
        raise HyperrecError(f"{folder} is a file; name a folder")
    created = not folder.exists()
    folder.mkdir(parents=True, exist_ok=True)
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
    path.parent.mkdir(parents=True, exist_ok=True)
    # A folder, since some writers keep files of their own beside the one that they are given.
    partial = path.with_name(f"{_PARTIAL}{path.name}") / path.name
    partial.parent.mkdir(exist_ok=True)
    try:
        yield partial
        _flush(partial)
        partial.replace(path)
    finally:
        _remove(partial.parent)


@contextmanager
def staged(folder: Path, last: str, outdated: Iterable[str] = ()) -> Iterator[Path]:
    """Yield a folder whose files then replace `folder`'s, if the block wrote the one named `last`.

    The old files stay whole until all new ones are on disk, and `last` is missing while they move.
    """
    (staging := folder / _STAGING).mkdir(exist_ok=True)
    try:
        yield staging
    finally:
        settle(folder, last, outdated)


def is_staged(folder: Path, last: str) -> bool:
    return (folder / _STAGING / last).exists()


def settle(folder: Path, last: str, outdated: Iterable[str] = ()) -> None:
    """Move fully staged files into place, or drop a partial set. Safe to cut short and redo."""
    if is_staged(folder, last):
        paths = sorted((folder / _STAGING).iterdir(), key=lambda path: path.name == last)
        for path in paths:
            _flush(path)
        for name in (last, *outdated):
            (folder / name).unlink(missing_ok=True)
            _remove(folder / f"{_PARTIAL}{name}")  # left by a crash
        for path in paths:
            path.replace(folder / path.name)
    _remove(folder / _STAGING)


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


def _remove(folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)


def _flush(path: Path) -> None:
    with path.open("rb+") as written:
        os.fsync(written.fileno())
