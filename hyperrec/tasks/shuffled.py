"""A control: a task's hyperedges, with the wrong nodes in them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from hyperrec.data import Train
from hyperrec.data.vocabulary import as_text
from hyperrec.tasks.base import Task


@dataclass(frozen=True)
class Shuffled(Task):
    """A control for ablations: another task's hyperedges, with the nodes permuted.

    Each node takes all the memberships of one other, so the hyperedges keep their sizes. The
    permutation is the same in every run.

    Args:
        task: the task to shuffle.
    """

    task: Task

    @classmethod
    def of(cls, task: Task) -> Shuffled:
        """The control for `task`, with the same name, node type and `pretrain`."""
        return cls(task.name, task.node, task, pretrain=task.pretrain)

    def fit(self, train: Train) -> Any:
        return self.task.fit(train)

    def apply(self, train: Train, fitted: Any) -> pd.DataFrame:
        ids, frame = train.nodes(self.node)[self.node], self.task.apply(train, fitted)
        other = pd.Series(np.random.default_rng(0).permutation(ids.to_numpy()), index=ids)
        return frame.assign(**{self.node: as_text(frame[self.node]).map(other).array})
