"""From a recipe and a split to a trainer that is ready to start."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import torch

from hyperrec.data import Histories, Part, Split
from hyperrec.data.histories import spared
from hyperrec.hypergraph import TypedHypergraph
from hyperrec.models.encoder import Loaded
from hyperrec.models.problem import Problem
from hyperrec.models.trainer import Result, Trainer
from hyperrec.nn import recorded_attention
from hyperrec.plugins import Plugin
from hyperrec.recipes import Recipe
from hyperrec.rerank.moments import Moments
from hyperrec.run import record, warm
from hyperrec.run.run import Run
from hyperrec.tasks import CompiledTask, Task, compile_tasks
from hyperrec.training.devices import reseed


class Built(NamedTuple):
    """A trainer, the tasks that it reads, and what there is to say of them."""

    trainer: Trainer
    compiled: list[CompiledTask]
    notes: list[str]

    def result(self, histories: Mapping[str, Histories]) -> tuple[Result, dict[str, Any]]:
        """The trainer's, and the manifest's fields on the model that gave it."""
        with recorded_attention(self.trainer) as attention:
            result = self.trainer.eval().result(histories)
        tasks = [record.task(c) for c in self.compiled]
        return result, {"tasks": tasks, "attention": attention, "chosen": self.trainer.choices()}


@dataclass(frozen=True)
class Builder:
    """What the measured model and its refit have in common."""

    recipe: Recipe
    loaded: Mapping[Plugin, Loaded]
    tasks: Sequence[Task]
    plugins: Sequence[Plugin]
    seed: int
    source: Run | None
    """The warm start."""
    device: torch.device
    moments: Moments | None = None
    """The measured model's, whose links a refit lays out in the same way."""

    def to_measure(
        self, split: Split, valid: Histories, scored: np.ndarray, trained: np.ndarray
    ) -> Built:
        """`scored` marks the held-out rows that count, and `trained` those of the warm start."""
        problem, compiled, notes = self._problem(split, self.tasks, valid)
        if self.recipe.train.spare_half:
            unjudged = spared(valid.user)
            scored = scored & ~np.isin(split.data.user_num, valid.user[unjudged])
            problem = replace(problem, valid=valid.take(np.flatnonzero(~unjudged)))
        problem = replace(problem, judged=scored)
        if (source := self.source) and warm.same_model(self.recipe, source.manifest):
            problem = replace(problem, earlier=source.manifest.chosen)
            if [task.name for task in source.manifest.tasks] == [c.task.name for c in compiled]:
                novelty = float(1 - trained[split.rows(Part.TRAIN)].mean())
                problem = replace(problem, novelty=novelty)
            if not len(valid):
                met = split.data.vocabularies["item"].nums(
                    source.contents.tables["trained"]["item"]
                )
                problem = replace(problem, new_items=new_items(split, trained, met))
        return self._started(problem, compiled, notes)

    def to_continue(
        self, split: Split, chosen: Mapping[str, Any], tasks: Sequence[Task], new: np.ndarray
    ) -> Built:
        """With no validation, and of the shape of the model that made these choices."""
        problem, compiled, notes = self._problem(
            split, tasks, Histories.held_out(split, Part.VALID), chosen
        )
        problem = replace(problem, earlier=chosen, continues=True, new_items=new)
        return Built(self._trainer(problem), compiled, notes)

    def anew(self, split: Split, chosen: Mapping[str, Any]) -> Built:
        """With no validation, and with what still applies of these choices."""
        problem, compiled, notes = self._problem(
            split, self.tasks, Histories.held_out(split, Part.VALID)
        )
        return self._started(replace(problem, earlier=chosen), compiled, notes)

    def _problem(
        self,
        split: Split,
        tasks: Sequence[Task],
        valid: Histories,
        continued: Mapping[str, Any] | None = None,
    ) -> tuple[Problem, list[CompiledTask], list[str]]:
        folds = self.recipe.folds(split, split.seed, continued)
        compiled, notes = compile_tasks(tasks, split, folds, warm.bins(tasks, self.source))
        graphs = TypedHypergraph(compiled, self.device)
        pa.default_memory_pool().release_unused()  # the tasks' frames: torch cannot reuse them
        moments = self.moments or Moments(split, compiled, [*map(record.task, compiled)])
        given = split, graphs, folds, valid, self.device, moments, self.loaded, self.plugins
        return Problem(*given), compiled, notes

    def _started(self, problem: Problem, compiled: list[CompiledTask], notes: list[str]) -> Built:
        """From the seed, or from the warm start."""
        trainer = self._trainer(problem)
        notes = [*notes, *trainer.notes(), *record.notes_on_plugins(self.recipe, self.plugins)]
        if self.source is not None:
            notes += warm.fill(trainer, compiled, self.source)
        return Built(trainer, compiled, notes)

    def _trainer(self, problem: Problem) -> Trainer:
        reseed(self.seed, self.device)
        return self.recipe.build(problem)


def new_items(split: Split, trained: np.ndarray, met: np.ndarray) -> np.ndarray:
    """The items of the training rows that `trained` does not mark, less those that were `met`."""
    return np.setdiff1d(split.data.item_num[split.training_rows & ~trained], met)
