"""DGL's heterographs. They hold numbers only, so names do not come back."""

import os
from typing import Any

from hyperrec.errors import HyperrecError
from hyperrec.hypergraph import Hypergraph, Hypergraphs
from hyperrec.interop.relations import Edges, Relations, from_relations, to_relations


def to_dgl(graphs: Hypergraph | Hypergraphs) -> Any:
    """Convert to a heterograph of DGL, in which each task's hyperedges are one more node type.

    Args:
        graphs: one hypergraph, or several with names.

    Returns:
        A `DGLGraph` with the types and relations of `to_hetero_data`. Each relation has the edge
        feature `weight`, [edges].
    """
    os.environ.setdefault("DGLBACKEND", "pytorch")  # or its first import prints, and writes a file
    try:
        import dgl
    except ImportError as error:
        raise HyperrecError(f"{error}; DGL must be built from source for this Python") from None
    ids, edges, _ = to_relations(graphs)
    sizes = {kind: len(names) for kind, names in ids.items()}
    graph = dgl.heterograph({key: its[:2] for key, its in edges.items()}, sizes)
    for key, its in edges.items():
        graph.edges[key].data["weight"] = its.weight
    return graph


def from_dgl(graph: Any) -> Hypergraphs:
    """Convert from a heterograph of DGL.

    Args:
        graph: a `DGLGraph`. The edge feature `weight` is read where a relation has it.

    Returns:
        The tasks that `from_hetero_data` would find. Nodes and hyperedges are named by their
        numbers, since DGL keeps no names.
    """
    ids = {kind: range(graph.num_nodes(kind)) for kind in graph.ntypes}
    edges = {
        key: Edges._make([*graph.edges(etype=key), graph.edges[key].data.get("weight")])
        for key in graph.canonical_etypes
    }
    return from_relations(Relations(ids, edges, {}))
