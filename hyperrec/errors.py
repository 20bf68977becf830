"""The one exception that users are meant to see."""

from collections.abc import Iterable
from itertools import islice


class HyperrecError(ValueError):
    """A bad file, column, option or task. The message is one line that names the cause."""


def listing(values: Iterable[object], most: int = 8) -> str:
    """The first few values, for a message."""
    shown = [str(value) for value in islice(values, most + 1)]
    return ", ".join(shown[:most]) + (", ..." if len(shown) > most else "")
