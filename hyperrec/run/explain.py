"""The hyperedges between an item and a user's history."""

import numpy as np
import pandas as pd

from hyperrec.run.contents import Contents
from hyperrec.tasks.memberships import SOURCE, TARGET

_COLUMNS = ["task", "hyperedge", "members", "through", "share"]


def explain(
    contents: Contents, ids: pd.Index, user: int, history: np.ndarray, item: int
) -> pd.DataFrame:
    links = []
    for task in (task["name"] for task in contents.manifest["tasks"] if task["node"] == "item"):
        members, names = contents.memberships(task), contents.hyperedges(task)
        edges = members.hyperedge[(members.node == item) & (members.roles != SOURCE)]
        if task == "item.interactions":  # the user's own would link all that the user has
            edges = edges[edges != user]
        sends = (
            np.isin(members.hyperedge, edges) & (members.roles != TARGET) & (members.node != item)
        )
        edge, node, weight = (x[sends] for x in (members.hyperedge, members.node, members.weights))
        known = np.isin(node, history)
        for number in np.unique(edge[known]):
            rows = slice(*np.searchsorted(edge, [number, number + 1]))
            through = list(ids.take(node[rows][known[rows]]))
            share = weight[rows][known[rows]].sum() / weight[rows].sum()
            links.append((task, names[number], rows.stop - rows.start, through, float(share)))
    links.sort(key=lambda link: (-link[-1], -link[2]))
    return pd.DataFrame(links, columns=_COLUMNS)
