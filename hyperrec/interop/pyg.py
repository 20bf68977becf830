"""PyTorch Geometric."""

from typing import Any

import torch
from torch import Tensor

from hyperrec.errors import extra
from hyperrec.hypergraph import Hypergraph, Hypergraphs
from hyperrec.interop.relations import Edges, Relations, from_relations, to_relations


def to_hypergraph_data(graph: Hypergraph, x: Tensor | None = None) -> Any:
    """Convert to a `HyperGraphData` of PyG.

    It keeps the graph's sizes, so a batch of them numbers empty hyperedges and isolated nodes too.

    Args:
        graph: one hypergraph.
        x: the nodes' features, [nodes, d], if there are any.

    Returns:
        The data, whose `edge_index`, [2, memberships], is what `HypergraphConv` takes. It also has
        `membership_weight` and `membership_role`, each [memberships].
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
    """Convert from a `HyperGraphData` of PyG.

    Args:
        data: one of them, or a batch. Its `edge_index` has nodes in row 0 and hyperedges in row 1.

    Returns:
        The hypergraph, with any sizes, weights and roles that `to_hypergraph_data` stored.
    """
    # PyG's own sizes are guesses, which fail with no memberships.
    guessed = data.num_edges if data.edge_index.numel() else 0
    count = int(torch.as_tensor(data.get("num_hyperedges", guessed)).sum())
    stated = data.get("num_nodes", None if data.x is None else len(data.x))
    nodes = data.num_nodes if stated is None else stated
    given = data.get("membership_weight"), data.get("membership_role")
    return Hypergraph(data.edge_index[0], data.edge_index[1], nodes, count, *given)


def to_hetero_data(graphs: Hypergraph | Hypergraphs) -> Any:
    """Convert to a `HeteroData` of PyG, in which each task's hyperedges are one more node type.

    Args:
        graphs: one hypergraph, or several with names.

    Returns:
        The data. The task `item.genre` becomes the type `item_genre`, with the relations
        `to_item_genre` from the nodes that send and `from_item_genre` to those that receive. Each
        type has its names as `id`, and each relation an `edge_weight`, [edges].
    """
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
    """Convert from a `HeteroData` of PyG.

    Args:
        data: the graph. A type's `id` and a relation's `edge_weight` are read where they exist.

    Returns:
        A task for each pair of relations that `to_hetero_data` made. Any other relation is the task
        `source.relation.target`, over its source type, with a hyperedge for each target node.
    """
    stores = dict(data.node_items())
    ids = {kind: its.get("id", range(its.num_nodes)) for kind, its in stores.items()}
    edges = {
        key: Edges(its.edge_index[0], its.edge_index[1], its.get("edge_weight"))
        for key, its in data.edge_items()
    }
    tasks = {kind: its.task for kind, its in stores.items() if "task" in its}
    return from_relations(Relations(ids, edges, tasks))
