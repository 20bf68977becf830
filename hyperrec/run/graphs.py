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
    """Build the hypergraph of each task from a data set's training rows.

    Args:
        data: a `Dataset`, or a path for `hr.load`.
        tasks: `default_tasks(data)` by default.
        split: as for `hr.fit`, whose training rows these are. With `"none"`, all rows count.
        split_seed: for the splits that draw.

    Returns:
        The hypergraphs by task, with the IDs of their nodes. A task with no hyperedges is left out.

    Example:
        >>> graphs = hr.hypergraphs(data)
        >>> graphs["item.genre"]
        <Hypergraph: 40 nodes, 4 hyperedges, 40 memberships>
    """
    data = as_dataset(data)
    tasks = default_tasks(data) if tasks is None else tasks
    compiled, _ = compile_tasks(tasks, make_split(data, split, split_seed))
    return Hypergraphs(
        {node: list(vocabulary.ids) for node, vocabulary in data.vocabularies.items()},
        {c.task.name: Named(c.task.node, list(c.hyperedges.ids), c.whole) for c in compiled},
    )
