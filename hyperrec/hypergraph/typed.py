"""All of a model's hypergraphs, by node type and task."""

from collections.abc import Callable, Iterator, Mapping, Sequence

import torch

from hyperrec.hypergraph.hypergraph import Hypergraph
from hyperrec.tasks import CompiledTask

_MOST_KEPT = 50_000_000
"""Memberships, of which each takes about 60 bytes in a hypergraph that has been used."""


class TypedHypergraph:
    """The compiled tasks as hypergraphs: whole, and without each fold's rows."""

    def __init__(self, compiled: Sequence[CompiledTask], device: torch.device) -> None:
        self.tasks, self.device = {c.task.name: c.task for c in compiled}, device
        self.sizes = {c.task.node: c.num_nodes for c in compiled}
        self.from_events = {c.task.name for c in compiled if c.reads_interactions}
        self.fit_in_memory = sum(len(c.whole) + c.folds.memberships for c in compiled) <= _MOST_KEPT
        self._compiled = {c.task.name: c for c in compiled}
        self._built: dict[tuple[str, int | None], Hypergraph] = {}

    def graph(self, task: str, fold: int | None = None, keep: bool = True) -> Hypergraph:
        """A task that reads no interactions is the same in every fold.

        Without `keep`, one that does may be built for this use alone, to save memory.
        """
        key = task, fold if self._compiled[task].folds else None
        graph = self._built[key] if key in self._built else self._build(*key)
        if keep or self.fit_in_memory or task not in self.from_events:
            self._built[key] = graph
        return graph

    def named(
        self, tasks: Sequence[str], fold: int | None = None, keep: bool = True
    ) -> Mapping[str, Hypergraph]:
        """Some tasks' hypergraphs by name. `graph` builds each when it is first read."""
        return _OnDemand(tasks, lambda task: self.graph(task, fold, keep))

    def over(
        self, node: str, fold: int | None = None, keep: bool = True
    ) -> Mapping[str, Hypergraph]:
        """The hypergraphs over a node type, other than the interactions themselves."""
        tasks = [n for n, t in self.tasks.items() if t.node == node and n != f"{node}.interactions"]
        return self.named(tasks, fold, keep)

    def interactions(self, node: str, fold: int | None = None, keep: bool = True) -> Hypergraph:
        """Over users, hyperedge i is item i. Over items, hyperedge u is user u."""
        return self.graph(f"{node}.interactions", fold, keep)

    def _build(self, task: str, fold: int | None) -> Hypergraph:
        compiled = self._compiled[task]
        members, hyperedges = compiled.whole, len(compiled.hyperedges)
        if fold is not None:
            members = compiled.folds[fold]
            if compiled.task.hyperedge_type is None:
                hyperedges = int(members.hyperedge.max(initial=0)) + 1
        node, hyperedge = (
            torch.as_tensor(x, device=self.device) for x in (members.node, members.hyperedge)
        )
        sizes = compiled.num_nodes, hyperedges
        return Hypergraph(node, hyperedge, *sizes, members.weight, members.role)


class _OnDemand(Mapping[str, Hypergraph]):
    def __init__(self, tasks: Sequence[str], graph: Callable[[str], Hypergraph]) -> None:
        self._tasks, self._graph = tasks, graph

    def __getitem__(self, task: str) -> Hypergraph:
        if task not in self._tasks:
            raise KeyError(task)
        return self._graph(task)

    def __contains__(self, task: object) -> bool:
        return task in self._tasks

    def __iter__(self) -> Iterator[str]:
        return iter(self._tasks)

    def __len__(self) -> int:
        return len(self._tasks)
