"""The exception that users are meant to see."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import islice


class HyperrecError(ValueError):
    """A bad file, column, option or task. The message is one line that names the cause."""


class Changed(HyperrecError):
    """What was to be resumed had other data, tasks or settings."""


@contextmanager
def extra(name: str, otherwise: str = "") -> Iterator[None]:
    """Around the import of what an extra installs."""
    try:
        yield
    except ImportError as error:
        raise HyperrecError(
            f"{error}; in a clone of hyperrec, run `pip install '.[{name}]'`{otherwise}"
        ) from None


def listing(values: Iterable[object], most: int = 8) -> str:
    """The first few values, for a message."""
    shown = [str(value) for value in islice(values, most + 1)]
    return ", ".join(shown[:most]) + (", ..." if len(shown) > most else "")
