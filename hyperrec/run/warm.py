"""Starting from another run: vectors follow their names, and its training rows are not scored."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from hyperrec.data import Part, Split, Vocabulary
from hyperrec.data.groups import distinct, first_rows
from hyperrec.data.times import as_numbers
from hyperrec.errors import HyperrecError, listing
from hyperrec.mappings import flatten
from hyperrec.models.trainer import ModelTrainer, Trainer
from hyperrec.recipes import Recipe
from hyperrec.run.manifest import Manifest
from hyperrec.run.run import Run
from hyperrec.run.same_events import found_in, pair_codes
from hyperrec.tasks import Bins, CompiledTask, Task

_FEWEST_QUERIES = 200
"""With fewer that a warm start has not trained on, validation would pick by luck."""


def same_model(recipe: Recipe, manifest: Manifest) -> bool:
    """Whether the warm start's weights are all that the model has, and so need little training."""
    ours, theirs = (flatten(x.get("model", {})) for x in (recipe.model_dump(), manifest.settings))
    alike = all(x in (theirs.get(key), manifest.chosen.get(key)) for key, x in ours.items())
    return alike and recipe.name == manifest.recipe and bool(manifest.models)


def worth_holding_out(split: Split, trained: np.ndarray, refit: bool) -> tuple[Split, list[str]]:
    """The split without the parts that the warm start has spoiled by training on them."""
    split, notes = _worth_validating(split, trained)
    held_out = ~split.rows(Part.TRAIN)
    if not (spoiled := np.count_nonzero(trained & held_out)):
        return split, notes
    note = (
        f"{spoiled:,} held-out rows are not scored: the warm start trained on them, as a run does "
        "on all of its rows unless it has --no-refit"
    )
    return split.for_serving() if refit and trained[held_out].all() else split, [*notes, note]


def _worth_validating(split: Split, trained: np.ndarray) -> tuple[Split, list[str]]:
    """If a warm start leaves too few validation rows, they are better trained on."""
    valid = split.rows(Part.VALID)
    users = len(distinct(split.data.user_num[valid & ~trained]))
    if users >= min(_FEWEST_QUERIES, len(distinct(split.data.user_num[valid])) / 2):
        return split, []
    note = f"too few to validate on: {users:,} users have validation rows new to the warm start"
    return split.training_on(Part.VALID), [note]


@torch.no_grad()
def fill(trainer: Trainer, compiled: list[CompiledTask], source: Run) -> list[str]:
    """Copy the source's weights into the trainer's model. Returns notes on what was taken."""
    notes, anew, weights, layout = [], [], source.contents.arrays["weights"], source.manifest.layout
    if not (
        isinstance(trainer, ModelTrainer) and trainer.model.id_tables().keys() & layout.id_tables
    ):
        raise HyperrecError(
            "a warm start needs ID tables, in its run and in the recipe that takes it"
        )
    model, data = trainer.model, trainer.problem.split.data
    for node, table in model.id_tables().items():
        if (name := layout.id_tables.get(node)) is None:
            continue
        if (width := weights[name].shape[1]) != table.dim:
            raise HyperrecError(
                f"the warm start's ID vectors have width {width} and the model's {table.dim}; "
                f"set model.dim={width * model.config.dim // table.dim}"  # type: ignore[attr-defined]
            )
        rows = source.vocabulary(node).nums(data.vocabularies[node].ids)
        found = copy_rows(weights[name], rows, table.weight)
        if not found:
            anew.append(f"{node}s")
        notes.append(f"warm start: {found:,} {node}s matched, {len(rows) - found:,} new")

    names = {c.task.name: c for c in compiled}
    for task, vectors in model.hyperedge_tables().items():
        name = layout.hyperedge_tables.get(task)
        if name and weights[name].shape[1] == vectors.shape[1]:
            rows = Vocabulary(source.contents.hyperedges(task)).nums(names[task].hyperedges.ids)
            found = copy_rows(weights[name], rows, vectors)
            notes.append(f"warm start: {found:,} of the {len(rows):,} hyperedges of {task} matched")

    for part, parameters in model.parts().items():
        old = [torch.tensor(weights[name]) for name in layout.parts.get(part, [])]
        if [x.shape for x in old] == [p.shape for p in parameters]:
            for parameter, value in zip(parameters, old, strict=True):
                parameter.copy_(value)
        else:
            anew.append(part.partition(":")[0])
    if anew and trainer.needs_warm_start:
        raise HyperrecError(
            f"nothing in the warm start fits the {listing(anew)}, and no stage would train that; "
            "use the warm start's settings and tasks, or leave out targeted.only"
        )
    return notes + [f"warm start: nothing fits the {listing(anew)}"] * bool(anew)


def bins(tasks: Sequence[Task], source: Run | None) -> dict[str, Any]:
    """The source's edges. Quantiles shift with each new item, and a bin is named by its edges."""
    records = {record.name: record for record in source.manifest.tasks} if source else {}
    known = (task for task in tasks if type(task) is Bins and task.name in records)
    return {t.name: records[t.name].fitted for t in known if records[t.name].settings == asdict(t)}


def copy_rows(old: np.ndarray, rows: np.ndarray, new: Tensor) -> int:
    """Give each new row the old one that `rows` names, unless that is -1. Returns how many."""
    found = (rows >= 0) & (rows < len(old))  # an update adds nodes that have no weights
    new[torch.from_numpy(found)] = torch.tensor(old[rows[found]], device=new.device)
    return int(found.sum())


def trained_rows(split: Split, source: Run | None) -> pd.DataFrame:
    """The rows that a run on this split learns from, itself or through its warm start.

    Those of a user who has left the data are forgotten.
    """
    data = split.data
    rows = _row_keys(data.interactions)[split.rows(Part.TRAIN)]
    if source is None:
        return rows
    earlier = source.contents.tables["trained"]
    earlier = earlier[data.vocabularies["user"].nums(earlier["user"]) >= 0]
    return pd.concat([earlier, rows]).drop_duplicates()


def trained_until(source: Run | None) -> float:
    """The time of the last row that a warm start has trained on."""
    if source is None or "timestamp" not in (trained := source.contents.tables["trained"]):
        return -np.inf
    return float(trained["timestamp"].max())


def already_trained(split: Split, source: Run | None) -> np.ndarray:
    """Marks the rows that the warm start has trained on."""
    if source is None:
        return np.zeros(len(split.part), dtype=bool)
    data, trained = split.data, source.contents.tables["trained"]
    rows = _row_keys(data.interactions)
    key, order = pair_codes((trained, rows), data.vocabularies), rows.columns[2]
    # Where users return to items, another event on a known pair is new, if it can be told apart.
    if not (split.offers_own_items and order in trained and trained[order].notna().all()):
        return np.isin(key[len(trained) :], key[: len(trained)])
    times = np.concatenate([trained[order], rows[order]]).astype(float)
    found = found_in(key, len(trained), times, data.dated)
    # The table has each key once, however many rows shared it.
    return found[first_rows(data.pair, rows[order])]


def _row_keys(events: pd.DataFrame) -> pd.DataFrame:
    """Each row's pair, and what tells it from the pair's other rows."""
    pairs = events[["user", "item"]]
    for name in ("timestamp", "position"):
        if name in events:
            return pairs.assign(**{name: as_numbers(events[name])})
    return pairs.assign(occurrence=pairs.groupby(["user", "item"]).cumcount())
