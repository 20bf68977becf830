"""Messages and progress bars, on stderr."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn


def plain_console(*, stderr: bool = False, quiet: bool = False) -> Console:
    """A console that prints users' text as it is: `[red]` and `:smile:` mean nothing to it."""
    return Console(stderr=stderr, quiet=quiet, markup=False, emoji=False, highlight=False)


class Reporter:
    def __init__(self, verbose: bool = True) -> None:
        self._console = plain_console(stderr=True, quiet=not verbose)

    def say(self, *lines: str) -> None:
        for line in lines:
            self._console.print(line, soft_wrap=True)

    @contextmanager
    def bar(self, name: str, total: int, done: int) -> Iterator[Callable[[int, str], None]]:
        """Show a bar, and yield a function that takes the count done and a status."""
        columns = (
            TextColumn("{task.description}", markup=False),
            BarColumn(bar_width=20),
            MofNCompleteColumn(),
            TimeElapsedColumn(),
            TextColumn("{task.fields[status]}", markup=False),
        )
        live = self._console.is_terminal or self._console.is_jupyter
        with Progress(*columns, console=self._console, transient=True, disable=not live) as bar:
            row = bar.add_task(name, total=total, completed=done, status="")

            def update(count: int, status: str) -> None:
                bar.update(row, completed=count, status=status)
                if not live and count % 10 == 0:
                    self.say(f"{name} {count}/{total}: {status}")

            yield update
