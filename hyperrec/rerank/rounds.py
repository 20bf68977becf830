"""Queries from the training rows, each with the rows that its graph may see."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from hyperrec.data import Feedback, Histories, Part, Split
from hyperrec.data.cuts import Cuts, latest_share
from hyperrec.data.groups import first_rows, group_numbers, is_first
from hyperrec.data.histories import indicator
from hyperrec.data.ranges import ranges
from hyperrec.rerank.queries import Queries
from hyperrec.rerank.signals import Signals

_FOLDS = 8
_EARLIEST = 0.3
"""A cut leaves at least this share of the training rows to the graph."""
_MOST_EVENTS = 2_000
"""Of a query's history, so that one very busy user's queries stay small."""
_IN_CARTS = 0.2
"""The share of the queries on baskets that are asked while one is being filled."""


class Round(NamedTuple):
    """Some training queries, with a split whose training rows leave out their targets."""

    split: Split
    """Its training rows are all that the links and the trends may see."""
    queries: list[Queries]


def rounds(split: Split, signals: Signals, most: int, rng: np.random.Generator) -> Iterator[Round]:
    """Hide some training rows, and ask for them. The latest come first.

    With dates, a round hides all that came after an earlier cut. With only an order it hides some
    users, who then ask at any step of their histories. With neither it hides random rows.

    Args:
        split: only its training rows are read.
        signals: what the log has.
        most: the most queries of each sort in a round.
        rng: for the draws.
    """
    train, data = split.rows(Part.TRAIN), split.data
    if signals.calendar or (split.cuts and split.ordered):
        yield from _at_earlier_cuts(split, signals, most, rng)
        return
    # A hidden purchase leaves its views behind, as a purchase that is still to come does.
    alike = first_rows(data.pair, data.feedback == Feedback.TARGET)
    groups = group_numbers((data.user_num if split.ordered else alike)[train])
    fold = np.full(len(train), -1)
    fold[train] = rng.permutation(groups.max() + 1)[groups] % _FOLDS
    for number in range(_FOLDS):
        inner = _hiding(split, fold == number)
        if split.ordered:
            yield Round(inner, [_at_steps(inner, signals, most, rng)])
        else:
            yield Round(inner, [_at_the_cut(inner, most)])


def _at_earlier_cuts(
    split: Split, signals: Signals, most: int, rng: np.random.Generator
) -> Iterator[Round]:
    data, train = split.data, split.rows(Part.TRAIN)
    assert data.times is not None
    end, basket = split.cuts.valid if split.cuts else np.inf, first_rows(data.event_columns["step"])
    for _ in range(_FOLDS):
        cut = latest_share(data, basket, end)
        if cut >= end or (data.times[train] < cut).mean() < _EARLIEST:
            return
        inner = _hiding(split, train & (data.times >= cut) & (data.times < end), data.times < cut)
        inner, end = replace(inner, cuts=Cuts(cut, end)), cut
        asked = [_at_the_cut(inner, most)]
        if signals.ordered:  # as a visit goes on, the user's events are ahead of the graph's
            asked.append(_at_steps(inner, signals, len(asked[0]) // 2, rng))
        yield Round(inner, asked)


def _hiding(split: Split, asked: np.ndarray, visible: np.ndarray | bool = True) -> Split:
    part = np.where(split.rows(Part.TRAIN) & visible, Part.TRAIN, Part.TEST)
    return replace(split, method="inner", part=np.where(asked, Part.VALID, part).astype(np.int8))


def _at_the_cut(inner: Split, most: int) -> Queries:
    histories = Histories.held_out(inner, Part.VALID).sample(most)
    return Queries.of(histories, None if inner.repeats else histories.seen)


def _at_steps(inner: Split, signals: Signals, most: int, rng: np.random.Generator) -> Queries:
    """Each query has all of its user's events before a step, and asks for that step's targets."""
    data, rows = inner.data, np.flatnonzero(inner.part < Part.TEST)
    user, step = data.user_num[rows], data.event_columns["step"][rows]
    is_target = (inner.rows(Part.VALID) & inner.targets & (data.weights > 0))[rows]
    targets = np.flatnonzero(is_target)
    firsts = targets[is_first(step[targets])]
    # A busy user gets more queries than another, but not in proportion.
    busy = np.bincount(user[firsts])[user[firsts]] if len(firsts) else firsts
    firsts = np.sort(firsts[np.argsort(rng.exponential(size=len(firsts)) * busy**0.5)[:most]])
    opening, closing = (np.searchsorted(step, step[firsts], side) for side in ("left", "right"))
    in_cart = (rng.random(len(firsts)) < _IN_CARTS * signals.baskets) & (closing - opening > 1)
    ends = np.where(in_cart, rng.integers(opening + 1, np.maximum(closing, opening + 2)), opening)
    starts = np.maximum(np.searchsorted(user, user[firsts]), ends - _MOST_EVENTS)

    def spans(start: np.ndarray, stop: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return np.repeat(np.arange(len(start)), stop - start), ranges(start, stop - start)

    events, (asking, later) = ranges(starts, ends - starts), spans(ends, closing)
    wanted, scenario = is_target[later], data.scenario_num[rows[firsts]]
    events, later = rows[events], rows[later]
    wanted &= data.scenario_num[later] == scenario[asking]
    histories = Histories(
        user[firsts],
        scenario,
        np.append(0, np.cumsum(ends - starts)),
        data.item_num[events],
        (data.weights * data.positive)[events],
        asking[wanted],
        data.item_num[later[wanted]],
        len(data.items),
        columns={name: values[events] for name, values in data.event_columns.items()},
    )
    carted, lines = spans(opening, ends)
    cart = indicator(carted, data.item_num[rows[lines]], (len(firsts), len(data.items)))
    return Queries(histories, cart if inner.repeats else histories.seen + cart, in_cart)
