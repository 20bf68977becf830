"""Incidence matrices, with a row for each node and a column for each hyperedge."""

from typing import Any, Literal

import numpy as np
from scipy import sparse

from hyperrec.errors import HyperrecError
from hyperrec.hypergraph import Hypergraph
from hyperrec.interop.relations import join_directions
from hyperrec.tasks.memberships import MEMBER, SOURCE, TARGET


def to_scipy(graph: Hypergraph, side: Literal["senders", "receivers"] | None = None) -> Any:
    """The weights as a CSR array. A directed hypergraph has one for each `side`."""
    if side not in ("senders", "receivers") and (side or (graph.role != MEMBER).any()):
        raise HyperrecError('a directed hypergraph has two matrices: side="senders" or "receivers"')
    kept = graph.role != (TARGET if side == "senders" else SOURCE)
    weight, *cells = (x[kept].cpu().numpy() for x in (graph.weight, graph.node, graph.hyperedge))
    return sparse.csr_array((weight, cells), (graph.num_nodes, graph.num_hyperedges))


def from_scipy(matrix: Any, receivers: Any = None) -> Hypergraph:
    """From a sparse or a dense matrix. With `receivers`, the first is that of the senders."""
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
