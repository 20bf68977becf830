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
    """One task's memberships, with its node type and the names of its hyperedges."""

    node: str
    """Its node type."""
    hyperedges: Sequence[Hashable]
    """Their names, in the order of their numbers."""
    members: Memberships


@dataclass(frozen=True, eq=False)
class Hypergraphs(Mapping[str, Hypergraph]):
    """A mapping from each task's name to its `Hypergraph`, as a `TALayer` takes them.

    `hr.hypergraphs`, `from_frames` and the readers of `hr.interop` make one.

    Args:
        ids: by node type, the nodes' IDs in the order of their numbers.
        tasks: by name, each task's node type, hyperedge names and memberships.

    Example:
        >>> frame = pd.DataFrame({"item": ["a", "b", "c"], "hyperedge": ["red", "red", "blue"]})
        >>> graphs = hr.Hypergraphs.from_frames({"colour": frame}, "item")
        >>> graphs.ids["item"], graphs["colour"]
        (['a', 'b', 'c'], <Hypergraph: 3 nodes, 2 hyperedges, 3 memberships>)
    """

    ids: Mapping[str, Sequence[Hashable]]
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
        """The hypergraphs over one node type, which is what one `TALayer` can read.

        Args:
            node: the node type, such as `"item"`.

        Returns:
            Those hypergraphs, by the names of their tasks.
        """
        return {name: self[name] for name, task in self.tasks.items() if task.node == node}

    @classmethod
    def of(cls, graphs: Hypergraph | Hypergraphs) -> Hypergraphs:
        """Give names to a lone hypergraph, so that code can take either class.

        Args:
            graphs: a `Hypergraph`, or `Hypergraphs`, which are returned as they are.

        Returns:
            For a lone one, the task `hyperedge` over the type `node`, with numbers as names.
        """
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
        """Build hypergraphs over one node type from frames of memberships.

        Args:
            tables: by task, a frame such as `Task.apply` returns: the node type's column,
                `hyperedge`, and optionally `weight` and `role`.
            node: the node type, which is also the name of its column.
            ids: the nodes and their order; by default those of the frames, sorted.

        Returns:
            A hypergraph for each frame. The IDs and the hyperedges' names become text.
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
