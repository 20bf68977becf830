"""The baselines that count: `popular`, `itemknn` and `transitions`."""

from collections.abc import Mapping
from typing import Annotated, ClassVar

import numpy as np
import torch
from pydantic import Field, NonNegativeFloat, PositiveInt
from scipy import sparse

from hyperrec.data import Histories, Part, Split
from hyperrec.data.histories import indicator
from hyperrec.ranking.outputs import Counts
from hyperrec.recipes.base import Model, Problem, Recipe
from hyperrec.settings import Settings
from hyperrec.tasks.transitions import transitions

_PAIRS_AT_ONCE = 2**22


class CountingModel(Model):
    def __init__(self, problem: Problem, recipe: Recipe, counts: Counts) -> None:
        super().__init__(problem, recipe.train)
        self.counts = counts

    def outputs(self, histories: Mapping[str, Histories]) -> Counts:
        return self.counts


class Popular(Recipe):
    """Items by their number of training events."""

    name: ClassVar[str] = "popular"
    is_random: ClassVar[bool] = False

    def build(self, problem: Problem) -> Model:
        return CountingModel(problem, self, popularity(problem.split))


class KnnSettings(Settings):
    neighbours: PositiveInt = 200
    """How many similar items each item votes for."""
    shrink: NonNegativeFloat = 10
    """Added to the cosine's denominator, to distrust pairs of rare items."""


class ItemKnn(Recipe):
    """Each item of the history votes for its nearest items, by the cosine of their users."""

    name: ClassVar[str] = "itemknn"
    is_random: ClassVar[bool] = False
    model: KnnSettings = KnnSettings()

    def build(self, problem: Problem) -> Model:
        split, rows = problem.split, problem.split.rows(Part.TRAIN)
        data = split.data
        seen = indicator(
            data.user_num[rows], data.item_num[rows], (len(data.users), len(data.items))
        )
        similarity = _nearest(seen, self.model, keep_self=split.repeats)
        return CountingModel(problem, self, Counts(_tie_breaker(split, similarity), similarity))


class TransitionSettings(Settings):
    reach: Annotated[int, Field(ge=1, le=100)] = 10
    """How many steps apart two events may be, to count as a transition."""
    decay: Annotated[float, Field(ge=0, le=1)] = 0.6
    """An event's votes count this much less for each later event."""


class Transitions(Recipe):
    """Each item of the history votes for the items that followed it, the latest most."""

    name: ClassVar[str] = "transitions"
    is_random: ClassVar[bool] = False
    model: TransitionSettings = TransitionSettings()

    def build(self, problem: Problem) -> Model:
        split, rows = problem.split, problem.split.rows(Part.TRAIN)
        data, shape = split.data, (len(split.data.items),) * 2
        *pairs, weight = transitions(
            data.user_num[rows], data.item_num[rows], self.model.reach, to_itself=split.repeats
        )
        votes = sparse.csr_array((weight.astype(np.float32), tuple(pairs)), shape)
        counts = Counts(_tie_breaker(split, votes), votes, self.model.decay)
        return CountingModel(problem, self, counts)


def _tie_breaker(split: Split, votes: sparse.csr_array) -> np.ndarray:
    """Popularity, too small to outvote a neighbour: it orders the items that nothing votes for."""
    prior = popularity(split).prior
    return prior * (votes.data.min(initial=1) / (1000 * prior.max()))


def popularity(split: Split) -> Counts:
    items = len(split.data.items)
    events = np.bincount(split.data.item_num[split.rows(Part.TRAIN)], minlength=items)
    return Counts(events.astype(np.float32), sparse.csr_array((items, items), dtype=np.float32))


def _nearest(seen: sparse.csr_array, settings: KnnSettings, keep_self: bool) -> sparse.csr_array:
    users_of = seen.T.tocsr()
    norm = np.sqrt(np.diff(users_of.indptr), dtype=np.float32)
    # Chunks of items with a bounded number of co-occurrences, so that memory stays flat.
    work = np.cumsum(np.minimum(users_of @ np.diff(seen.indptr), len(norm))) // _PAIRS_AT_ONCE
    chunks = []
    for items in np.split(np.arange(len(norm)), np.flatnonzero(np.diff(work)) + 1):
        shared = (users_of[items] @ seen).tocoo()
        other = keep_self | (items[shared.row] != shared.col)
        row, column = shared.row[other].astype(np.int64), shared.col[other]
        cosine = shared.data[other] / (
            norm[items[row]] * norm[column] + np.float32(settings.shrink)
        )
        # Positive floats sort like their bits, so one integer sort ranks within each row.
        order = torch.from_numpy((row << 32) - cosine.view(np.int32)).argsort(stable=True).numpy()
        starts = np.searchsorted(row, np.arange(len(items)))
        best = order[np.arange(len(row)) - starts[row] < settings.neighbours]
        chunks.append(sparse.csr_array((cosine[best], (row[best], column[best])), shared.shape))
    return sparse.vstack(chunks, format="csr")
