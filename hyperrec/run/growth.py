"""A run's hypergraphs with the nodes that have come since. The old memberships stay as they are."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from hyperrec.data import Train, Vocabulary
from hyperrec.data.categories import as_saved
from hyperrec.data.vocabulary import as_text
from hyperrec.errors import HyperrecError, listing
from hyperrec.run.recompiled import rebuilt, saved_tasks
from hyperrec.run.run import Run
from hyperrec.tasks import CompiledTask, Memberships, MembershipTable, Relation, Task
from hyperrec.tasks.attributes import ColumnTask
from hyperrec.tasks.compile import run_task
from hyperrec.tasks.memberships import number_memberships


def grown_tasks(
    run: Run, nodes: Mapping[str, Vocabulary], train: Train, given: Sequence[Task]
) -> tuple[list[CompiledTask], dict[str, list[str]]]:
    """The tasks, and for each the hyperedges that were left out because no old node is in them.

    Tasks built from events stay as they were: until it is trained again, a run takes a new node
    for a cold one.
    """
    records, counts = run.manifest.tasks, run.manifest.nodes
    growing = [
        r for r in records if not r.reads_interactions and len(nodes[r.node]) > counts[r.node]
    ]
    tasks = {r.name: rebuilt(r) for r in growing if r.settings} | {t.name: t for t in given}
    if missing := [r.name for r in growing if r.name not in tasks]:
        raise HyperrecError(
            f"new nodes need the custom task {listing(missing)}; pass its file with --task"
        )
    compiled, unknown = [], {}
    for record, saved in zip(records, saved_tasks(run.contents), strict=True):
        name, node, members, names = record.name, record.node, saved.whole, saved.hyperedges
        if record.kind == "Interactions":
            names = nodes["item" if node == "user" else "user"]
        elif record in growing:
            _require_column(tasks[name], train)
            frame = run_task(tasks[name], train, [record.fitted])[1]
            if not isinstance(tasks[name], Relation | MembershipTable):  # theirs are IDs
                frame = frame.assign(hyperedge=as_saved(as_text(frame["hyperedge"]), names.ids))
            members, names, unknown[name] = _with_new(
                name, members, names, frame[node], frame, nodes[node], counts[node]
            )
        compiled.append(replace(saved, hyperedges=names, num_nodes=len(nodes[node]), whole=members))
    return compiled, {task: names for task, names in unknown.items() if names}


def _require_column(task: Task, train: Train) -> None:
    if not isinstance(task, ColumnTask):
        return
    table, where = train.nodes(task.node), f"the {task.node}s' column {task.column!r}"
    if task.column not in table:
        raise HyperrecError(f"new {task.node}s need {where}; name its file with --{task.node}s")


def _with_new(
    task: str,
    old: Memberships,
    names: Vocabulary,
    ids: pd.Series,
    frame: pd.DataFrame,
    nodes: Vocabulary,
    count: int,
) -> tuple[Memberships, Vocabulary, list[str]]:
    node, edge = nodes.nums(as_text(ids)), as_text(frame["hyperedge"])
    is_new, known = node >= count, np.isin(names.nums(edge), old.hyperedge)
    # A new hyperedge can still place a new node, if old ones are in it, as in a relation.
    code = pd.factorize(edge)[0]
    joins = np.isin(code, code[is_new]) & np.isin(code, code[(node >= 0) & ~is_new])
    kept = np.where(known, is_new, joins)
    names = names.extended(pd.Index(edge[kept].unique(), dtype="str"))
    new = number_memberships(task, node[kept], names.nums(edge[kept]), frame[kept])
    columns = [
        np.concatenate([getattr(m, name) for m in (old, new)])
        for name in ("node", "hyperedge", "weights", "roles")
    ]
    order = np.lexsort([columns[3], columns[0], columns[1]])
    return (
        Memberships(*(column[order] for column in columns)),
        names,
        sorted(edge[is_new & ~kept].unique()),
    )
