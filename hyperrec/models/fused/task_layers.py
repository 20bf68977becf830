"""TA layers over the tasks of one node type."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from hyperrec.hypergraph import TypedHypergraph
from hyperrec.models.fused.config import FusedConfig
from hyperrec.nn import Messages, TALayer, TaskReader
from hyperrec.nn.conv import Conv
from hyperrec.nn.task_reader import Propagated


class TaskLayers(nn.Module):
    """One `TaskReader`, and TA layers that each weigh its messages in their own way.

    Args:
        config: the model's.
        node: the node type.
        gammas: by the name of each layer, the γ that it starts with.
        conv: builds a convolution for each task, beside the plain means.
    """

    def __init__(
        self, config: FusedConfig, node: str, gammas: Mapping[str, float], conv: Conv | None = None
    ) -> None:
        super().__init__()
        tasks = {task.name: task for task in config.tasks if task.node == node}
        self.node, self.tasks, dim = node, list(tasks), config.dim
        self.given = [name for name, task in tasks.items() if not task.from_events]
        self.reader = TaskReader(dim, tasks, self.given, config.dropout, conv, config.large_table)
        self.layers = nn.ModuleList(
            TALayer(dim, self.tasks, gamma, config.fusion, learn_gamma=True, name=name)
            for name, gamma in gammas.items()
        )

    def propagate(self, graphs: TypedHypergraph, x: Tensor, fold: int | None) -> Propagated:
        """Pass all nodes' features, [nodes, d], over the hypergraphs that a fold may see."""
        return self.reader.propagate(x, graphs.named(self.tasks, fold, keep=False))

    def forward(
        self, x: Tensor, nodes: Tensor, warm: Tensor, propagated: Propagated | None
    ) -> list[Tensor]:
        """Each layer's unit vectors, as [len(nodes), d].

        Args:
            x: [len(nodes), d], the layers' queries.
            nodes: their numbers. The node -1 is in no hyperedge.
            warm: [len(nodes)], true for those that may hear the tasks which are built from events.
            propagated: from `propagate`. With `None`, no node hears anything.
        """
        if not self.tasks or propagated is None:
            return [F.normalize(x)] * len(self.layers)
        vectors, mask = self.reader(nodes.clamp(min=0), propagated)
        is_given = warm.new_tensor([task in self.given for task in self.tasks])
        messages = Messages(vectors, mask & (is_given[:, None] | warm) & (nodes >= 0))
        return [F.normalize(layer(x, messages)) for layer in self.layers]

    def described(self, nodes: Tensor, propagated: Propagated | None) -> Tensor:
        """[len(nodes)]: true for those that a task can place without any event."""
        found = torch.zeros_like(nodes, dtype=torch.bool)
        for task in self.given if propagated else ():
            found |= propagated.covered[task][nodes]  # type: ignore[union-attr]
        return found & (nodes >= 0)

    def shared_weights(self) -> list[nn.Parameter]:
        """All but the hyperedges' own vectors."""
        reader = self.reader
        layers, convs = self.layers.parameters(), reader.convs.parameters()
        return [reader.gates, *layers, *convs, *reader.conv_gates]
