"""What the tasks say of some nodes, at a cost that follows those nodes and not the graph."""

from collections.abc import Collection, Mapping

import torch
from torch import Tensor, nn

from hyperrec.hypergraph import Hypergraph
from hyperrec.nn.conv import Conv
from hyperrec.nn.dropout import Dropout
from hyperrec.nn.precision import working_type
from hyperrec.nn.ta_layer import Messages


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
            learned gate. To learn, it must run on the whole graph at every step.
    """

    def __init__(
        self,
        dim: int,
        graphs: Mapping[str, Hypergraph],
        learned: Collection[str],
        dropout: float,
        conv: Conv | None = None,
    ) -> None:
        super().__init__()
        self.tasks = list(graphs)
        self.gates = nn.Parameter(torch.full((len(graphs), 1, dim), 0.5))
        self.learned = [task for task in graphs if task in learned]
        self.hyperedges = nn.ParameterList(
            torch.zeros(graphs[task].num_hyperedges, dim) for task in self.learned
        )
        self.dropout = Dropout(dropout, rows=True)
        self.convs = nn.ModuleList([conv(dim, dim) for _ in graphs] if conv else [])
        self.conv_gates = nn.ParameterList(torch.full((dim,), 0.1) for _ in self.convs)

    @torch.no_grad()
    def listen(self, x: Tensor, graphs: Mapping[str, Hypergraph]) -> None:
        """Pass all nodes' features over the graphs. The messages serve until the next call."""
        self._graphs, self._heard, x = graphs, {}, x.float()
        if self.convs:
            self._sent = x * x.shape[1] ** 0.5  # the unit variance that layers are initialised for
            self._convolved: list[Tensor] = []
        for task in self.tasks:
            graph = graphs[task]
            heard = graph.to_nodes(graph.to_edges(x)).addcmul_(graph.echo[:, None], x, value=-1)
            self._heard[task] = working_type(heard.mul_(graph.degree[:, None].sqrt()))

    def forward(self, nodes: Tensor) -> Messages:
        vectors = {
            task: working_type(self._heard[task].index_select(0, nodes)) * gate
            for task, gate in zip(self.tasks, working_type(self.gates), strict=True)
        }
        for task, table in zip(self.learned, self.hyperedges, strict=True):
            graph = self._graphs[task]
            own = working_type(graph.to_nodes(self.dropout(table), nodes=nodes))
            vectors[task] = vectors[task] + own * graph.degree[nodes, None].sqrt().to(own)
        for task, added in zip(self.tasks, self._convolve(), strict=False):
            vectors[task] = vectors[task] + working_type(added.index_select(0, nodes))
        mask = torch.stack([self._graphs[task].covered[nodes] for task in self.tasks])
        return Messages(torch.stack(list(vectors.values())), mask)

    def _convolve(self) -> list[Tensor]:
        """Without a gradient, once for each `listen`."""
        if not self.convs:
            return []
        if self._convolved and not torch.is_grad_enabled():
            return self._convolved
        with torch.autocast(self._sent.device.type, enabled=False):
            added = [
                conv(self._sent, self._graphs[task]) * gate / len(gate) ** 0.5
                for task, conv, gate in zip(self.tasks, self.convs, self.conv_gates, strict=True)
            ]
        self._convolved = [] if torch.is_grad_enabled() else added
        return added
