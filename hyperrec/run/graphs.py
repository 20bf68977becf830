"""A data set's tasks as hypergraphs, for a loop of one's own."""

from collections.abc import Sequence
from os import PathLike

from hyperrec.data import Dataset, make_split
from hyperrec.hypergraph import Hypergraphs
from hyperrec.hypergraph.named import Named
from hyperrec.run.fit import as_dataset
from hyperrec.tasks import Task, compile_tasks, default_tasks


def hypergraphs(
    data: Dataset | str | PathLike[str],
    tasks: Sequence[Task] | None = None,
    split: str | None = None,
    split_seed: int = 0,
) -> Hypergraphs:
    """From the training rows of the split that `fit` would make; from all with `split="none"`."""
    data = as_dataset(data)
    tasks = default_tasks(data) if tasks is None else tasks
    compiled, _ = compile_tasks(tasks, make_split(data, split, split_seed))
    return Hypergraphs(
        {node: list(vocabulary.ids) for node, vocabulary in data.vocabularies.items()},
        {c.task.name: Named(c.task.node, list(c.hyperedges.ids), c.whole) for c in compiled},
    )
