"""What a run's manifest says of it: notes, metrics, tasks, and what `resume` compares."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import fields
from typing import Any

import numpy as np
import torch
from pandas.util import hash_pandas_object

from hyperrec import __version__
from hyperrec.data import Histories, Split
from hyperrec.errors import HyperrecError, listing
from hyperrec.mappings import flatten
from hyperrec.plugins import Plugin
from hyperrec.ranking.evaluation import evaluate_parts
from hyperrec.ranking.outputs import Outputs, Vectors
from hyperrec.recipes import Model, Pretrained, Recipe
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


def require_agreement(ours: Mapping[str, str], leaders: Mapping[str, str]) -> None:
    """What pretrained models compute may differ in its last digits between machines."""
    exact = (key for key in ours if key not in ("the items' text", "the reviews", "the backbone"))
    if different := [key for key in exact if ours[key] != leaders.get(key)]:
        raise HyperrecError(f"the processes of this training differ in {listing(different, 3)}")


def identity(
    recipe: Recipe,
    seed: int,
    split: Split,
    compiled: list[CompiledTask],
    pretrained: Pretrained,
    plugins: Sequence[Plugin],
    start: Mapping[str, torch.Tensor],
) -> dict[str, str]:
    """Everything that the result depends on, for `resume` to compare."""

    def digest(*arrays: np.ndarray | None) -> str:
        summed = hashlib.sha256()
        for array in arrays:
            summed.update(b"" if array is None else np.ascontiguousarray(array).data)
        return summed.hexdigest()[:16]

    data, text = split.data, pretrained.text
    backbone = pretrained.backbone.weights if pretrained.backbone else {}
    reviews = []
    if corpus := pretrained.reviews:
        rows = hash_pandas_object(data.interactions[["rating", "review"]]).to_numpy()
        reviews = [rows, corpus.labels.cpu().numpy(), corpus.tokens.means.cpu().numpy()]
    tables = [data.interactions, *data.nodes.values(), *data.tables.values()]
    encodes = any(plugin.kind == "encoder" for plugin in plugins)
    columns = [hash_pandas_object(t.astype("str")).to_numpy() for t in tables if encodes]
    names = [data.scenarios, *(v.ids.tolist() for v in data.vocabularies.values())]
    ids = [np.frombuffer("\n".join(its).encode(), np.uint8) for its in names]
    members = [array for c in compiled for array in vars(c.whole).values()]
    return {
        "the version of hyperrec": __version__,
        "the recipe": recipe.name,
        **{key: str(value) for key, value in flatten(recipe.model_dump()).items()},
        "the seed": str(seed),
        "the data": digest(data.user_num, data.item_num, data.scenario_num, *ids),
        "the split": f"{split.seed} {split.repeats} {digest(split.part)}",
        "the tasks": f"{[(c.task.name, c.task.pretrain) for c in compiled]} {digest(*members)}",
        "the plug-ins": str([plugin.record() for plugin in plugins]),
        "the columns that an encoder may read": digest(*columns),
        "the items' text": digest(None if text is None else text.numpy()),
        "the reviews": digest(*reviews),
        "the backbone": digest(*(backbone[name].numpy() for name in sorted(backbone))),
        "the warm start": digest(*(tensor.cpu().numpy() for tensor in start.values())),
    }
