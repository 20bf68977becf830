"""The Hypergraph Interchange Format: JSON that XGI, HyperNetX and others read."""

import json
from collections.abc import Hashable
from os import PathLike
from pathlib import Path
from typing import Any, Literal
from urllib.parse import quote

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from hyperrec.data.readers.text import read_text
from hyperrec.errors import HyperrecError
from hyperrec.files import atomic
from hyperrec.hypergraph import Hypergraph, Hypergraphs
from hyperrec.interop import records
from hyperrec.interop.records import Key, Membership
from hyperrec.tasks.memberships import MEMBER, SOURCE, TARGET

_ROLES = {"tail": SOURCE, "head": TARGET, None: MEMBER}
_SIDES: dict[int, list[str | None]] = {SOURCE: ["tail"], TARGET: ["head"], MEMBER: ["tail", "head"]}


class _Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)


class _Entry(_Strict):
    weight: float = 1
    attrs: dict[str, Any] = Field(default_factory=dict)


class _Node(_Entry):
    node: str | int


class _Edge(_Entry):
    edge: str | int


class _Incidence(_Node, _Edge):
    direction: Literal["head", "tail"] | None = None


class _File(_Strict):
    network_type: Literal["undirected", "directed", "asc"] = Field(
        "undirected", alias="network-type"
    )
    metadata: dict[str, Any] = Field(default_factory=dict)
    nodes: list[_Node] = Field(default_factory=list)
    edges: list[_Edge] = Field(default_factory=list)
    incidences: list[_Incidence]


def write_hif(graphs: Hypergraph | Hypergraphs, path: str | PathLike[str]) -> None:
    """Write a file in the Hypergraph Interchange Format.

    Each node and hyperedge has its type or task, and its own name, among its `attrs`. If any
    membership has a role, the file is `directed`: a source is a tail, a target is a head, and a
    plain member is both.

    Args:
        graphs: one hypergraph, or several with names.
        path: the JSON file to write. One that exists is replaced.
    """
    graphs = Hypergraphs.of(graphs)
    nodes = _labels(records.node_keys(graphs))
    edges = _labels(records.hyperedge_keys(graphs))
    members = list(records.memberships(graphs))
    directed = any(member.role != MEMBER for member in members)
    incidences = [
        {"edge": edges[edge], "node": nodes[node], "weight": weight}
        | ({"direction": side} if side else {})
        for node, edge, weight, role in members
        for side in (_SIDES[role] if directed else [None])
    ]
    document = {
        "network-type": "directed" if directed else "undirected",
        "metadata": {"hyperrec": records.node_types(graphs)},
        "nodes": [{"node": label, "attrs": _attrs(key)} for key, label in nodes.items()],
        "edges": [{"edge": label, "attrs": _attrs(key)} for key, label in edges.items()],
        "incidences": incidences,
    }
    with atomic(Path(path)) as partial:
        partial.write_text(json.dumps(document))


def read_hif(path: str | PathLike[str]) -> Hypergraphs:
    """Read a file in the Hypergraph Interchange Format.

    A hyperedge's weight multiplies those of its memberships. Other attributes are not kept.

    Args:
        path: the JSON file.

    Returns:
        The tasks that `write_hif` wrote. A file from elsewhere gives the one task `hyperedge`, over
        the type `node`.
    """
    try:
        file = _File.model_validate_json(read_text(Path(path))[0])
    except ValidationError as error:
        fault = error.errors()[0]
        place = ".".join(map(str, fault["loc"][:3]))
        raise HyperrecError(f"{path} is not valid HIF: {place} {fault['msg'].lower()}") from None
    types = file.metadata.get("hyperrec")

    def key(entry: _Entry, plain: Key) -> Key:
        ours = types and {"type", "id"} <= entry.attrs.keys()
        return (entry.attrs["type"], entry.attrs["id"]) if ours else plain

    nodes = {entry.node: key(entry, ("node", entry.node)) for entry in file.nodes}
    edges = {entry.edge: key(entry, ("hyperedge", entry.edge)) for entry in file.edges}
    weights = {entry.edge: entry.weight for entry in file.edges}
    members = [
        Membership(
            nodes.get(entry.node, ("node", entry.node)),
            edges.get(entry.edge, ("hyperedge", entry.edge)),
            entry.weight * weights.get(entry.edge, 1),
            _ROLES[entry.direction],
        )
        for entry in file.incidences
    ]
    return records.from_records(
        types or records.PLAIN_TYPES, nodes.values(), edges.values(), members
    )


def _labels(keys: list[Key]) -> dict[Key, str | int]:
    """Bare names where there is one type. Else its name goes first, with any colon escaped."""
    if len({group for group, _ in keys}) < 2:
        return {key: _plain(key[1]) for key in keys}
    return {key: f"{quote(key[0], safe='')}:{key[1]}" for key in keys}


def _attrs(key: Key) -> dict[str, str | int]:
    return {"type": key[0], "id": _plain(key[1])}


def _plain(name: Hashable) -> str | int:
    return name if isinstance(name, str | int) else str(name)
