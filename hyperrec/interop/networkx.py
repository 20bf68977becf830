"""NetworkX: a bipartite graph, whose `bipartite` attribute is 0 for nodes and 1 for hyperedges."""

from typing import Any

from hyperrec.errors import HyperrecError
from hyperrec.hypergraph import Hypergraph, Hypergraphs
from hyperrec.interop import records
from hyperrec.interop.records import Key, Membership
from hyperrec.tasks.memberships import MEMBER, SOURCE, TARGET


def to_networkx(graphs: Hypergraph | Hypergraphs) -> Any:
    """Convert to a bipartite graph of NetworkX, with an edge for each membership.

    Args:
        graphs: one hypergraph, or several with names.

    Returns:
        A `Graph` whose edges have a `weight`. Nodes are `(type, id)` with `bipartite=0`, and
        hyperedges `("hyperedge", task, name)` with `bipartite=1`. With roles it is a `DiGraph`, in
        which a plain member has an arc each way.
    """
    import networkx

    graphs = Hypergraphs.of(graphs)
    members = list(records.memberships(graphs))
    directed = any(member.role != MEMBER for member in members)
    graph = (networkx.DiGraph if directed else networkx.Graph)(hyperrec=records.node_types(graphs))
    graph.add_nodes_from(records.node_keys(graphs), bipartite=0)
    graph.add_nodes_from(
        (("hyperedge", *key) for key in records.hyperedge_keys(graphs)), bipartite=1
    )
    for node, edge, weight, role in members:
        if role != TARGET:
            graph.add_edge(node, ("hyperedge", *edge), weight=weight)
        if role != SOURCE and directed:
            graph.add_edge(("hyperedge", *edge), node, weight=weight)
    return graph


def from_networkx(graph: Any) -> Hypergraphs:
    """Convert from a bipartite graph of NetworkX.

    Args:
        graph: its vertices have `bipartite`: 0 for a node and 1 for a hyperedge. Its edges may have
            a `weight`. In a `DiGraph`, a source points to its hyperedge, which points to its
            targets.

    Returns:
        The tasks that `to_networkx` was given. Any other graph gives the one task `hyperedge`, over
        the type `node`.
    """
    types, side = graph.graph.get("hyperrec"), dict(graph.nodes(data="bipartite"))
    if not all(isinstance(vertex, tuple) for vertex in side):  # it has been relabelled
        types = None
    for vertex in (vertex for vertex, its in side.items() if its not in (0, 1)):
        raise HyperrecError(f"{vertex!r} needs `bipartite`: 0 for a node, or 1 for a hyperedge")

    def key(vertex: Any) -> Key:
        return vertex[-2:] if types else ("hyperedge" if side[vertex] else "node", vertex)

    members = []
    for a, b, weight in graph.edges(data="weight", default=1):
        if side[a] == side[b]:
            raise HyperrecError(f"the edge from {a!r} to {b!r} joins two of one side")
        node, edge, role = (b, a, TARGET) if side[a] else (a, b, SOURCE)
        members.append(
            Membership(key(node), key(edge), weight, role if graph.is_directed() else MEMBER)
        )
    nodes, edges = ([key(v) for v, its in side.items() if its == n] for n in (0, 1))
    return records.from_records(types or records.PLAIN_TYPES, nodes, edges, members)
