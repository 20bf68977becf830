"""Messages and progress bars, on stderr."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn

Show = Callable[[float, str | None], None]
"""Takes the count done, and a status if there is a new one."""
_SECONDS_OF_SILENCE = 15


def plain_console(*, stderr: bool = False, quiet: bool = False) -> Console:
    """A console that prints users' text as it is: `[red]` and `:smile:` mean nothing to it."""
    return Console(stderr=stderr, quiet=quiet, markup=False, emoji=False, highlight=False)


def printable(text: str) -> str:
    """No control character of a user's or a model's text reaches the terminal."""
    return "".join(char if char.isprintable() else " " for char in text)


class Reporter:
    """Shows a job's messages and progress bars on stderr.

    Args:
        verbose: if false, it shows nothing.
    """

    def __init__(self, verbose: bool = True) -> None:
        self._console = plain_console(stderr=True, quiet=not verbose)

    def say(self, *lines: str) -> None:
        """Print each line, with spaces in place of any control characters."""
        for line in lines:
            self._console.print(printable(line), soft_wrap=True)

    @contextmanager
    def bar(self, name: str, total: int, done: int) -> Iterator[Show]:
        """Show a bar with the time left. Where there is no terminal, print a line now and then."""
        columns = (
            TextColumn("{task.description}", markup=False),
            BarColumn(bar_width=20),
            MofNCompleteColumn(),
            TextColumn("{task.fields[left]}"),
            TextColumn("{task.fields[status]}", markup=False),
        )
        live = self._console.is_terminal or self._console.is_jupyter
        started = printed = time.monotonic()
        shown = ""
        with Progress(*columns, console=self._console, transient=True, disable=not live) as bar:
            row = bar.add_task(printable(name), total=total, completed=done, status="", left="")

            def update(count: float, status: str | None) -> None:
                nonlocal printed, shown
                now, shown = time.monotonic(), status or shown
                seconds = round((now - started) * (total - count) / (count - done))
                left = f"{timedelta(seconds=seconds)} left"
                bar.update(row, completed=count, status=shown, left=left)
                if not live and now - printed > _SECONDS_OF_SILENCE:
                    printed = now
                    self.say(f"{name} {int(count)}/{total}, {left}" + f": {shown}" * bool(shown))

            yield update
