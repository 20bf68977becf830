"""Incidence matrices, with a row for each node and a column for each hyperedge."""

from typing import Any, Literal

import numpy as np
from scipy import sparse

from hyperrec.errors import HyperrecError
from hyperrec.hypergraph import Hypergraph
from hyperrec.interop.relations import join_directions
from hyperrec.tasks.memberships import MEMBER, SOURCE, TARGET


def to_scipy(graph: Hypergraph, side: Literal["senders", "receivers"] | None = None) -> Any:
    """Convert to an incidence matrix.

    Args:
        graph: one hypergraph.
        side: which of a directed hypergraph's two matrices to give. Plain members are in both.

    Returns:
        The memberships' weights as a CSR array, [nodes, hyperedges].
    """
    if side not in ("senders", "receivers") and (side or (graph.role != MEMBER).any()):
        raise HyperrecError('a directed hypergraph has two matrices: side="senders" or "receivers"')
    kept = graph.role != (TARGET if side == "senders" else SOURCE)
    weight, *cells = (x[kept].cpu().numpy() for x in (graph.weight, graph.node, graph.hyperedge))
    return sparse.csr_array((weight, cells), (graph.num_nodes, graph.num_hyperedges))


def from_scipy(matrix: Any, receivers: Any = None) -> Hypergraph:
    """Convert from an incidence matrix.

    Args:
        matrix: the memberships' weights, [nodes, hyperedges], sparse or dense. A 0 is no
            membership.
        receivers: for a directed hypergraph, the matrix of the nodes that receive. `matrix` is then
            that of the nodes that send.

    Returns:
        The hypergraph. A node with the same weight in both matrices is a plain member.
    """
    sides = [
        sparse.csr_array(m).tocoo() for m in (matrix, matrix if receivers is None else receivers)
    ]
    if sides[0].shape != sides[1].shape:
        raise HyperrecError("the senders' and the receivers' matrices differ in shape")
    members = join_directions(*(np.column_stack([*m.coords, m.data])[m.data != 0] for m in sides))
    nodes, hyperedges = sides[0].shape
    return Hypergraph(
        members.node, members.hyperedge, nodes, hyperedges, members.weight, members.role
    )
