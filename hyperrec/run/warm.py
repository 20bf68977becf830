"""Starting from another run: its tables follow the IDs, and its training rows are never scored."""

import numpy as np
import pandas as pd
import torch

from hyperrec.data import Dataset, Part, Split
from hyperrec.data.times import as_numbers
from hyperrec.errors import HyperrecError
from hyperrec.recipes import Model
from hyperrec.run.run import Run


@torch.no_grad()
def fill_tables(model: Model, data: Dataset, source: Run) -> list[str]:
    """Copy the source's rows into the model's ID tables. Returns a note for each table."""
    notes = []
    for node, table in model.id_tables().items():
        if (name := source.manifest["id_tables"].get(node)) is None:
            continue
        old = torch.tensor(source.contents.arrays["weights"][name])
        if old.shape[1] != table.dim:
            raise HyperrecError(
                f"the warm start has width {old.shape[1]} and the model {table.dim}; "
                f"set model.dim={old.shape[1]}"
            )
        rows = torch.from_numpy(source.vocabulary(node).nums(data.vocabularies[node].ids))
        found = rows >= 0
        table.weight[found] = old[rows[found]].to(table.weight.device)
        notes.append(
            f"warm start: {int(found.sum()):,} {node}s matched, {int((~found).sum()):,} new"
        )
    if not notes:
        raise HyperrecError(
            "a warm start needs ID tables, in its run and in the recipe that takes it"
        )
    return notes


def trained_rows(split: Split, source: Run | None) -> pd.DataFrame:
    """The rows that a run on this split learns from, itself or through its warm start."""
    rows = _keys(split.data)[split.rows(Part.TRAIN)]
    return (
        rows
        if source is None
        else pd.concat([source.contents.tables["trained"], rows]).drop_duplicates()
    )


def already_trained(split: Split, source: Run | None) -> np.ndarray:
    """Marks the held-out rows that the warm start has trained on."""
    if source is None:
        return np.zeros(len(split.part), dtype=bool)
    rows, trained = _keys(split.data), source.contents.tables["trained"]
    # Where users return to items, another event on a known pair is new, if it can be told apart.
    comparable = [c for c in rows.columns[2:] if c in trained and trained[c].notna().all()]
    key = ["user", "item", *(comparable if split.repeats else [])]
    known = pd.MultiIndex.from_frame(rows[key]).isin(pd.MultiIndex.from_frame(trained[key]))
    return known & ~split.rows(Part.TRAIN)


def _keys(data: Dataset) -> pd.DataFrame:
    """Each row's pair, and what tells it from the pair's other rows."""
    events = data.interactions
    pairs = events[["user", "item"]]
    for name in ("timestamp", "position"):
        if name in events:
            return pairs.assign(**{name: as_numbers(events[name])})
    return pairs.assign(occurrence=pairs.groupby([data.user_num, data.item_num]).cumcount())
