"""A reranker and its graph as a run keeps them: flat arrays, and a record for the manifest."""

from collections.abc import Mapping
from dataclasses import fields
from typing import Any, get_args

import numpy as np
import torch
from pydantic import BaseModel

from hyperrec.mappings import within
from hyperrec.rerank.graph import LiveGraph
from hyperrec.rerank.layout import Layout
from hyperrec.rerank.links import Link, Table
from hyperrec.rerank.matrices import Csr
from hyperrec.rerank.model import PairScorer
from hyperrec.rerank.signals import Signals
from hyperrec.tasks.records import TaskRecord

_PARTS = ("data", "indices", "indptr")


class Record(BaseModel, frozen=True):
    """What the manifest says of a reranker."""

    signals: Signals
    layout: Layout
    dim: int
    candidates: int
    tasks: list[TaskRecord]
    """Those that it was trained to read."""
    links: dict[str, list[str]]
    groups: list[str]
    """The names in its graph, in the order of the arrays."""
    log: list[dict[str, Any]]


def graph_arrays(graph: LiveGraph) -> dict[str, np.ndarray]:
    """The graph as flat arrays by name. A `Record` keeps the names of its tasks and links."""
    matrices = {"events": graph.events, "votes": graph.votes}
    matrices |= {f"top_members/{n}": m for n, m in enumerate(graph.top_members)}
    for n, link in enumerate(link for its in graph.links.values() for link in its.values()):
        matrices |= within(f"links/{n}", vars(link))
    for n, (members, table) in enumerate(graph.groups.values()):
        matrices |= within(f"groups/{n}", {"members": members, "items": table.links})
    arrays = {"now": np.array([graph.now]), "facts": graph.facts}
    for name, m in matrices.items():
        arrays |= within(name, {part: getattr(m, part) for part in _PARTS})
        arrays[f"{name}/shape"] = np.array(m.shape)
    return arrays


def graph_of(arrays: Mapping[str, np.ndarray], record: Record) -> LiveGraph:
    """The graph that `graph_arrays` was given, from its arrays and its record."""

    def matrix(name: str) -> Csr:
        parts = tuple(arrays[f"{name}/{part}"] for part in _PARTS)
        return Csr(parts, tuple(arrays[f"{name}/shape"]))

    def link(n: int) -> Link:
        kinds = get_args(Link)
        kind = next(k for k in kinds if f"links/{n}/{fields(k)[0].name}/shape" in arrays)
        return kind(*(matrix(f"links/{n}/{its.name}") for its in fields(kind)))

    links = map(link, range(sum(map(len, record.links.values()))))
    return LiveGraph(
        float(arrays["now"][0]),
        arrays["facts"],
        matrix("events"),
        {task: {name: next(links) for name in names} for task, names in record.links.items()},
        {
            task: (matrix(f"groups/{n}/members"), Table(matrix(f"groups/{n}/items")))
            for n, task in enumerate(record.groups)
        },
        matrix("votes"),
        (matrix("top_members/0"), matrix("top_members/1")),
    )


def scorer_of(weights: Mapping[str, np.ndarray], record: Record) -> PairScorer:
    """A scorer in evaluation mode, from its saved weights and its record."""
    with torch.random.fork_rng([]):  # the caller's random numbers stay as they are
        scorer = PairScorer(record.layout, record.dim)
    scorer.load_state_dict({name: torch.from_numpy(x) for name, x in weights.items()})
    return scorer.eval()
