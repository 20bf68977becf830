"""Tasks as pretraining objectives, trained together with the interactions."""

from functools import cache

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from hyperrec.encoders import IdTable
from hyperrec.recipes.base import Problem
from hyperrec.recipes.fused.plan import Plan
from hyperrec.recipes.hyperedge_prediction import HyperedgePrediction
from hyperrec.recipes.plugged import TaskLosses

_SHARPNESS = 5.0
"""Cosines times this are the logits."""
_MEMBERSHIPS = 4096


class Objectives(nn.Module):
    """A node's final vector must tell its hyperedges from others, by their members' features.

    A task is an objective if it asks to be, or has a loss of its own. If it leaves that open, it
    is one where nothing else would shape the vectors: on a node type other than users and items,
    and on items when histories teach nothing.
    """

    def __init__(self, problem: Problem, plan: Plan) -> None:
        super().__init__()
        graphs, self.own = problem.graphs, TaskLosses(problem)
        self.graphs, self.tasks = graphs, dict[str, list[str]]()
        for name, task in graphs.tasks.items():
            taught = task.node == "user" or (task.node == "item" and plan.has_histories)
            usual = not taught and name not in graphs.from_events
            if name in self.own or (usual if task.pretrain is None else task.pretrain):
                self.tasks.setdefault(task.node, []).append(name)
        self.others = [node for node in self.tasks if node not in ("user", "item")]
        sizes = (graphs.sizes[node] for node in self.others)
        self.tables = nn.ModuleList(
            IdTable(n, plan.dim, sparse=n > plan.large_table) for n in sizes
        )
        self._prediction = cache(HyperedgePrediction)
        self._edges: dict[str, Tensor] = {}
        self._asked: dict[str, Tensor] = {}

    def id_tables(self) -> dict[str, IdTable]:
        return dict(zip(self.others, self.tables, strict=True))  # type: ignore[arg-type]

    @torch.no_grad()
    def listen(self, features: dict[str, Tensor], fold: int) -> None:
        features = features | {node: F.normalize(t()) for node, t in self.id_tables().items()}
        for node, tasks in self.tasks.items():
            # Half of the nodes describe the hyperedges to the others, or each would find itself.
            x = features[node].float()
            self._asked[node] = asked = torch.rand(len(x), device=x.device) < 0.5
            x = (x - x.mean(0)) * ~asked[:, None]  # what all share tells no hyperedges apart
            for task in tasks:
                means = self.graphs.graph(task, fold).to_edges(x)
                self._edges[task] = _SHARPNESS * F.normalize(means)

    def losses(
        self, step: dict[str, tuple[Tensor, Tensor]], fold: int, rng: np.random.Generator
    ) -> dict[str, Tensor]:
        """`step` has, for users and items, some nodes and their vectors."""
        for node, table in self.id_tables().items():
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
