"""The `hyperrec` command. Commands import heavy libraries themselves, so help is instant."""

import io
import os
import re
import sys
from importlib import import_module

import typer

from hyperrec.cli.options import app
from hyperrec.errors import HyperrecError

_OUT_OF_MEMORY = re.compile(
    r"(?i)out of memory|not enough memory|can(no|')t allocate memory|bad_alloc|alloc(ation)?_failed"
)

for commands in ("training", "serving", "experiments"):  # in the order of --help
    import_module(f"hyperrec.cli.{commands}")


def main() -> None:
    """Run the command line. A user's mistake ends it with one line on stderr, and no traceback."""
    # Huge pages for torch's tensors: on large graphs, page faults are otherwise a third of a step.
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a terminal may lack an ID's letters
    try:
        sys.exit(app(prog_name="hyperrec", standalone_mode=False))
    except typer.TyperException as error:
        _fail(error.format_message(), 2)
    except HyperrecError as error:
        _fail(str(error), 1)
    except OSError as error:
        _fail(f"{error.filename}: {error.strerror}" if error.filename else str(error), 1)
    except (MemoryError, RuntimeError) as error:  # torch has no exception of its own on the CPU
        if isinstance(error, RuntimeError) and not _OUT_OF_MEMORY.search(str(error)):
            raise
        _fail("out of memory; lower model.dim or train.batch_size, or use fewer tasks", 1)


def _fail(message: str, status: int) -> None:
    from hyperrec.console import printable

    print("hyperrec:", printable(message), file=sys.stderr)
    sys.exit(status)
