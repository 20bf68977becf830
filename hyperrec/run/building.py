"""From a recipe and a split to a model that is ready to train."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import torch

from hyperrec.data import Histories, Part, Split
from hyperrec.data.histories import spared
from hyperrec.hypergraph import TypedHypergraph
from hyperrec.nn import recorded_attention
from hyperrec.plugins import Plugin
from hyperrec.ranking.outputs import Outputs
from hyperrec.recipes import Model, Pretrained, Problem, Recipe
from hyperrec.recipes.base import Additions
from hyperrec.run import record, warm
from hyperrec.run.run import Run
from hyperrec.tasks import CompiledTask, Task, compile_tasks
from hyperrec.training.devices import reseed


class Built(NamedTuple):
    model: Model
    compiled: list[CompiledTask]
    notes: list[str]

    def outputs(self, histories: Mapping[str, Histories]) -> tuple[Outputs, dict[str, Any]]:
        """And what the manifest says of the model that gave them."""
        with recorded_attention(self.model) as attention:
            outputs = self.model.eval().outputs(histories)
        tasks = [record.task(c) for c in self.compiled]
        return outputs, {"tasks": tasks, "attention": attention, "chosen": self.model.choices()}


@dataclass(frozen=True)
class Builder:
    """What the measured model and its refit have in common."""

    config: Recipe
    pretrained: Pretrained
    tasks: Sequence[Task]
    plugins: Sequence[Plugin]
    seed: int
    source: Run | None
    device: torch.device

    def to_measure(
        self, split: Split, valid: Histories, scored: np.ndarray, trained: np.ndarray
    ) -> Built:
        """`scored` marks the held-out rows that count, and `trained` those of the warm start."""
        problem, compiled, notes = self._problem(split, self.tasks, valid)
        if self.config.train.spare_half:
            unjudged = spared(valid.user)
            scored = scored & ~np.isin(split.data.user_num, valid.user[unjudged])
            problem = replace(problem, valid=valid.take(np.flatnonzero(~unjudged)))
        problem = replace(problem, judged=scored)
        if (source := self.source) and warm.same_model(self.config, source.manifest):
            problem = replace(problem, earlier=source.manifest["chosen"])
            if [t["name"] for t in source.manifest["tasks"]] == [c.task.name for c in compiled]:
                novelty = float(1 - trained[split.rows(Part.TRAIN)].mean())
                problem = replace(problem, novelty=novelty)
            if not len(valid):
                met = split.data.vocabularies["item"].nums(
                    source.contents.tables["trained"]["item"]
                )
                problem = replace(problem, additions=Additions.of(split, trained, met))
        return self._started(problem, compiled, notes)

    def to_continue(
        self, split: Split, chosen: Mapping[str, Any], tasks: Sequence[Task], additions: Additions
    ) -> Built:
        """With no validation, and of the shape of the model that made these choices."""
        problem, compiled, notes = self._problem(
            split, tasks, Histories.held_out(split, Part.VALID), chosen
        )
        problem = replace(problem, earlier=chosen, continues=True, additions=additions)
        return Built(self._model(problem), compiled, notes)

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
        folds = self.config.folds(split, split.seed, continued)
        compiled, notes = compile_tasks(tasks, split, folds, warm.bins(tasks, self.source))
        graphs = TypedHypergraph(compiled, self.device)
        pa.default_memory_pool().release_unused()  # the tasks' frames: torch cannot reuse them
        given = split, graphs, folds, valid, self.device, self.pretrained
        return Problem(*given, plugins=self.plugins), compiled, notes

    def _started(self, problem: Problem, compiled: list[CompiledTask], notes: list[str]) -> Built:
        """From the seed, or from the warm start."""
        model = self._model(problem)
        notes = [*notes, *model.notes(), *record.notes_on_plugins(self.config, self.plugins)]
        if self.source is not None:
            notes += warm.fill(model, problem.split.data, compiled, self.source)
        return Built(model, compiled, notes)

    def _model(self, problem: Problem) -> Model:
        reseed(self.seed, self.device)
        return self.config.build(problem).to(self.device)
