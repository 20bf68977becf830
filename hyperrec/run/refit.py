"""From the model that was measured to the one that serves, which has learned from every row."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from hyperrec.data import Split, Vocabulary
from hyperrec.recipes import Model
from hyperrec.recipes.base import Additions
from hyperrec.run.warm import copy_rows
from hyperrec.tasks import CompiledTask
from hyperrec.training import Stage

_SHARE_OF_STEPS = 0.125
"""With the hypergraphs and the vectors to make again, that is within a fifth of the time."""


class Measured(NamedTuple):
    """All that a refit needs of the measured model, so that its hypergraphs can be freed."""

    manifest: dict[str, Any]
    weights: Mapping[str, Tensor]
    hyperedges: Mapping[str, Vocabulary]
    """By task."""
    split: Split

    @torch.no_grad()
    def fill(self, model: Model, compiled: Sequence[CompiledTask]) -> bool:
        """Give the weights to a model of the same plan. Returns whether all of them fit."""
        # More rows of a dated table may have brought more hyperedges, which are matched by name.
        names = {c.task.name: c.hyperedges.ids for c in compiled}
        models = [its for its in model.modules() if isinstance(its, Model)]
        task_of = {table: task for its in models for task, table in its.hyperedge_tables().items()}
        state = model.state_dict(keep_vars=True)
        if state.keys() - self.weights.keys():
            return False
        for key, new in state.items():
            old = self.weights[key]
            if task := task_of.get(new):
                copy_rows(old.cpu().numpy(), self.hyperedges[task].nums(names[task]), new)
            elif old.shape == new.shape:
                new.copy_(old)
            else:
                return False
        return True

    def brief_stages(self, model: Model) -> list[Stage]:
        """An eighth of the steps that it was trained for, on the rows of the model's problem."""
        ran = Counter(record["stage"] for record in self.manifest["log"])
        growth = model.problem.split.training_rows.sum() / self.split.training_rows.sum()
        stages = model.refit_stages(ran)
        return [stage.shortened(_SHARE_OF_STEPS / growth) for stage in stages if stage.epochs]


def additions(split: Split, trained: np.ndarray) -> Additions:
    """What the split's training rows add to the rows that the weights were `trained` on."""
    item = split.data.item_num
    added = item[split.training_rows & ~trained]
    new = added[np.isin(added, item[trained], invert=True)]
    return Additions(np.unique(new), len(new) / max(len(added), 1))
