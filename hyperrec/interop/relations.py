"""Hypergraphs as a heterogeneous graph, in which each task's hyperedges are one more node type."""

import re
from collections.abc import Hashable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from hyperrec.hypergraph import Hypergraph, Hypergraphs
from hyperrec.hypergraph.named import Named
from hyperrec.tasks import Memberships
from hyperrec.tasks.memberships import MEMBER, SOURCE, TARGET

EdgeType = tuple[str, str, str]


class Edges(NamedTuple):
    """The edges of one relation: the numbers of their ends and any weights, each [edges]."""

    source: Tensor
    target: Tensor
    weight: Tensor | None


class Relations(NamedTuple):
    """A heterogeneous graph, in a form that both PyG's and DGL's are built from."""

    ids: Mapping[str, Sequence[Hashable]]
    """By type, hyperedges' too."""
    edges: Mapping[EdgeType, Edges]
    tasks: Mapping[str, str]
    """The task that a type stands for, where that is known."""


def to_relations(graphs: Hypergraph | Hypergraphs) -> Relations:
    """Two relations for each task: `to_TASK` from its senders, and `from_TASK` to its receivers."""
    graphs = Hypergraphs.of(graphs)
    ids, edges, tasks = dict(graphs.ids), {}, {}
    for name, (node, names, _) in graphs.tasks.items():
        kind = re.sub(r"\W", "_", name)  # both libraries make module names of these
        while kind in ids:
            kind += "_"
        graph, ids[kind], tasks[kind] = graphs[name], names, name
        columns = graph.node, graph.hyperedge, graph.weight
        edges[node, f"to_{kind}", kind] = Edges(*(x[graph.role != TARGET] for x in columns))
        nodes, hyperedges, weight = (x[graph.role != SOURCE] for x in columns)
        edges[kind, f"from_{kind}", node] = Edges(hyperedges, nodes, weight)
    return Relations(ids, edges, tasks)


def from_relations(relations: Relations) -> Hypergraphs:
    """A pair that `to_relations` made is one task. Elsewhere, the targets are hyperedges."""
    ids, edges, tasks = relations.ids, relations.edges, {}
    pairs = {
        (node, name, kind): (kind, f"from_{kind}", node)
        for node, name, kind in edges
        if name == f"to_{kind}" and (kind, f"from_{kind}", node) in edges
    }
    for key, sent in edges.items():
        node, _, kind = key
        if key in pairs:
            heard = edges[pairs[key]]
            members = join_directions(_rows(*sent), _rows(heard.target, heard.source, heard.weight))
            tasks[relations.tasks.get(kind, kind)] = Named(node, ids[kind], members)
        elif key not in pairs.values():
            rows = _rows(*sent)
            tasks[".".join(key)] = Named(node, ids[kind], join_directions(rows, rows))
    hyperedge_types = {kind for _, _, kind in pairs} - {task.node for task in tasks.values()}
    return Hypergraphs(
        {kind: its for kind, its in ids.items() if kind not in hyperedge_types}, tasks
    )


def join_directions(sent: np.ndarray, heard: np.ndarray) -> Memberships:
    """From rows of node, hyperedge and weight. One that both directions have is a plain member."""
    rows, place = np.unique(np.vstack([sent, heard]), axis=0, return_inverse=True)
    sends, hears = (np.isin(np.arange(len(rows)), x) for x in np.split(place, [len(sent)]))
    role = np.select([sends & hears, sends], [MEMBER, SOURCE], TARGET).astype(np.int8)
    node, hyperedge = rows[:, :2].T.astype(np.int64)
    return Memberships(node, hyperedge, rows[:, 2].astype(np.float32), role)


def _rows(node: Tensor, hyperedge: Tensor, weight: Tensor | None) -> np.ndarray:
    weight = torch.ones(len(node)) if weight is None else weight.detach().reshape(len(node))
    return np.column_stack([x.cpu().double().numpy() for x in (node, hyperedge, weight)])
