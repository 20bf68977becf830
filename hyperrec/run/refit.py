"""From the model that was measured to the one that serves, which has learned from every row."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from hyperrec.data import Split, Vocabulary
from hyperrec.models.base import Model
from hyperrec.models.trainer import Trainer
from hyperrec.rerank.moments import Moments
from hyperrec.run.building import Builder, Built, new_items
from hyperrec.run.manifest import Manifest
from hyperrec.run.warm import copy_rows
from hyperrec.tasks import CompiledTask
from hyperrec.training import Stage

_SHARE_OF_STEPS = 0.125
"""With the hypergraphs and the vectors to make again, that is within a fifth of the time."""


class Measured(NamedTuple):
    """All that a refit needs of the measured model, so that its hypergraphs can be freed."""

    manifest: Manifest
    weights: Mapping[str, Tensor]
    hyperedges: Mapping[str, Vocabulary]
    """By task."""
    split: Split
    moments: Moments | None

    @classmethod
    def of(cls, built: Built, manifest: Manifest) -> Measured:
        """What the refit needs of a model that has been trained and measured."""
        hyperedges = {c.task.name: c.hyperedges for c in built.compiled}
        problem = built.trainer.problem
        return cls(manifest, built.trainer.state_dict(), hyperedges, problem.split, problem.moments)

    def successor(self, builder: Builder, split: Split) -> tuple[Built, list[Stage], str]:
        """The model for the split with more rows, its stages, and a note that says what it is."""
        builder = replace(
            builder, moments=self.moments, recipe=builder.recipe.settled(self.manifest)
        )
        chosen, trained = self.manifest.chosen, self.split.training_rows
        rows = f"{np.count_nonzero(split.part != self.split.part):,} held-out rows"
        if builder.recipe.can_continue(split, chosen):
            tasks = [task for task in builder.tasks if task.name in self.hyperedges]
            new = new_items(split, trained, split.data.item_num[trained])
            built = builder.to_continue(split, chosen, tasks, new)
            if self._fill(built.trainer, built.compiled):
                note = f"after measuring, the model went on with the {rows} too"
                return built, self._brief_stages(built.trainer), note
        built = builder.anew(split, chosen)
        note = f"with its {rows} the data needs another model, so one was trained anew"
        return built, built.trainer.stages(), f"{note}; the figures are of the first"

    @torch.no_grad()
    def _fill(self, trainer: Trainer, compiled: Sequence[CompiledTask]) -> bool:
        """Give the weights to a model of the same plan. Returns whether all of them fit."""
        # More rows of a dated table may have brought more hyperedges, which are matched by name.
        names = {c.task.name: c.hyperedges.ids for c in compiled}
        models = [its for its in trainer.modules() if isinstance(its, Model)]
        task_of = {table: task for its in models for task, table in its.hyperedge_tables().items()}
        state = trainer.state_dict(keep_vars=True)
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

    def _brief_stages(self, trainer: Trainer) -> list[Stage]:
        """An eighth of the steps that it was trained for, on the rows of the model's problem."""
        ran = Counter(record["stage"] for record in self.manifest.log)
        growth = trainer.problem.split.training_rows.sum() / self.split.training_rows.sum()
        stages = trainer.refit_stages(ran, _SHARE_OF_STEPS / growth)
        return [stage for stage in stages if stage.epochs]
