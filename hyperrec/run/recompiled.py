"""A run's tasks, made again from what its manifest says of them."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from hyperrec import tasks as built_in
from hyperrec.data import Dataset, Feedback, Split, Train, Vocabulary
from hyperrec.errors import HyperrecError
from hyperrec.run.contents import Contents
from hyperrec.tasks import CompiledTask, Memberships, Task, compile_tasks
from hyperrec.tasks.records import TaskRecord


@dataclass(frozen=True)
class _Named(Task):
    """Stands for a task that need not be run."""

    def apply(self, train: Train, fitted: Any) -> pd.DataFrame:
        raise NotImplementedError


def rebuilt(record: TaskRecord) -> Task:
    """A built-in task from its record."""
    kind = getattr(built_in, record.kind, None)
    if not (isinstance(kind, type) and issubclass(kind, Task)):
        raise HyperrecError(f"the run has a task of the unknown kind {record.kind!r}")
    return kind(**record.settings or {})


def saved_tasks(contents: Contents) -> list[CompiledTask]:
    """The run's tasks with their saved memberships. They cannot be run again."""
    return [
        CompiledTask(
            _Named(task.name, task.node, pretrain=task.pretrain),
            task.fitted,
            Vocabulary(contents.hyperedges(task.name)),
            contents.manifest.nodes[task.node],
            contents.memberships(task.name),
            task.reads_interactions,
        )
        for task in contents.manifest.tasks
    ]


def current_hypergraphs(
    contents: Contents, nodes: Mapping[str, Vocabulary]
) -> dict[str, tuple[Memberships, pd.Index]]:
    """By task, its memberships and its hyperedges' names, with the events of any update."""
    records = contents.manifest.tasks
    found = {r.name: (contents.memberships(r.name), contents.hyperedges(r.name)) for r in records}
    if not contents.manifest.updates:
        return found
    events = contents.tables["events"]
    held_out = (events["part"] == "test") & (contents.manifest.split.method == "given")
    events = events[(events["feedback"] >= Feedback.INTEREST) & ~held_out]
    columns = ["user", "item", "timestamp", "position", "scenario", "basket", "session"]
    options = contents.options.model_dump(include={"real_ids", "missing_ids"})
    if "timestamp" in events and events["timestamp"].dtype.kind != "M":
        options["date_format"] = "counter"
    data = Dataset(events.filter(columns), **options)
    live = [rebuilt(record) for record in records if record.is_live]
    for c in compile_tasks(live, Split.whole(data))[0]:
        numbers = nodes[c.task.node].nums(data.vocabularies[c.task.node].ids)
        found[c.task.name] = replace(c.whole, node=numbers[c.whole.node]), c.hyperedges.ids
    return found
