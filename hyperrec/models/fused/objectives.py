"""Tasks as pretraining objectives, trained together with the interactions."""

from collections.abc import Mapping
from functools import cache

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from hyperrec.models.hyperedge_prediction import HyperedgePrediction
from hyperrec.models.plugged import TaskLosses
from hyperrec.models.problem import Problem
from hyperrec.nn import IdTable

_SHARPNESS = 5.0
"""Cosines times this are the logits."""
_MEMBERSHIPS = 4096


class Objectives:
    """A node's final vector must tell its hyperedges from others, by their members' features.

    A task is an objective if it asks to be, or has a loss of its own. If it leaves that open, it
    is one where nothing else would shape the vectors: on a node type other than users and items,
    and on items when histories teach nothing.
    """

    def __init__(self, problem: Problem, has_histories: bool) -> None:
        graphs, self.own = problem.graphs, TaskLosses(problem)
        self.graphs, self.tasks = graphs, dict[str, list[str]]()
        for name, task in graphs.tasks.items():
            taught = task.node == "user" or (task.node == "item" and has_histories)
            usual = not taught and name not in graphs.from_events
            if name in self.own or (usual if task.pretrain is None else task.pretrain):
                self.tasks.setdefault(task.node, []).append(name)
        self.others = [node for node in self.tasks if node not in ("user", "item")]
        self._prediction = cache(HyperedgePrediction)
        self._edges: dict[str, Tensor] = {}
        self._asked: dict[str, Tensor] = {}

    @torch.no_grad()
    def propagate(self, features: Mapping[str, Tensor], fold: int) -> None:
        """Describe the hyperedges of a fold by their members' features, [nodes, d] by node type."""
        for node, tasks in self.tasks.items():
            # Half of the nodes describe the hyperedges to the others, or each would find itself.
            x = features[node].float()
            self._asked[node] = asked = torch.rand(len(x), device=x.device) < 0.5
            x = (x - x.mean(0)) * ~asked[:, None]  # what all share tells no hyperedges apart
            for task in tasks:
                means = self.graphs.graph(task, fold).to_edges(x)
                self._edges[task] = _SHARPNESS * F.normalize(means)

    def losses(
        self,
        step: dict[str, tuple[Tensor, Tensor]],
        tables: Mapping[str, IdTable],
        fold: int,
        rng: np.random.Generator,
    ) -> dict[str, Tensor]:
        """Each objective's loss, by task.

        Args:
            step: for users and items, the numbers of the step's nodes and their [nodes, d].
            tables: the ID tables, from which nodes of the other types are drawn.
            fold: that of the last `propagate`.
            rng: for the draws.
        """
        for node, table in ((node, tables[node]) for node in self.others):
            drawn = rng.choice(table.num_nodes, min(table.num_nodes, _MEMBERSHIPS), replace=False)
            nodes = torch.as_tensor(drawn, device=table.weight.device)
            step = step | {node: (nodes, F.normalize(table(nodes)))}
        losses = {}
        for node, tasks in self.tasks.items():
            nodes, vectors = step[node]
            asked = self._asked[node][nodes].nonzero()[:, 0]
            nodes, vectors = nodes[asked], vectors.index_select(0, asked).float()
            for task in tasks:
                graph, edges = self.graphs.graph(task, fold), self._edges[task]
                if task in self.own:
                    losses[task] = self.own(
                        task, vectors, edges / _SHARPNESS, graph.of_nodes(nodes)
                    )
                else:
                    prediction = self._prediction(graph)
                    losses[task] = prediction.loss(vectors, edges, _MEMBERSHIPS, rng, nodes)
        return losses
