"""What the tasks say of some nodes, at a cost that follows those nodes and not the graph."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Protocol

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from hyperrec.hypergraph import Hypergraph
from hyperrec.hypergraph.sparse import in_slabs
from hyperrec.nn.conv import Conv
from hyperrec.nn.dropout import Dropout
from hyperrec.nn.precision import working_type
from hyperrec.nn.ta_layer import Messages

_WHOLE_GRAPH = 1_000_000
_FAN_OUT = 8


class HasHyperedges(Protocol):
    """A hypergraph, or anything else that knows its size."""

    @property
    def num_hyperedges(self) -> int:
        """How many there are."""


@dataclass
class Propagated:
    """The result of one pass over the tasks' hypergraphs. Each mapping is by task."""

    means: dict[str, Tensor] = field(default_factory=dict)
    """[nodes, d]: what each node received from its co-members."""
    covered: dict[str, Tensor] = field(default_factory=dict)
    """[nodes]: true for the nodes that are in a hyperedge."""
    graphs: dict[str, Hypergraph] = field(default_factory=dict)
    """Those that a later step reads again, for learned vectors or a convolution."""
    conv_input: Tensor | None = None
    convolved: dict[str, Tensor] = field(default_factory=dict)
    """The convolutions' results on all nodes, which are kept only outside training."""


class TaskReader(nn.Module):
    """The task vectors that a TA layer attends over, for a mini-batch of nodes:

        e_t(ε) = g_t ⊙ mean of its members' features + a learned vector of ε
        e_t(v) = √degree · mean of e_t(ε) over the hyperedges of v, less v's own share

    With the root, many hyperedges that agree say more than one. Without its own share, a task can
    tell a node only what others know. The members' features are those of the last `propagate`, and
    get no gradient, as in GNNAutoScale (https://arxiv.org/abs/2106.05609).

    Args:
        dim: d.
        graphs: the tasks' hypergraphs by name. Only their sizes are read.
        learned: the tasks whose hyperedges have learned vectors.
        dropout: the share of those vectors that a training step goes without.
        conv: builds a convolution for each task, whose result is added to the means through a
            learned gate. It runs at every step: over a million memberships, on a sampled block.
        large: a table with more learned vectors than this gets sparse gradients.

    Example:
        >>> graphs = {"brand": hr.Hypergraph([0, 1, 2], [0, 0, 1], 3, 2)}
        >>> x, batch = torch.randn(3, 8), torch.tensor([0, 2])
        >>> reader = hr.nn.TaskReader(8, graphs, learned=["brand"], dropout=0.1)
        >>> reader.listen(x, graphs)
        >>> hr.nn.TALayer(8, ["brand"])(x[batch], reader(batch)).shape
        torch.Size([2, 8])
    """

    def __init__(
        self,
        dim: int,
        graphs: Mapping[str, HasHyperedges],
        learned: Collection[str],
        dropout: float,
        conv: Conv | None = None,
        large: float = float("inf"),
    ) -> None:
        super().__init__()
        self.tasks = list(graphs)
        self.gates = nn.Parameter(torch.full((len(graphs), 1, dim), 0.5))
        self.learned = [task for task in graphs if task in learned]
        self.hyperedges = nn.ParameterList(
            torch.zeros(graphs[task].num_hyperedges, dim) for task in self.learned
        )
        self.sparse = [t for t in self.learned if graphs[t].num_hyperedges > large]
        self.dropout = Dropout(dropout, rows=True)
        self.convs = nn.ModuleList([conv(dim, dim) for _ in graphs] if conv else [])
        self.conv_gates = nn.ParameterList(torch.full((dim,), 0.1) for _ in self.convs)

    @torch.no_grad()
    def propagate(self, x: Tensor, graphs: Mapping[str, Hypergraph]) -> Propagated:
        """Pass all nodes' features to their hyperedges and back, with no gradient.

        Args:
            x: the features, [nodes, d].
            graphs: each task's hypergraph, by name.

        Returns:
            What each node received from its co-members in each task, for `forward` to read.
        """
        # A convolution gets the unit variance that layers are initialised for.
        found = Propagated(conv_input=x.float() * x.shape[1] ** 0.5 if self.convs else None)
        x = working_type(x)
        for task in self.tasks:
            graph = graphs[task]
            found.means[task], found.covered[task] = _from_co_members(x, graph), graph.covered
            if self.convs or task in self.learned:
                found.graphs[task] = graph
        return found

    def listen(self, x: Tensor, graphs: Mapping[str, Hypergraph]) -> None:
        """Call `propagate`, and keep its result for the calls of `forward` that give none."""
        self._kept = self.propagate(x, graphs)

    def forward(self, nodes: Tensor, propagated: Propagated | None = None) -> Messages:
        """Compute the task vectors of a mini-batch of nodes.

        Args:
            nodes: their numbers, [batch].
            propagated: a result of `propagate`; by default the one that `listen` kept.

        Returns:
            The e_t, as [tasks, batch, d], with a mask [tasks, batch] of those that exist.
        """
        found = propagated or self._kept
        vectors = {
            task: working_type(found.means[task].index_select(0, nodes)) * gate
            for task, gate in zip(self.tasks, working_type(self.gates), strict=True)
        }
        for task, table in zip(self.learned, self.hyperedges, strict=True):
            vectors[task] = vectors[task] + self._learned(task, table, found.graphs[task], nodes)
        for task, conv, gate in zip(self.tasks, self.convs, self.conv_gates, strict=False):
            with torch.autocast(nodes.device.type, enabled=False):
                added = _convolve(conv, found, task, nodes) * gate / len(gate) ** 0.5
            vectors[task] = vectors[task] + working_type(added)
        mask = torch.stack([found.covered[task][nodes] for task in self.tasks])
        return Messages(torch.stack(list(vectors.values())), mask)

    def _learned(self, task: str, table: Tensor, graph: Hypergraph, nodes: Tensor) -> Tensor:
        if graph.num_hyperedges > len(table):  # one that training never saw has no vector
            table = F.pad(table, (0, 0, 0, graph.num_hyperedges - len(table)))
        means, edges = graph.means_for(nodes)
        sparse = task in self.sparse
        rows = F.embedding(edges, table, sparse=True) if sparse else table.index_select(0, edges)
        own = working_type(means @ self.dropout(rows))
        return own * graph.degree[nodes, None].sqrt().to(own)


def _from_co_members(x: Tensor, graph: Hypergraph) -> Tensor:
    def there_and_back(x: Tensor) -> Tensor:
        echo, root = graph.echo[:, None].to(x), graph.degree[:, None].sqrt().to(x)
        return graph.to_nodes(graph.to_edges(x)).addcmul_(echo, x, value=-1).mul_(root)

    return in_slabs(there_and_back, x, graph.num_hyperedges)


def _convolve(conv: nn.Module, found: Propagated, task: str, nodes: Tensor) -> Tensor:
    x, graph = found.conv_input, found.graphs[task]
    assert x is not None
    if not torch.is_grad_enabled():
        if task not in found.convolved:
            found.convolved[task] = conv(x, graph)
        return found.convolved[task].index_select(0, nodes)
    if len(graph) <= _WHOLE_GRAPH:
        return conv(x, graph).index_select(0, nodes)
    block = graph.block(nodes, hyperedges=_FAN_OUT, members=_FAN_OUT)
    return conv(x[block.nodes], block.graph).index_select(0, block.outputs)
