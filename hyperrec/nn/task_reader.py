"""What the tasks say of some nodes, at a cost that follows those nodes and not the graph."""

from collections.abc import Collection, Mapping

import torch
from torch import Tensor, nn

from hyperrec.hypergraph import Hypergraph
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
    """

    def __init__(
        self, dim: int, graphs: Mapping[str, Hypergraph], learned: Collection[str], dropout: float
    ) -> None:
        super().__init__()
        self.tasks = list(graphs)
        self.gates = nn.Parameter(torch.full((len(graphs), 1, dim), 0.5))
        self.learned = [task for task in graphs if task in learned]
        self.hyperedges = nn.ParameterList(
            torch.zeros(graphs[task].num_hyperedges, dim) for task in self.learned
        )
        self.dropout = Dropout(dropout, rows=True)

    @torch.no_grad()
    def listen(self, x: Tensor, graphs: Mapping[str, Hypergraph]) -> None:
        """Pass all nodes' features over the graphs. The messages serve until the next call."""
        self._graphs, self._heard, x = graphs, {}, x.float()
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
        mask = torch.stack([self._graphs[task].covered[nodes] for task in self.tasks])
        return Messages(torch.stack(list(vectors.values())), mask)
