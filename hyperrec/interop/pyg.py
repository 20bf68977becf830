"""PyTorch Geometric."""

from typing import Any

import torch
from torch import Tensor

from hyperrec.errors import extra
from hyperrec.hypergraph import Hypergraph, Hypergraphs
from hyperrec.interop.relations import Edges, Relations, from_relations, to_relations


def to_hypergraph_data(graph: Hypergraph, x: Tensor | None = None) -> Any:
    """A `HyperGraphData`, whose `edge_index` is what `HypergraphConv` takes.

    It keeps the graph's sizes, so a batch of them numbers empty hyperedges and isolated nodes too.
    """
    with extra("pyg"):
        from hyperrec.interop.pyg_data import SizedHyperGraphData
    return SizedHyperGraphData(
        x,
        torch.stack([graph.node, graph.hyperedge]),
        num_nodes=graph.num_nodes,
        num_hyperedges=graph.num_hyperedges,
        membership_weight=graph.weight,
        membership_role=graph.role,
    )


def from_hypergraph_data(data: Any) -> Hypergraph:
    """Also a batch of them."""
    # PyG's own sizes are guesses, which fail with no memberships.
    guessed = data.num_edges if data.edge_index.numel() else 0
    count = int(torch.as_tensor(data.get("num_hyperedges", guessed)).sum())
    stated = data.get("num_nodes", None if data.x is None else len(data.x))
    nodes = data.num_nodes if stated is None else stated
    given = data.get("membership_weight"), data.get("membership_role")
    return Hypergraph(data.edge_index[0], data.edge_index[1], nodes, count, *given)


def to_hetero_data(graphs: Hypergraph | Hypergraphs) -> Any:
    """A `HeteroData`. Each type has its names as `id`, and each relation an `edge_weight`."""
    with extra("pyg"):
        from torch_geometric.data import HeteroData
    data, (ids, edges, tasks) = HeteroData(), to_relations(graphs)
    for kind, names in ids.items():
        data[kind].num_nodes, data[kind].id = len(names), list(names)
    for kind, task in tasks.items():
        data[kind].task = task
    for key, (source, target, weight) in edges.items():
        data[key].edge_index, data[key].edge_weight = torch.stack([source, target]), weight
    return data


def from_hetero_data(data: Any) -> Hypergraphs:
    stores = dict(data.node_items())
    ids = {kind: its.get("id", range(its.num_nodes)) for kind, its in stores.items()}
    edges = {
        key: Edges(its.edge_index[0], its.edge_index[1], its.get("edge_weight"))
        for key, its in data.edge_items()
    }
    tasks = {kind: its.task for kind, its in stores.items() if "task" in its}
    return from_relations(Relations(ids, edges, tasks))
