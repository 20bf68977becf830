"""The baselines in which each item votes for its neighbours: `itemknn` and `transitions`."""

from collections.abc import Callable
from typing import Annotated, ClassVar

import numpy as np
import torch
from pydantic import Field, NonNegativeFloat, PositiveInt
from scipy import sparse

from hyperrec.baselines.counting import Choices, Counting, tie_breaker
from hyperrec.data import Histories, Split
from hyperrec.ranking.outputs import Counts, Voting
from hyperrec.settings import Settings
from hyperrec.tasks.transitions import transitions

_PAIRS_AT_ONCE = 2**22
_CHEAP_PAIRS = 5 * 10**7


class KnnSettings(Settings):
    """The settings of `itemknn` under `model`."""

    neighbours: PositiveInt = 200
    """How many similar items each item votes for."""
    shrink: NonNegativeFloat = 10
    """Added to the cosine's denominator, to distrust pairs of rare items."""


class ItemKnn(Counting):
    """Item-based nearest neighbours (https://doi.org/10.1145/963770.963776).

    Each item of the history votes for its nearest items, by the cosine of their sets of users U:

        sim(i, j) = |U_i ∩ U_j| / (√|U_i| · √|U_j| + shrink)
        score(j)  = Σ sim(i, j) over the history's items i that have j among their neighbours

    Popularity breaks ties.
    """

    name: ClassVar[str] = "itemknn"
    model: KnnSettings = KnnSettings()

    def is_cheap_baseline(self, split: Split) -> bool:
        lengths = np.bincount(split.data.user_num[split.training_rows]).astype(float)
        return min(lengths @ lengths, len(split.data.items) ** 2) <= _CHEAP_PAIRS

    def counter(self, split: Split) -> Callable[[Choices], Counts]:
        liked = Histories.known(split, split.training_rows).liked
        votes = _nearest(liked, self.model, keep_self=split.offers_own_items)
        return lambda _: Counts(tie_breaker(split, votes.data.min(initial=1)), votes)


class TransitionSettings(Settings):
    """The settings of `transitions` under `model`."""

    reach: Annotated[int, Field(ge=1, le=100)] = 10
    """How many steps apart two events may be, to count as a transition."""
    decay: Annotated[float, Field(ge=0, le=1)] = 0.6
    """An event's votes count this much less for each later event."""


class Transitions(Counting):
    """Each item of the history votes for the items that followed it, the latest most.

    With n(i) the number of later events in the history:

        count(i, j) = Σ 1 / distance, over each time that j came at most `reach` events after i
        score(j)    = Σ decay^n(i) · log(1 + 2 · count(i, j)) over the history's items i
    """

    name: ClassVar[str] = "transitions"
    model: TransitionSettings = TransitionSettings()

    def is_cheap_baseline(self, split: Split) -> bool:
        return split.ordered and self.model.reach * len(split.part) <= _CHEAP_PAIRS

    def counter(self, split: Split) -> Callable[[Choices], Counts]:
        data, rows, shape = split.data, split.training_rows, (len(split.data.items),) * 2
        *pairs, weight = transitions(
            data.user_num[rows], data.item_num[rows], self.model.reach, split.offers_own_items
        )
        votes = sparse.csr_array((weight.astype(np.float32), tuple(pairs)), shape)
        prior = tie_breaker(split, votes.data.min(initial=1))
        return lambda _: Counts(prior, votes, Voting(self.model.decay))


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
