"""The DuckDB connection that parses text. To open one takes longer than to parse a day's file."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

type Connect = Callable[[], DuckDBPyConnection]
_shared: ContextVar[Connect | None] = ContextVar("database", default=None)


@contextmanager
def one_connection() -> Iterator[Connect]:
    """Give a function that opens a connection once. The outermost such block closes it."""
    with ExitStack() as stack:
        connect = _shared.get() or cache(lambda: stack.enter_context(_offline()))
        stack.callback(_shared.reset, _shared.set(connect))
        yield connect


def _offline() -> DuckDBPyConnection:
    import duckdb

    return duckdb.connect(
        config={"autoinstall_known_extensions": False, "autoload_known_extensions": False}
    )
