"""What a run's manifest says of it: notes, metrics and tasks."""

from collections.abc import Sequence
from dataclasses import fields
from typing import Any

import numpy as np
import torch

from hyperrec.data import Histories, Split
from hyperrec.errors import HyperrecError
from hyperrec.plugins import Plugin
from hyperrec.ranking.evaluation import evaluate_parts
from hyperrec.ranking.outputs import Outputs, Vectors
from hyperrec.recipes import Model, Recipe
from hyperrec.run.run import DEFAULT_KS
from hyperrec.tasks import CompiledTask
from hyperrec.tasks.compile import is_built_in


def notes_on_scoring(
    split: Split, histories: dict[str, Histories], unscored: np.ndarray
) -> list[str]:
    notes, test = [], histories["test"]
    if unscored.any():
        notes.append(
            f"{unscored.sum():,} held-out rows are not scored: the warm start trained on them"
        )
    if not len(histories["valid"]):
        notes.append("there are no validation rows, so each stage runs a fixed number of epochs")
    if not split.repeats and (masked := test.targets.multiply(test.seen).nnz):
        notes.append(
            f"{masked:,} test pairs ask for an item that the user has; they count as misses"
        )
    return notes


def notes_on_plugins(recipe: Recipe, plugins: Sequence[Plugin]) -> list[str]:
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
    outputs: Outputs, histories: dict[str, Histories], split: Split, device: torch.device
) -> dict[str, Any]:
    rules = {"mask_seen": not split.repeats, "scenarios": split.data.scenarios, "device": device}
    return evaluate_parts(outputs, histories, DEFAULT_KS, **rules)


def ratings(model: Model, histories: dict[str, Histories]) -> dict[str, dict[str, Any]]:
    """The errors of predicted ratings by part, and those of plain biases."""
    errors = {part: model.rating_errors(histories[part]) for part in ("valid", "test")}
    return {
        name: {part: found[key] for part, found in errors.items() if found}
        for name, key in (("ratings", "model"), ("biases", "biases"))
    }


def task(compiled: CompiledTask) -> dict[str, Any]:
    summary, task = compiled.summary(), compiled.task
    settings = {f.name: getattr(task, f.name) for f in fields(task)} if is_built_in(task) else None
    return summary | {
        "pretrain": task.pretrain,
        "settings": settings,
        "fitted": compiled.fitted,
    }
