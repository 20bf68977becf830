"""The baselines that follow time: `trending` and `buy-again`."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from typing import Annotated, ClassVar

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveFloat
from scipy import sparse

from hyperrec.baselines.counting import Choices, Counting, without_votes
from hyperrec.data import Feedback, Histories, Part, Split
from hyperrec.ranking.outputs import Counts, Voting
from hyperrec.settings import Settings

Share = Annotated[float, Field(ge=0, le=1)]


class TrendSettings(Settings):
    """The settings of `trending` under `model`. Validation chooses those that are `None`."""

    trend_half_life: PositiveFloat | None = None
    """The days after which an event counts half for the trend. It needs dates."""
    interest: Share | None = None
    """What a view or a cart counts, beside a purchase's 1."""


class Trending(Counting):
    """Items by what sold lately: each user counts once a day, and less with every day since."""

    name: ClassVar[str] = "trending"
    model: TrendSettings = TrendSettings()

    def is_cheap_baseline(self, split: Split) -> bool:
        return split.data.dated

    def grid(self, split: Split) -> dict[str, Sequence[float]]:
        grid: dict[str, Sequence[float]] = {}
        if split.data.dated:
            grid["trend_half_life"] = (0.25, 1, 3, 7, 14, 30, 90, 365, 3650)
        if (split.data.feedback[split.training_rows] == Feedback.INTEREST).any():
            grid["interest"] = (0.003, 0.01, 0.03, 0.1, 0.3, 0.6, 1)
        return grid

    def counter(self, split: Split) -> Callable[[Choices], Counts]:
        # At the test's cut a shop knows what sold in the validation period, as it does the users.
        splits = [split, split.training_on(Part.VALID)] if split.cuts else [split]
        pasts = [Histories.known(its, its.training_rows) for its in splits]
        trend_of = cache(lambda past, voting: trend(pasts[past], voting))
        votes = self.voter(pasts[0])

        def count(chosen: Choices) -> Counts:
            voting, weight = _trend_settings(chosen)
            prior, *later = (weight * trend_of(past, voting) for past in range(len(pasts)))
            return replace(votes(chosen), prior=prior, test_prior=next(iter(later), None))

        return count

    def voter(self, past: Histories) -> Callable[[Choices], Counts]:
        """The votes that are added to the trend."""
        return lambda _: without_votes(np.zeros(past.num_items, np.float32))

    def recounted(self, counts: Counts, known: Histories, chosen: Choices) -> Counts:
        voting, weight = _trend_settings(chosen)
        return replace(counts.padded(known.num_items), prior=weight * trend(known, voting))


class BuyAgainSettings(TrendSettings):
    """The settings of `buy-again` under `model`. Validation chooses those that are `None`."""

    half_life: PositiveFloat | None = None
    """The days after which a user's own event counts half. It needs dates."""
    decay: Share | None = None
    """Without dates, an event counts this much less for each later one."""
    trend: NonNegativeFloat | None = None
    """The score of the item that trends most, beside the 1 of a purchase just made."""


class BuyAgain(Trending):
    """The user's own items, each once a day and faded by time, and after them what trends."""

    name: ClassVar[str] = "buy-again"
    model: BuyAgainSettings = BuyAgainSettings()

    def is_cheap_baseline(self, split: Split) -> bool:
        return split.offers_own_items

    def grid(self, split: Split) -> dict[str, Sequence[float]]:
        own: dict[str, Sequence[float]] = {"decay": (1,)}
        if split.data.dated:
            own = {"half_life": (0.25, 1, 3, 7, 30, 60, 120, 365, 3650)}
        elif split.ordered:
            own = {"decay": (0.5, 0.8, 0.9, 0.97, 0.99, 0.997, 1)}
        return own | {"trend": (0.001, 0.01, 0.03, 0.1, 0.3, 1, 3)} | super().grid(split)

    def voter(self, past: Histories) -> Callable[[Choices], Counts]:
        itself = sparse.eye_array(past.num_items, dtype=np.float32, format="csr")
        return lambda chosen: Counts(
            np.zeros(past.num_items), itself, Voting(*map(chosen.get, Voting._fields))
        )

    def recounted(self, counts: Counts, known: Histories, chosen: Choices) -> Counts:
        return super().recounted(self.voter(known)(chosen), known, chosen)


def trend(past: Histories, voting: Voting) -> np.ndarray:
    """Each item's faded count, as a share of the highest. Without dates, its number of users."""
    if voting.half_life is None:
        counts = past.faded(1, voting.worth(past, None)).minimum(1).sum(0)
    else:
        worth = voting.worth(past, past.columns["time"].max()) * (past.weight > 0)
        # What faded to nothing is still ranked above what never sold.
        counts = np.bincount(past.item, worth + 1e-20 * (past.weight > 0), past.num_items)
    return (counts / counts.max()).astype(np.float32)


def _trend_settings(chosen: Choices) -> tuple[Voting, float]:
    voting = Voting(None, chosen.get("trend_half_life"), chosen.get("interest"))
    return voting, chosen.get("trend", 1)
