"""What a data set holds and what would be made of it: the facts behind `hyperrec inspect`."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from hyperrec.data import Split, Train
from hyperrec.data.train import tables_not_split
from hyperrec.tasks import Task, compile_tasks, unused_tables


def reading_notes(split: Split) -> list[str]:
    """What a user should know of how the files were read and split, a line for each."""
    data = split.data
    columns = [
        f"{'left out the column ' if c.kind == 'ignore' else ''}{c.node}.{c.name}: {c.remark}"
        for c in data.columns
        if c.remark
    ]
    unused = [
        f"no task reads the table {name}: attributes belong in items.* or users.*, and any other "
        "table needs a node column with `related` or `hyperedge`"
        for name in unused_tables(data)
    ]
    cut = [
        f"the split keeps {kept:,} of the {len(table):,} dated rows of {name} for training"
        for name, table in data.tables.items()
        if (kept := len(Train(split).table(name))) < len(table)
    ]
    return [*data.notes, *data.rule.describe(data.interactions), *columns, *unused, *cut]


def inspect(split: Split, tasks: Sequence[Task]) -> dict[str, Any]:
    """The sizes, the columns, the split and the compiled tasks, as plain data."""
    data = split.data
    compiled, notes = compile_tasks(tasks, split)
    return {
        "users": len(data.users),
        "items": len(data.items),
        "interactions": len(data.interactions),
        "tasks": [task.summary() for task in compiled],
        "nodes": {node: len(table) for node, table in data.nodes.items()},
        "interaction_columns": list(data.interactions.columns),
        "scenarios": data.scenarios,
        **split.record(),
        "not_split": tables_not_split(split),
        "columns": [asdict(column) for column in data.columns],
        "encodings": data.encodings,
        "notes": [*reading_notes(split), *notes],
    }
