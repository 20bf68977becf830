"""Hypergraphs as plain records, for the formats that name each node and hyperedge."""

from collections.abc import Hashable, Iterable, Iterator, Mapping
from typing import NamedTuple

import numpy as np

from hyperrec.errors import HyperrecError
from hyperrec.hypergraph import Hypergraphs
from hyperrec.hypergraph.named import Named
from hyperrec.interop.relations import join_directions
from hyperrec.tasks.memberships import SOURCE, TARGET

Key = tuple[str, Hashable]
"""A node's type and ID, or a hyperedge's task and name."""
PLAIN_TYPES = {"hyperedge": "node"}
"""The one task, and its node type, of a hypergraph that was made elsewhere."""


class Membership(NamedTuple):
    """One node in one hyperedge, both by name. `role` is a place in `ROLES`."""

    node: Key
    hyperedge: Key
    weight: float
    role: int


def node_keys(graphs: Hypergraphs) -> list[Key]:
    """The type and the ID of every node, in the order of their numbers within each type."""
    return [(kind, name) for kind, names in graphs.ids.items() for name in names]


def hyperedge_keys(graphs: Hypergraphs) -> list[Key]:
    """The task and the name of every hyperedge, in the order of their numbers within each task."""
    return [(task, name) for task, its in graphs.tasks.items() for name in its.hyperedges]


def node_types(graphs: Hypergraphs) -> dict[str, str]:
    """From each task's name to the node type that its hypergraph is over."""
    return {name: task.node for name, task in graphs.tasks.items()}


def memberships(graphs: Hypergraphs) -> Iterator[Membership]:
    """The memberships of one task after another, with names in place of numbers."""
    for task, (kind, names, members) in graphs.tasks.items():
        ids = graphs.ids[kind]
        columns = (
            x.tolist() for x in (members.node, members.hyperedge, members.weights, members.roles)
        )
        for node, edge, weight, role in zip(*columns, strict=True):
            yield Membership((kind, ids[node]), (task, names[edge]), weight, role)


def from_records(
    types: Mapping[str, str], nodes: Iterable[Key], edges: Iterable[Key], members: list[Membership]
) -> Hypergraphs:
    """`types` has each task's node type. Things are numbered as they first occur."""
    ids = _numbered([*nodes, *(m.node for m in members)], types.values())
    names = _numbered([*edges, *(m.hyperedge for m in members)], types)
    rows: dict[str, list[tuple[float, ...]]] = {task: [] for task in types}
    for (kind, node), (task, edge), weight, role in members:
        if types.get(task) != kind:
            raise HyperrecError(f"the {kind} {node!r} is in {edge!r}, a hyperedge of another type")
        rows[task].append((ids[kind][node], names[task][edge], weight, role))
    tasks = {}
    for task, its in rows.items():
        table = np.array(its).reshape(-1, 4)
        sides = (table[table[:, 3] != role, :3] for role in (TARGET, SOURCE))
        tasks[task] = Named(types[task], list(names[task]), join_directions(*sides))
    return Hypergraphs({kind: list(its) for kind, its in ids.items()}, tasks)


def _numbered(keys: list[Key], groups: Iterable[str]) -> dict[str, dict[Hashable, int]]:
    numbers: dict[str, dict[Hashable, int]] = {group: {} for group in groups}
    for group, name in keys:
        known = numbers.setdefault(group, {})
        known.setdefault(name, len(known))
    return numbers
