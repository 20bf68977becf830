"""Which signals a log has. They fix the reranker's inputs for as long as its weights are used."""

from collections.abc import Mapping
from typing import Self

import numpy as np
from pydantic import BaseModel

from hyperrec.data import Feedback, Part, Split
from hyperrec.data.groups import distinct

_MOST_KINDS = 4
_BASKET_SIZE = 1.5
"""From this mean number of events in a step on, a log is one of baskets."""


class Signals(BaseModel, frozen=True):
    """What a log can tell the reranker, such as order, baskets, dates and kinds of events."""

    ordered: bool
    baskets: bool
    dated: bool
    calendar: bool
    """Whether a query is asked at the log's end. If not, it is asked at its own last event."""
    kinds: list[int]
    """The commonest kinds of the events that show an interest but are no targets."""
    negatives: bool
    top_rating: float | None
    scenarios: int
    repeats: bool
    offers_own_items: bool
    views_ruled_out: bool
    """Whether validation has no item that was only viewed, and so cannot judge its vector."""

    @classmethod
    def of(cls, split: Split) -> Self:
        """As the training rows show them."""
        rows, data = split.rows(Part.TRAIN), split.data
        columns = {name: values[rows] for name, values in data.event_columns.items()}
        interest = columns["feedback"] == Feedback.INTEREST
        kinds, counts = np.unique(kinds_of(columns)[interest], return_counts=True)
        ratings = columns.get("rating", np.empty(0))
        ratings = np.unique(ratings[ratings > 0])
        steps = len(distinct(columns["step"]))
        return cls(
            ordered=split.ordered,
            baskets=split.ordered and bool(rows.sum() >= _BASKET_SIZE * steps),
            dated=data.dated,
            calendar=data.dated and (split.cuts is not None or bool(rows.all())),
            kinds=kinds[np.argsort(-counts, kind="stable")[:_MOST_KINDS]].tolist(),
            negatives=bool((columns["feedback"] == Feedback.NEGATIVE).any()),
            top_rating=float(ratings[-1]) if len(ratings) > 1 else None,
            scenarios=len(data.scenarios) if len(data.scenarios) > 1 else 0,
            repeats=split.repeats,
            offers_own_items=split.offers_own_items,
            views_ruled_out=bool(interest.any()) and split.takes_views(Part.VALID),
        )

    def delight(self, rating: np.ndarray) -> np.ndarray:
        """1 for the top rating, 0.4 for four stars of five, and 0 for no rating."""
        return np.nan_to_num(rating / self.top_rating).clip(0, 1) ** 4


def kinds_of(columns: Mapping[str, np.ndarray]) -> np.ndarray:
    """Each event's kind, or -1 where the log has none."""
    return columns.get("kind", np.full(len(columns["feedback"]), -1))
