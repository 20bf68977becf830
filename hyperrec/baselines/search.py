"""A quick search over a few ordered settings."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache

Grid = Mapping[str, Sequence[float]]


def middle(grid: Grid) -> dict[str, float]:
    """The middle value of each setting, from which a search starts."""
    return {name: values[len(values) // 2] for name, values in grid.items()}


def hill_climb(grid: Grid, score: Callable[[dict[str, float]], float]) -> dict[str, float]:
    """From the middle of the grid, move one setting at a time for as long as the score rises.

    A step may pass over one value, since a validation figure is not smooth.
    """

    @cache
    def scored(*values: float) -> float:
        return score(dict(zip(grid, values, strict=True)))

    best, moved = middle(grid), any(len(values) > 1 for values in grid.values())
    while moved:
        moved = False
        for name, values in grid.items():
            at = values.index(best[name])
            near = [best | {name: value} for value in values[max(at - 2, 0) : at + 3]]
            found = max([best, *near], key=lambda point: scored(*point.values()))
            best, moved = found, moved or found != best
    return best
