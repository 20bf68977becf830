"""Writing files so that neither a crash nor a second process spoils them."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout
from platformdirs import user_cache_path

from hyperrec.errors import HyperrecError

_LOCK = ".hyperrec-lock"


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
    partial = path.with_name(f".partial-{path.name}")
    try:
        yield partial
        with partial.open("rb+") as written:
            os.fsync(written.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
