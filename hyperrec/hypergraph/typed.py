"""All of a model's hypergraphs, by node type and task."""

from collections.abc import Sequence

import torch

from hyperrec.hypergraph.hypergraph import Hypergraph
from hyperrec.tasks import CompiledTask, Memberships


class TypedHypergraph:
    """The compiled tasks as hypergraphs: whole, and without each fold's rows."""

    def __init__(self, compiled: Sequence[CompiledTask], device: torch.device) -> None:
        def build(task: CompiledTask, members: Memberships) -> Hypergraph:
            node = torch.as_tensor(members.node, device=device)
            sizes = task.num_nodes, len(task.hyperedges)
            return Hypergraph(node, members.hyperedge, *sizes, members.weight, members.role)

        self.tasks = {c.task.name: c.task for c in compiled}
        self.from_events = {c.task.name for c in compiled if c.reads_interactions}
        self._whole = {c.task.name: build(c, c.whole) for c in compiled}
        self._folds = {c.task.name: [build(c, fold) for fold in c.folds] for c in compiled}

    def graph(self, task: str, fold: int | None = None) -> Hypergraph:
        """A task that reads no interactions is the same in every fold."""
        return (
            self._folds[task][fold] if fold is not None and self._folds[task] else self._whole[task]
        )

    def over(self, node: str, fold: int | None = None) -> dict[str, Hypergraph]:
        """The hypergraphs over a node type, other than the interactions themselves."""
        return {
            name: self.graph(name, fold)
            for name, task in self.tasks.items()
            if task.node == node and name != f"{node}.interactions"
        }

    def interactions(self, node: str, fold: int | None = None) -> Hypergraph:
        """Over users, hyperedge i is item i. Over items, hyperedge u is user u."""
        return self.graph(f"{node}.interactions", fold)
