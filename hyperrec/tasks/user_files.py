"""Running a Python file that the user names."""

import importlib
import runpy
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import Any

from hyperrec.errors import HyperrecError
from hyperrec.tasks.dependencies import is_users_file

_imported_beside: list[str] = []


def run_file(path: Path) -> list[Any]:
    """Everything that it defines at its top level."""
    if not path.is_file():
        raise HyperrecError(f"the file {path} does not exist")
    try:
        with _importing_from(path.parent), redirect_stdout(sys.stderr):
            names = runpy.run_path(str(path), run_name=f"hyperrec_task_{path.stem}")
    except Exception as error:
        raise HyperrecError(f"{path}: {describe_failure(error, str(path))}") from error
    return list(names.values())


@contextmanager
def _importing_from(folder: Path) -> Iterator[None]:
    """As for a script, modules in the folder can be imported, and are read as they are now."""
    while _imported_beside:
        sys.modules.pop(_imported_beside.pop(), None)
    importlib.invalidate_caches()
    loaded, dont_write_bytecode = set(sys.modules), sys.dont_write_bytecode
    sys.path.append(str(folder))
    sys.dont_write_bytecode = True  # it would hide an edit of the same size in the same second
    try:
        yield
    finally:
        sys.path.remove(str(folder))
        sys.dont_write_bytecode = dont_write_bytecode
        for name in sys.modules.keys() - loaded:
            file = Path(getattr(sys.modules[name], "__file__", None) or "").absolute()
            if file.is_relative_to(folder.absolute()) and is_users_file(file):
                _imported_beside.append(name)


def describe_failure(error: Exception, file: str | None) -> str:
    """An exception from a user's code in one line, with the line of `file` that raised it."""
    lines = [f.lineno for f in traceback.extract_tb(error.__traceback__) if f.filename == file]
    place = f" at line {lines[-1]}" if lines else ""
    return f"{type(error).__name__}{place}: {' '.join(str(error).split())}"
