"""The ways to weigh an event: by its place, its age, its kind, its rating and its scenario."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hyperrec.data import Feedback, Histories
from hyperrec.data.cuts import DAY
from hyperrec.data.dataset import ANY_SCENARIO
from hyperrec.data.groups import is_first, opens_run
from hyperrec.rerank.signals import Signals, kinds_of

_INTEREST = 0.3
"""What a view or a cart counts in the main weighting, beside a target's 1."""


@dataclass(frozen=True)
class Weightings:
    """Each weighting has a number for every event of some histories."""

    histories: Histories
    now: np.ndarray
    """The time of each query."""
    signals: Signals

    @cached_property
    def counted(self) -> dict[str, np.ndarray]:
        """Those that count only for the event's own item. The first is the plain count."""
        found = {"count": self._weight}
        if self.signals.dated:
            found["14 days"] = self._weight * self._faded(14)
        fades = {f"{days} days": self._faded(days) for days in (2, 14) if self.signals.dated}
        for kind, weight in self._kinds.items():
            found |= {f"{kind}, {n}": weight * fade for n, fade in ({"all": 1} | fades).items()}
        return found

    @cached_property
    def sent(self) -> dict[str, np.ndarray]:
        """By name, those that cross the links. The main one is first."""
        signals, weight, columns = self.signals, self._weight, self.histories.columns
        feedback, recent = self.histories.feedback, np.ones(len(weight))
        found = {"main": np.where(feedback == Feedback.TARGET, weight, _INTEREST * weight)}
        if signals.ordered:
            back = self.histories.steps_back()
            recent = (0.8 if signals.baskets else 0.6) ** back
            found["main"] *= recent + 0.01 / (1 + back)
            found |= {"last": weight * (back == 0), "one before": weight * (back == 1)}
            found |= {"slow": weight * 0.95**back, "all": weight}
        if signals.dated:
            found |= {f"{days} days": weight * self._faded(days) for days in (2, 60)}
        fade = self._faded(60) if signals.dated else recent
        found |= {kind: its * fade for kind, its in self._kinds.items()}
        if signals.negatives:
            found["negative"] = (feedback == Feedback.NEGATIVE) * np.sqrt(recent)
        if signals.top_rating:
            found["rating"] = weight * np.sqrt(recent) * signals.delight(columns["rating"])
        if signals.scenarios:
            asked = self.histories.scenario[self.histories.query]
            there = (columns["scenario"] == asked) | (asked == ANY_SCENARIO)
            found["scenario"] = (
                weight * there * 0.6 ** (self.histories.steps_back(there) * signals.ordered)
            )
        return found

    @cached_property
    def age(self) -> np.ndarray:
        """In days."""
        return (self.now[self.histories.query] - self.histories.columns["time"]).clip(0) / DAY

    @cached_property
    def opens_step(self) -> np.ndarray:
        """[events]: true for the first event of each step, which is a basket or a moment."""
        return opens_run(self.histories.query, self.histories.columns["step"])

    def _faded(self, half_life: float) -> np.ndarray:
        return 0.5 ** (self.age / half_life)

    @cached_property
    def _weight(self) -> np.ndarray:
        """1 for an ordinary event, and 0 for a line that its step has already had."""
        histories = self.histories
        step = np.cumsum(self.opens_step) if self.signals.ordered else histories.query
        once = is_first(step, histories.item, kinds_of(histories.columns), histories.weight > 0)
        return once * np.log2(1 + histories.weight)

    @cached_property
    def _kinds(self) -> dict[str, np.ndarray]:
        """The weights of the targets and of each weaker kind, if the log has weaker ones."""
        feedback, kind = self.histories.feedback, kinds_of(self.histories.columns)
        weaker = {
            f"kind {n}": (feedback == Feedback.INTEREST) & (kind == n) for n in self.signals.kinds
        }
        kinds = {"targets": feedback == Feedback.TARGET} | weaker if weaker else {}
        return {name: self._weight * rows for name, rows in kinds.items()}
