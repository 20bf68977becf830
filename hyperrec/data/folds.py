"""Folds keep a step's targets out of the hypergraphs that the step sees."""

import numpy as np

from hyperrec.data.groups import group_numbers, last_of_run
from hyperrec.data.split import Part, Split


class Folds:
    """One assignment of the training rows to folds, shared by all tasks.

    For a model that reads order, a fold is a group of users. Item tasks omit those users. User
    tasks omit only their last training event, and so apply only when that event is predicted.
    For any other model a fold is random rows, which every task omits.

    All masks run over the data set's interactions.
    """

    def __init__(self, split: Split, count: int, *, ordered: bool, seed: int = 0) -> None:
        self.count, self.ordered = count, ordered
        self._train = split.rows(Part.TRAIN)
        user, unit = split.data.user_num[self._train], split.unit[self._train]
        # Numbered among the training rows alone, so that held-out rows cannot shift the draw.
        groups = group_numbers(user if ordered else unit)
        self.of_row = np.full(len(split.part), -1, np.int8)
        self.of_row[self._train] = (
            np.random.default_rng(seed).permutation(groups.max() + 1)[groups] % count
        )
        self.last = np.zeros_like(self._train)
        """Each user's last training event, with the rows that give it away."""
        self.last[self._train] = unit == last_of_run(user, unit)

    def targets(self, fold: int) -> np.ndarray:
        """The rows that a step on this fold may predict."""
        return self.of_row == fold

    def visible(self, fold: int, node: str) -> np.ndarray:
        """The rows that a task over `node` may read for this fold."""
        hidden = self.targets(fold)
        if self.ordered and node == "user":
            hidden = hidden & self.last
        return self._train & ~hidden
