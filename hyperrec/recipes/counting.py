"""What the baselines that count share, and the simplest of them: `popular`."""

from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar

import numpy as np
from scipy import sparse

from hyperrec.data import Feedback, Histories, Split
from hyperrec.data.groups import distinct
from hyperrec.ranking.outputs import Counts
from hyperrec.recipes.base import Model, Problem, Recipe
from hyperrec.recipes.search import hill_climb, middle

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

    def build(self, problem: Problem) -> Model:
        return CountingModel(problem, self)


class CountingModel(Model):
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

    def outputs(self, histories: Mapping[str, Histories]) -> Counts:
        return self.counts

    def validate(self) -> float:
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


def popularity(split: Split) -> np.ndarray:
    """The users with a target on each item in training. All other interest adds less than one."""
    data, rows = split.data, split.training_rows

    def users(rows: np.ndarray) -> np.ndarray:
        return np.bincount(data.item_num[distinct(data.pair[rows])], minlength=len(data.items))

    weak = data.feedback == Feedback.INTEREST
    interested = users(rows & weak)
    return (users(rows & ~weak) + interested / (interested.max() + 1)).astype(np.float32)


def without_votes(prior: np.ndarray) -> Counts:
    return Counts(prior, sparse.csr_array((len(prior),) * 2, dtype=np.float32))


def tie_breaker(split: Split, weakest_vote: float) -> np.ndarray:
    """Popularity, too small to outvote anything: it orders the items that nothing votes for."""
    prior = popularity(split)
    return prior * np.float32(weakest_vote / (1000 * prior.max()))
