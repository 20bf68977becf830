"""Running a Python file that the user names."""

import runpy
import sys
import traceback
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

from hyperrec.errors import HyperrecError


def run_file(path: Path) -> list[Any]:
    """Everything that it defines at its top level."""
    if not path.is_file():
        raise HyperrecError(f"the file {path} does not exist")
    sys.path.append(str(path.parent))  # as for a script, modules beside it can be imported
    try:
        with redirect_stdout(sys.stderr):
            names = runpy.run_path(str(path), run_name=f"hyperrec_task_{path.stem}")
    except Exception as error:
        raise HyperrecError(f"{path}: {describe_failure(error, str(path))}") from error
    finally:
        sys.path.remove(str(path.parent))
    return list(names.values())


def describe_failure(error: Exception, file: str | None) -> str:
    """An exception from a user's code in one line, with the line of `file` that raised it."""
    lines = [f.lineno for f in traceback.extract_tb(error.__traceback__) if f.filename == file]
    place = f" at line {lines[-1]}" if lines else ""
    return f"{type(error).__name__}{place}: {' '.join(str(error).split())}"
