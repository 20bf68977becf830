"""The hyperedges between an item and a user."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from hyperrec.data import Histories, Vocabulary
from hyperrec.run.contents import Contents
from hyperrec.run.recompiled import current_hypergraphs
from hyperrec.tasks import Memberships
from hyperrec.tasks.memberships import SOURCE, TARGET

_COLUMNS = ["task", "hyperedge", "members", "through", "share"]


def explain(
    contents: Contents, nodes: Mapping[str, Vocabulary], known: Histories, user: int, item: int
) -> pd.DataFrame:
    """The rows of `Run.explain`, without the parts. `nodes` has the users and the items."""
    # Each task has a node that listens, and nodes that it should hear from.
    listener = {"item": item, "user": user}
    speakers = {"item": known.liked[[user]].indices, "user": known.liked[:, [item]].tocoo().row}
    graphs, links = current_hypergraphs(contents, nodes), []
    for name, node in ((task.name, task.node) for task in contents.manifest.tasks):
        if node in listener and name != "user.interactions":
            members, names = graphs[name]
            # The user's own hyperedge would link all that the user has.
            own = (
                names.get_indexer([nodes["user"].ids[user]])[0]
                if name == "item.interactions"
                else -1
            )
            for edge, size, through, share in _heard(members, listener[node], speakers[node], own):
                links.append((name, names[edge], size, list(nodes[node].ids.take(through)), share))
    links.sort(key=lambda link: (-link[-1], -link[2]))
    return pd.DataFrame(links, columns=_COLUMNS)


def with_parts(links: pd.DataFrame, parts: Mapping[str, float]) -> pd.DataFrame:
    """The links with their tasks' `parts` of the score, the largest first."""
    links = links.assign(part=np.array([parts.get(task, 0) for task in links["task"]], float))
    links = links.sort_values("part", ascending=False, kind="stable", ignore_index=True)
    links.attrs = {"parts": dict(parts), "score": sum(parts.values())}
    return links


def _heard(
    members: Memberships, listener: int, speakers: np.ndarray, skipped: int
) -> Iterator[tuple[Any, ...]]:
    """Each hyperedge with a speaker: its number, its senders' count, the speakers, their share."""
    edges = members.hyperedge[(members.node == listener) & (members.roles != SOURCE)]
    sends = np.isin(members.hyperedge, edges[edges != skipped])
    sends &= (members.roles != TARGET) & (members.node != listener)
    edge, node, weight = (x[sends] for x in (members.hyperedge, members.node, members.weights))
    speaks = np.isin(node, speakers)
    for number in np.unique(edge[speaks]):
        rows = slice(*np.searchsorted(edge, [number, number + 1]))
        share = weight[rows][speaks[rows]].sum() / weight[rows].sum()
        yield number, rows.stop - rows.start, node[rows][speaks[rows]], float(share)
