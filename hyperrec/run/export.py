"""What an export holds: the nodes' vectors, any tasks', the seen pairs, and facts of the run."""

import hashlib
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from hyperrec.errors import HyperrecError, listing
from hyperrec.ranking.outputs import EVERYWHERE
from hyperrec.run.contents import Contents
from hyperrec.run.export_folder import Embeddings, rotation, write_export


def export_run(
    contents: Contents,
    folder: Path,
    format: str,
    scenario: str | None,
    nodes: dict[str, Embeddings],
    tasks: Mapping[str, str | Iterable[str]],
    old: tuple[Embeddings, np.ndarray | None] | None,
) -> list[Path]:
    """`tasks` names those whose `hyperedges`, and those whose `view`, are wanted.

    `old` is the items to align to, with the rotation that they had.
    """
    manifest, turn, alignment = contents.manifest, None, None
    if old is not None:
        turn, alignment = rotation(nodes["item"], *old)
        nodes = {
            node: its._replace(vectors=_turned(its.vectors, turn)) for node, its in nodes.items()
        }
    sets = dict(nodes)
    for kind, names in tasks.items():
        for task in [names] if isinstance(names, str) else dict.fromkeys(names):
            name = f"{kind}." + re.sub(r"[^\w.-]", "_", task)
            if name in sets:
                raise HyperrecError(f"two tasks would be written as {name}; export them apart")
            sets[name] = _of_task(contents, nodes, kind, task)

    seen = contents.histories("known").seen.tocoo()
    pairs = pd.DataFrame(
        {"user": nodes["user"].ids.take(seen.row), "item": nodes["item"].ids.take(seen.col)}
    )
    identity = repr(
        [manifest.identity, [its.model_dump() for its in manifest.updates] or None]
    ).encode()
    run: dict[str, Any] = {"id": hashlib.sha256(identity).hexdigest()[:16]}
    run |= manifest.model_dump(include={"recipe", "seed", "format"})
    run["updates"] = len(manifest.updates)
    facts = {
        "run": run,
        "scenario": scenario,
        "mask_seen": manifest.mask_seen,
        "aligned": alignment,
        "retired": list(nodes["item"].ids[contents.standing["retired"]]),
    }
    return write_export(folder, format, sets, pairs, facts, turn)


def narrowed(
    contents: Contents, nodes: dict[str, Embeddings], dim: object
) -> dict[str, Embeddings]:
    """With only the first `dim` columns, or with all if that is `None`."""
    if dim is None:
        return nodes
    width = nodes["item"].vectors.shape[1]
    if not isinstance(dim, int | np.integer) or not 1 <= dim <= width:
        raise HyperrecError(f"dim is a whole number from 1 to the run's {width}, not {dim!r}")
    if f"states/{EVERYWHERE}/basis" not in contents.arrays["outputs"]:
        raise HyperrecError(
            "this run's columns are in no order, so none can be left out; train it again"
        )
    return {n: its._replace(vectors=its.vectors[:, :dim].copy()) for n, its in nodes.items()}


def _turned(vectors: np.ndarray, turn: np.ndarray) -> np.ndarray:
    return (vectors.astype(float) @ turn).astype(np.float32)


def _of_task(contents: Contents, nodes: dict[str, Embeddings], kind: str, task: str) -> Embeddings:
    from hyperrec.hypergraph.named import Hypergraphs, Named
    from hyperrec.run.task_vectors import as_seen_by, of_hyperedges

    known = {its.name: its.node for its in contents.manifest.tasks if its.node in nodes}
    if task not in known:
        raise HyperrecError(f"the run has no task {task!r}, only {listing(known, 30)}")
    members, names = nodes[known[task]], contents.hyperedges(task)
    graph = Hypergraphs({"": members.ids}, {"": Named("", names, contents.memberships(task))})[""]
    return as_seen_by(graph, members) if kind == "view" else of_hyperedges(graph, names, members)
