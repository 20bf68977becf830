"""The batch in which events reach a history encoder."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import NamedTuple

import numpy as np

from hyperrec.data.histories import Histories

NOTHING = -1
"""In place of an event: the state before any."""


class Events(NamedTuple):
    """Some histories end to end, each with its oldest event first."""

    item: np.ndarray
    """[events]: each one's row of the item vectors."""
    weight: np.ndarray
    """[events]: how much each one counts."""
    lengths: np.ndarray
    """[histories]: the number of each one's events."""
    columns: Mapping[str, np.ndarray] = MappingProxyType({})
    """[events] each, by name: `time`, `kind`, `rating` and the others of `event_columns`."""

    @property
    def last(self) -> np.ndarray:
        """[histories]: the number of each one's last event, or `NOTHING` if it has none."""
        return np.where(self.lengths > 0, np.cumsum(self.lengths) - 1, NOTHING)

    @property
    def owner(self) -> np.ndarray:
        """[events]: the number of each one's history."""
        return np.repeat(np.arange(len(self.lengths)), self.lengths)

    def take(self, rows: np.ndarray, lengths: np.ndarray) -> Events:
        """The events in `rows`, as histories of these `lengths`."""
        columns = {name: values[rows] for name, values in self.columns.items()}
        return Events(self.item[rows], self.weight[rows], lengths, columns)

    def where(self, kept: np.ndarray) -> Events:
        """The same histories, with only the events that the mask `kept` marks."""
        return self.take(kept, np.bincount(self.owner[kept], minlength=len(self.lengths)))

    @classmethod
    def of(cls, histories: Histories) -> Events:
        """The events of some histories that show an interest."""
        lengths = np.diff(histories.offsets)
        events = cls(histories.item, histories.weight, lengths, histories.columns)
        return events.where(histories.weight > 0)
