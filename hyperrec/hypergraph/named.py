"""Several hypergraphs with the names of their nodes and hyperedges."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pandas as pd

from hyperrec.data import Vocabulary
from hyperrec.data.vocabulary import as_text
from hyperrec.errors import HyperrecError, listing
from hyperrec.hypergraph.hypergraph import Hypergraph
from hyperrec.tasks import Memberships
from hyperrec.tasks.memberships import number_memberships


class Named(NamedTuple):
    node: str
    """Its node type."""
    hyperedges: Sequence[Hashable]
    """Their names, in the order of their numbers."""
    members: Memberships


@dataclass(frozen=True, eq=False)
class Hypergraphs(Mapping[str, Hypergraph]):
    """From a task's name to its `Hypergraph`, as a `TALayer` takes them."""

    ids: Mapping[str, Sequence[Hashable]]
    """By node type, in the order of the nodes' numbers."""
    tasks: Mapping[str, Named]
    _built: dict[str, Hypergraph] = field(default_factory=dict, init=False)

    def __getitem__(self, task: str) -> Hypergraph:
        if task not in self._built:
            node, names, members = self.tasks[task]
            sizes = len(self.ids[node]), len(names)
            self._built[task] = Hypergraph(
                members.node, members.hyperedge, *sizes, members.weight, members.role
            )
        return self._built[task]

    def __iter__(self) -> Iterator[str]:
        return iter(self.tasks)

    def __len__(self) -> int:
        return len(self.tasks)

    def __repr__(self) -> str:
        return f"<Hypergraphs over {listing(self.ids)}: {listing(self.tasks, 20)}>"

    def over(self, node: str) -> dict[str, Hypergraph]:
        return {name: self[name] for name, task in self.tasks.items() if task.node == node}

    @classmethod
    def of(cls, graphs: Hypergraph | Hypergraphs) -> Hypergraphs:
        """A lone hypergraph is the task `hyperedge` over the type `node`, named by its numbers."""
        if isinstance(graphs, Hypergraphs):
            return graphs
        arrays = (
            x.cpu().numpy() for x in (graphs.node, graphs.hyperedge, graphs.weight, graphs.role)
        )
        task = Named("node", range(graphs.num_hyperedges), Memberships(*arrays))
        return cls({"node": range(graphs.num_nodes)}, {"hyperedge": task})

    @classmethod
    def from_frames(
        cls, tables: Mapping[str, pd.DataFrame], node: str, ids: Sequence[Hashable] | None = None
    ) -> Hypergraphs:
        """From frames like a task's result: the column `node`, `hyperedge`, any `weight` or `role`.

        `ids` gives the nodes and their order; by default they are those of the frames, sorted.
        """
        for name, frame in tables.items():
            if node not in frame or "hyperedge" not in frame:
                raise HyperrecError(f"{name} needs the columns {node!r} and 'hyperedge'")
        frames = {name: frame.dropna(subset=[node, "hyperedge"]) for name, frame in tables.items()}
        if ids is None:  # numbers are sorted as numbers
            ids = (
                pd.concat([frame[node] for frame in frames.values()])
                .drop_duplicates()
                .sort_values()
            )
        nodes = Vocabulary(as_text(pd.Series(np.asarray(ids, dtype=object))))
        if nodes.ids.has_duplicates:
            raise HyperrecError(f"ids holds {nodes.ids[nodes.ids.duplicated()][0]!r} twice")
        tasks = {}
        for name, frame in frames.items():
            nums = nodes.nums_of_cells(frame[node])
            if len(unknown := frame[node][nums < 0]):
                raise HyperrecError(f"{name} has the {node} {unknown.iloc[0]}, and ids does not")
            names, (hyperedge,) = Vocabulary.numbering(frame["hyperedge"])
            members = number_memberships(name, nums, hyperedge, frame)
            tasks[name] = Named(node, list(names.ids), members)
        return cls({node: list(nodes.ids)}, tasks)
