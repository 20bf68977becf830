"""One hypergraph over one node type."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from hyperrec.errors import HyperrecError
from hyperrec.hypergraph.sparse import Pattern, SparseMatrix, marked
from hyperrec.tasks.memberships import MEMBER, ROLES, SOURCE, TARGET

Numbers = Tensor | np.ndarray | Sequence[int] | Sequence[float]


class Hypergraph:
    """Memberships of nodes in hyperedges.

    Args:
        node, hyperedge: one entry for each membership. One that is listed twice counts once.
        num_nodes, num_hyperedges: the sizes, which are never guessed from the largest entry.
        weight: one for each membership; 1 by default.
        role: `"source"`, `"target"` or `"member"` for each membership. A source only sends to
            its hyperedge, a target only receives from it, and a member does both.

    Example:
        >>> graph = hr.Hypergraph([0, 1, 1, 2], [0, 0, 1, 1], num_nodes=3, num_hyperedges=2)
        >>> edges = graph.to_edges(torch.tensor([[0.0], [2.0], [4.0]]))
        >>> edges.tolist(), graph.to_nodes(edges).tolist()
        ([[1.0], [3.0]], [[1.0], [2.0], [3.0]])
    """

    def __init__(
        self,
        node: Numbers,
        hyperedge: Numbers,
        num_nodes: int,
        num_hyperedges: int,
        weight: Numbers | None = None,
        role: Numbers | Sequence[str] | None = None,
    ) -> None:
        self.num_nodes, self.num_hyperedges = num_nodes, num_hyperedges
        self.node = _indices(node, "node", num_nodes)
        self.hyperedge = _indices(hyperedge, "hyperedge", num_hyperedges).to(self.device)
        self.role = _roles(role, self.node)
        self.weight = torch.ones(len(self.node), device=self.device)
        if weight is not None:
            self.weight = torch.as_tensor(weight).detach().to(self.weight, copy=True)
        for name in ("hyperedge", "weight", "role"):
            if getattr(self, name).shape != self.node.shape:
                raise HyperrecError(
                    f"{name} needs one entry for each of the {len(self)} memberships"
                )

        if not (self.weight.isfinite() & (self.weight >= 0)).all():
            raise HyperrecError("each weight must be a number of 0 or more")

        keys = self.node.add(self.hyperedge, alpha=num_nodes).mul_(len(ROLES)).add_(self.role)
        self._first = first = torch.ones_like(keys, dtype=torch.bool)
        if not (keys[1:] > keys[:-1]).all():  # compiled tasks come sorted and distinct
            keys, order = keys.sort(stable=True)
            first[order[1:]] = keys[1:] != keys[:-1]
            self.node, self.hyperedge = self.node[first], self.hyperedge[first]
            self.weight, self.role = self.weight[first], self.role[first]

    def __len__(self) -> int:
        return len(self.node)

    def __repr__(self) -> str:
        return (
            f"<Hypergraph: {self.num_nodes} nodes, {self.num_hyperedges} hyperedges, "
            f"{len(self)} memberships>"
        )

    @property
    def device(self) -> torch.device:
        """Where its tensors are, and so where the features must be."""
        return self.node.device

    def to(self, device: torch.device | str) -> Hypergraph:
        """Copy the hypergraph to a device.

        Args:
            device: such as `"cuda"`.

        Returns:
            The copy. This one stays where it is.
        """
        sizes = self.num_nodes, self.num_hyperedges
        moved = Hypergraph(self.node.to(device), self.hyperedge, *sizes, self.weight, self.role)
        moved._first, moved.node_weight = self._first.to(device), self.node_weight.to(device)
        return moved

    def to_edges(
        self, x: Tensor, weight: Numbers | None = None, hyperedges: Tensor | None = None
    ) -> Tensor:
        """Each hyperedge's weighted mean of its sending members.

        Args:
            x: the nodes' features, [nodes, d].
            weight: [memberships], in place of the graph's own weights. It receives gradients.
            hyperedges: the numbers of the hyperedges to compute; all by default.

        Returns:
            [hyperedges, d], with 0 for a hyperedge to which no node sends.
        """
        mean = self._gather.mean(self._weight(weight))
        return (mean if hyperedges is None else mean.rows(hyperedges)) @ x

    def to_nodes(
        self, e: Tensor, weight: Numbers | None = None, nodes: Tensor | None = None
    ) -> Tensor:
        """Each node's weighted mean of the hyperedges that it receives from.

        Args:
            e: the hyperedges' features, [hyperedges, d].
            weight: [memberships], in place of the graph's own weights. It receives gradients.
            nodes: the numbers of the nodes to compute; all by default.

        Returns:
            [nodes, d], with 0 for a node that receives from no hyperedge.
        """
        mean = self._spread.mean(self._weight(weight))
        return (mean if nodes is None else mean.rows(nodes)) @ e

    def means_for(self, nodes: Tensor) -> tuple[SparseMatrix, Tensor]:
        """Prepare `to_nodes` for a few nodes, so that only their hyperedges' features are needed.

        Args:
            nodes: the nodes' numbers, [n].

        Returns:
            A sparse matrix [n, m] and the numbers of m hyperedges, such that `matrix @
            e[hyperedges]` equals `to_nodes(e)[nodes]`.
        """
        return self._spread.mean(None).rows(nodes).compact()

    @cached_property
    def echo(self) -> Tensor:
        """[nodes]: the coefficient of each node's own feature in `to_nodes(to_edges(x))`."""
        both = self.role == MEMBER
        there, back = (
            marked(d.mean(None).values, marked(both, d.active))
            for d in (self._gather, self._spread)
        )
        return there.new_zeros(self.num_nodes).index_add(0, marked(self.node, both), there * back)

    @cached_property
    def degree(self) -> Tensor:
        """[nodes]: each node's effective number of hyperedges, (Σ w)² / Σ w² over its weights."""
        weight, pattern = self._spread.weight, self._spread.pattern
        # Relative to each node's largest, the squares fit float32. Apple's GPUs have no float64.
        node = pattern.row.long()
        largest = weight.new_zeros(self.num_nodes).scatter_reduce(0, node, weight, "amax")
        weight = weight / largest[node]
        total = pattern.row_sums(weight)
        return (total * (total / pattern.row_sums(weight.square()))).nan_to_num(0)

    @cached_property
    def covered(self) -> Tensor:
        """[nodes]: true for the nodes that receive from a hyperedge, with a weight above 0."""
        return self._spread.pattern.row_sums(self._spread.weight) > 0

    @cached_property
    def node_weight(self) -> Tensor:
        """[nodes]: the sum of each node's weights, in any role. With none given, its degree."""
        return self.weight.new_zeros(self.num_nodes).index_add(0, self.node, self.weight)

    def with_self_loops(self) -> Hypergraph:
        """Add a hyperedge for each node, which holds it alone with the weight 1.

        Returns:
            A new hypergraph, in which the loop of node v is hyperedge `num_hyperedges + v`.
        """
        nodes = torch.arange(self.num_nodes, device=self.device)
        return Hypergraph(
            torch.cat([self.node, nodes]),
            torch.cat([self.hyperedge, nodes + self.num_hyperedges]),
            self.num_nodes,
            self.num_hyperedges + self.num_nodes,
            torch.cat([self.weight, self.weight.new_ones(self.num_nodes)]),
            torch.cat([self.role, self.role.new_zeros(self.num_nodes)]),
        )

    def of_nodes(self, nodes: Tensor) -> Hypergraph:
        """Keep only the memberships through which some nodes receive.

        Args:
            nodes: the nodes' numbers, [n].

        Returns:
            A hypergraph of n nodes, which are numbered by their places in `nodes`. The hyperedges
            keep their numbers, so its `to_nodes(e)` equals this one's `to_nodes(e)[nodes]`.
        """
        place, kept = self._spread.memberships(nodes)
        sizes = len(nodes), self.num_hyperedges
        return Hypergraph(place, self.hyperedge[kept], *sizes, self.weight[kept], self.role[kept])

    def block(
        self,
        nodes: Numbers,
        passes: int = 1,
        hyperedges: int | None = None,
        members: int | None = None,
    ) -> Block:
        """The subgraph that a mini-batch of nodes needs, with neighbour sampling if asked.

        Args:
            nodes: their numbers, or a boolean mask over all nodes.
            passes: how many passes to the hyperedges and back will be made: one for each layer.
            hyperedges: in each pass, sample at most so many for a node; all by default.
            members: in each pass, sample at most so many for a hyperedge; all by default. The nodes
                that reached a hyperedge stay in it, too.

        Returns:
            The subgraph, with its nodes' and hyperedges' numbers in this graph. Unless it was
            sampled, `conv(x[block.nodes], block.graph)[block.outputs]` is `conv(x, graph)[nodes]`.
        """
        if min(x for x in (passes, hyperedges, members) if x is not None) < 1:
            raise HyperrecError("a block's passes, hyperedges and members are each 1 or more")
        if (mask := torch.as_tensor(nodes)).dtype == torch.bool and len(mask) == self.num_nodes:
            nodes = mask.nonzero()[:, 0]
        nodes = _indices(nodes, "node", self.num_nodes).to(self.device)
        inputs, kept = nodes.unique(), nodes[:0]
        for _ in range(passes):
            _, receiving = self._spread.memberships(inputs, hyperedges)
            _, sending = self._gather.memberships(self.hyperedge[receiving].unique(), members)
            kept = torch.cat([kept, receiving, sending]).unique()
            inputs = torch.cat([inputs, self.node[kept]]).unique()
        edges, edge = self.hyperedge[kept].unique(return_inverse=True)
        node = torch.searchsorted(inputs, self.node[kept])
        graph = Hypergraph(node, edge, len(inputs), len(edges), self.weight[kept], self.role[kept])
        graph.node_weight = self.node_weight[inputs]  # so that degrees are the whole graph's
        return Block(graph, inputs, edges, torch.searchsorted(inputs, nodes))

    @staticmethod
    def batch(graphs: Sequence[Hypergraph]) -> Batch:
        """Join hypergraphs into their disjoint union, as PyG batches graphs.

        Args:
            graphs: one or more, on one device. Concatenate their features in the same order.

        Returns:
            The union, and for each of its nodes and hyperedges the place in `graphs` of its owner.
        """
        if not graphs:
            raise HyperrecError("a batch needs a hypergraph")
        sizes = torch.tensor(
            [(g.num_nodes, g.num_hyperedges) for g in graphs], device=graphs[0].device
        )
        firsts, (nodes, edges) = sizes.cumsum(0) - sizes, sizes.sum(0).tolist()
        joined = Hypergraph(
            torch.cat([g.node + first[0] for g, first in zip(graphs, firsts, strict=True)]),
            torch.cat([g.hyperedge + first[1] for g, first in zip(graphs, firsts, strict=True)]),
            nodes,
            edges,
            torch.cat([graph.weight for graph in graphs]),
            torch.cat([graph.role for graph in graphs]),
        )
        joined.node_weight = torch.cat([graph.node_weight for graph in graphs])
        return Batch(joined, *map(torch.repeat_interleave, sizes.T.contiguous()))

    @cached_property
    def _gather(self) -> _Direction:
        shape = self.num_hyperedges, self.num_nodes
        return _Direction(self.hyperedge, self.node, shape, self.role != TARGET, self.weight)

    @cached_property
    def _spread(self) -> _Direction:
        shape = self.num_nodes, self.num_hyperedges
        return _Direction(self.node, self.hyperedge, shape, self.role != SOURCE, self.weight)

    def _weight(self, weight: Numbers | None) -> Tensor | None:
        if weight is None:
            return None
        dtype = None if isinstance(weight, Tensor) else self.weight.dtype
        weight = torch.as_tensor(weight, dtype=dtype, device=self.device)
        if weight.shape == self._first.shape:  # as listed, with any repeated memberships
            weight = weight[self._first]
        if weight.shape != self.node.shape:
            raise HyperrecError(f"weight needs one entry for each of the {len(self)} memberships")
        return weight


class Block(NamedTuple):
    """Unless it was sampled, `conv(x[nodes], graph)[outputs]` is the whole graph's answer."""

    graph: Hypergraph
    nodes: Tensor
    """The whole graph's number for each node of the block."""
    hyperedges: Tensor
    outputs: Tensor
    """Where the nodes that were asked for stand in the block."""


class Batch(NamedTuple):
    """The disjoint union of some hypergraphs, and where each node and hyperedge came from."""

    graph: Hypergraph
    node_owner: Tensor
    """For each node, the place of the hypergraph that it came from."""
    hyperedge_owner: Tensor


class _Direction:
    """Means in one direction, over the memberships that take part in it."""

    def __init__(
        self, row: Tensor, column: Tensor, shape: tuple[int, int], active: Tensor, weight: Tensor
    ) -> None:
        self.active, self.weight = active, marked(weight, active)
        self.pattern = Pattern(marked(row, active), marked(column, active), shape)
        self._usual = self._normalised(self.weight)

    def memberships(self, rows: Tensor, most: int | None = None) -> tuple[Tensor, Tensor]:
        """As `Pattern.entries`, but numbered among all memberships."""
        place, entries = self.pattern.entries(rows, most)
        return place, self._numbers[entries]

    @cached_property
    def _numbers(self) -> Tensor:
        return self.active.nonzero()[:, 0]

    def mean(self, weight: Tensor | None) -> SparseMatrix:
        return self._usual if weight is None else self._normalised(marked(weight, self.active))

    def _normalised(self, weight: Tensor) -> SparseMatrix:
        totals = self.pattern.row_sums(weight)
        totals = totals.masked_fill(totals == 0, 1).index_select(0, self.pattern.row)
        return self.pattern.matrix(weight / totals)


def _indices(values: Numbers, name: str, size: int) -> Tensor:
    indices = values if isinstance(values, Tensor) else torch.tensor(np.asarray(values))
    if indices.dim() != 1 or (
        len(indices) and (indices.is_floating_point() or indices.dtype == torch.bool)
    ):
        raise HyperrecError(f"{name} must be a flat list of integers")
    if len(indices) and not 0 <= indices.min() <= indices.max() < size:
        raise HyperrecError(f"{name} numbers must lie between 0 and num_{name}s - 1 = {size - 1}")
    return indices.to(torch.long, copy=indices is values)


def _roles(role: Numbers | Sequence[str] | None, node: Tensor) -> Tensor:
    if role is None:
        return torch.zeros_like(node, dtype=torch.int8)
    if not isinstance(role, Tensor) and np.asarray(role).dtype.kind in "UO":
        role = [ROLES.index(str(name)) if name in ROLES else -1 for name in role]
    codes = torch.as_tensor(role, dtype=torch.int8, device=node.device)
    if ((codes < 0) | (codes >= len(ROLES))).any():
        raise HyperrecError(f"a role is one of {', '.join(ROLES)}")
    return codes.clone()
