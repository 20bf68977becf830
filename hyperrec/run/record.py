"""What a run's manifest says of it: notes, metrics and tasks."""

from collections.abc import Mapping, Sequence
from dataclasses import fields
from typing import Any

import numpy as np

from hyperrec.data import Histories, Part, Split
from hyperrec.errors import HyperrecError
from hyperrec.models.problem import Problem
from hyperrec.models.trainer import Trainer
from hyperrec.plugins import Plugin
from hyperrec.ranking.evaluation import ranked_parts
from hyperrec.ranking.metrics import figures_of
from hyperrec.ranking.outputs import Outputs, Vectors
from hyperrec.recipes import Recipe
from hyperrec.run.held_out import DEFAULT_KS
from hyperrec.run.manifest import TaskEntry
from hyperrec.tasks import CompiledTask
from hyperrec.tasks.compile import is_built_in


def notes_on_scoring(split: Split, histories: dict[str, Histories]) -> list[str]:
    """What would make a figure of this split easy to misread, a line for each."""
    notes, test = [], histories["test"]
    if not len(histories["valid"]):
        notes.append("there are no validation rows, so each stage runs a fixed number of epochs")
    if not split.repeats and (masked := test.targets.multiply(test.seen).nnz):
        notes.append(
            f"{masked:,} test pairs ask for an item that the user has; they count as misses"
        )
    return notes


def notes_on_plugins(recipe: Recipe, plugins: Sequence[Plugin]) -> list[str]:
    """A line for each plug-in, which says whether the recipe uses it."""
    uses = {True: "plugged in", False: "not used with these settings"}
    return [f"the {p.kind} {p.name} is {uses[recipe.uses(p)]}" for p in plugins]


def check_outputs(outputs: Outputs) -> list[str]:
    """Refuse vectors that cannot be scored, and note the ones that say nothing."""
    if not isinstance(outputs, Vectors):
        return []
    arrays = (x for group in vars(outputs).values() for x in group.values())
    # Any more, and a dot product could overflow. NaN fails the comparison too.
    if not all(-1e15 < x.min(initial=0) <= x.max(initial=0) < 1e15 for x in arrays):
        raise HyperrecError(
            "training diverged, and its vectors are unusable; lower the learning rate"
        )
    notes = [
        f"{mask.sum():,} {node}s have no interaction or task to place them, and share one vector"
        for node, mask in outputs.unplaced.items()
        if mask.any()
    ]
    if count := outputs.fallback["known"].sum():
        notes.append(
            f"{count:,} users have no history or task that places them, and get the fallback"
        )
    return notes


def metrics(
    outputs: Outputs, histories: Mapping[str, Histories], problem: Problem, longest: int = 0
) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """By part, the figures and the lists behind them, of at least the `longest` length."""
    split, k = problem.split, max(longest, *DEFAULT_KS)
    lists = ranked_parts(outputs, histories, k, mask_seen=not split.repeats, device=problem.device)
    return figures(lists, histories, split.data.scenarios), lists


def figures(
    lists: Mapping[str, np.ndarray], histories: Mapping[str, Histories], scenarios: Sequence[str]
) -> dict[str, Any]:
    """By part, the metrics of its [queries, k] `lists` of items."""
    return {
        part: figures_of(items, histories[part], DEFAULT_KS, scenarios)
        for part, items in lists.items()
    }


def ratings(trainer: Trainer, scored: np.ndarray) -> dict[str, dict[str, Any]]:
    """The errors of predicted ratings by part, and those of plain biases."""
    errors = {p.name.lower(): trainer.rating_errors(p, scored) for p in (Part.VALID, Part.TEST)}
    return {
        name: {part: found[key] for part, found in errors.items() if found}
        for name, key in (("ratings", "model"), ("biases", "biases"))
    }


def task(compiled: CompiledTask) -> TaskEntry:
    """Its entry in the manifest."""
    task = compiled.task
    settings = {f.name: getattr(task, f.name) for f in fields(task)} if is_built_in(task) else None
    return TaskEntry(
        **compiled.summary(), pretrain=task.pretrain, settings=settings, fitted=compiled.fitted
    )
