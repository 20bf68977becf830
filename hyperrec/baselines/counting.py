"""What the baselines that count share, and the simplest of them: `popular`."""

from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar

import numpy as np
from scipy import sparse

from hyperrec.baselines.search import hill_climb, middle
from hyperrec.data import Histories, Split
from hyperrec.data.popularity import popularity
from hyperrec.models.problem import Problem
from hyperrec.models.recipe import Recipe
from hyperrec.models.trainer import Result, Trainer
from hyperrec.ranking.outputs import Counts

Choices = Mapping[str, Any]
_QUERIES_TO_TUNE = 3_000


class Counting(Recipe):
    """A recipe with no weights. Validation chooses the settings under `model` that are not set."""

    is_random: ClassVar[bool] = False

    def is_cheap_baseline(self, split: Split) -> bool:
        """Whether it suits this data and takes seconds, so that any model should be held to it."""
        return True

    def grid(self, split: Split) -> dict[str, Sequence[float]]:
        """The values to try for each setting that matters on this data, in their order."""
        return {}

    @abstractmethod
    def counter(self, split: Split) -> Callable[[Choices], Counts]:
        """From a value for each setting of the grid to the counts of the training rows."""

    def build(self, problem: Problem) -> CountingTrainer:
        """See `Recipe.build`. It searches the grid at once."""
        return CountingTrainer(problem, self)


class CountingTrainer(Trainer):
    """Counts a problem's training rows, with the recipe's best settings on validation."""

    def __init__(self, problem: Problem, recipe: Counting) -> None:
        super().__init__(problem, recipe.train)
        given, count = recipe.model_dump().get("model", {}), recipe.counter(problem.split)
        grid = {
            name: values if given[name] is None else [given[name]]
            for name, values in recipe.grid(problem.split).items()
        }
        self._sample = problem.valid.sample(_QUERIES_TO_TUNE)
        if len(self._sample):
            self.chosen = hill_climb(grid, lambda chosen: self.score(count(chosen), self._sample))
        else:
            earlier = {n: x for n, x in problem.earlier.items() if x in grid.get(n, ())}
            self.chosen = middle(grid) | earlier
        self.counts = count(self.chosen)

    def result(self, histories: Mapping[str, Histories]) -> Result:
        return Result(self.counts)

    def validate(self) -> float:
        """The validation metric with the chosen settings."""
        return self.score(self.counts, self._sample)

    def choices(self) -> dict[str, Any]:
        return self.chosen

    def notes(self) -> list[str]:
        chosen = ", ".join(f"model.{name}={value:g}" for name, value in self.chosen.items())
        return [f"counting with {chosen}"] if chosen else []


class Popular(Counting):
    """Items by their number of users."""

    name: ClassVar[str] = "popular"

    def counter(self, split: Split) -> Callable[[Choices], Counts]:
        return lambda _: without_votes(popularity(split))


def without_votes(prior: np.ndarray) -> Counts:
    """Counts that rank by `prior`, [items], alone, whatever the history."""
    return Counts(prior, sparse.csr_array((len(prior),) * 2, dtype=np.float32))


def tie_breaker(split: Split, weakest_vote: float) -> np.ndarray:
    """Popularity, too small to outvote anything: it orders the items that nothing votes for."""
    prior = popularity(split)
    return prior * np.float32(weakest_vote / (1000 * prior.max()))
