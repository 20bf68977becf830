"""What the tasks say of some nodes, at a cost that follows those nodes and not the graph."""

from collections.abc import Collection, Mapping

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


class TaskReader(nn.Module):
    """The task vectors that a TA layer attends over:

        e_t(ε) = g_t ⊙ mean of its members' features + a learned vector of ε
        e_t(v) = √degree · mean of e_t(ε) over the hyperedges of v, less v's own share

    With the root, many hyperedges that agree say more than one. Without its own share, a task can
    tell a node only what others know.

    Args:
        graphs: by task, for their sizes.
        learned: the tasks whose hyperedges have learned vectors.
        dropout: the share of those vectors that a training step goes without.
        conv: builds a convolution for each task, whose result is added to the means through a
            learned gate. It runs at every step: over a million memberships, on a sampled block.
        large: a table with more learned vectors than this gets sparse gradients.
    """

    def __init__(
        self,
        dim: int,
        graphs: Mapping[str, Hypergraph],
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
    def listen(self, x: Tensor, graphs: Mapping[str, Hypergraph]) -> None:
        """Pass all nodes' features over the graphs. The messages serve until the next call."""
        self.forget()
        if self.convs:  # with the unit variance that layers are initialised for
            self._sent = x.float() * x.shape[1] ** 0.5
        x = working_type(x)
        for task in self.tasks:
            self._hear(task, graphs[task], x)

    def forget(self) -> None:
        self._graphs: dict[str, Hypergraph] = {}
        self._heard: dict[str, Tensor] = {}
        self._covered: dict[str, Tensor] = {}
        self._convolved: dict[str, Tensor] = {}

    def forward(self, nodes: Tensor) -> Messages:
        vectors = {
            task: working_type(self._heard[task].index_select(0, nodes)) * gate
            for task, gate in zip(self.tasks, working_type(self.gates), strict=True)
        }
        for task, table in zip(self.learned, self.hyperedges, strict=True):
            graph = self._graphs[task]
            means, edges = graph.means_for(nodes)
            rows = (
                F.embedding(edges, table, sparse=True)
                if task in self.sparse
                else table.index_select(0, edges)
            )
            own = working_type(means @ self.dropout(rows))
            vectors[task] = vectors[task] + own * graph.degree[nodes, None].sqrt().to(own)
        for task, conv, gate in zip(self.tasks, self.convs, self.conv_gates, strict=False):
            with torch.autocast(nodes.device.type, enabled=False):
                added = self._convolve(task, conv, nodes) * gate / len(gate) ** 0.5
            vectors[task] = vectors[task] + working_type(added)
        mask = torch.stack([self._covered[task][nodes] for task in self.tasks])
        return Messages(torch.stack(list(vectors.values())), mask)

    def _hear(self, task: str, graph: Hypergraph, x: Tensor) -> None:
        def there_and_back(x: Tensor) -> Tensor:
            echo, root = graph.echo[:, None].to(x), graph.degree[:, None].sqrt().to(x)
            return graph.to_nodes(graph.to_edges(x)).addcmul_(echo, x, value=-1).mul_(root)

        self._heard[task] = in_slabs(there_and_back, x, graph.num_hyperedges)
        self._covered[task] = graph.covered
        if self.convs or task in self.learned:
            self._graphs[task] = graph

    def _convolve(self, task: str, conv: nn.Module, nodes: Tensor) -> Tensor:
        graph = self._graphs[task]
        if not torch.is_grad_enabled():
            if task not in self._convolved:
                self._convolved[task] = conv(self._sent, graph)
            return self._convolved[task].index_select(0, nodes)
        if len(graph) <= _WHOLE_GRAPH:
            return conv(self._sent, graph).index_select(0, nodes)
        block = graph.block(nodes, hyperedges=_FAN_OUT, members=_FAN_OUT)
        return conv(self._sent[block.nodes], block.graph).index_select(0, block.outputs)
