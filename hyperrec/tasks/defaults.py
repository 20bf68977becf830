"""A task for every signal that a data set holds."""

from collections.abc import Iterator
from dataclasses import replace

from hyperrec.data import Dataset
from hyperrec.tasks.attributes import Bins, Category, ColumnTask, Tags
from hyperrec.tasks.base import Task
from hyperrec.tasks.interactions import Interactions
from hyperrec.tasks.sequences import Neighbours, Sessions, Windows
from hyperrec.tasks.tables import MembershipTable, Relation
from hyperrec.tasks.words import ReviewWords, Words

MAX_SCENARIOS = 8
"""Only this many of the commonest scenarios get sequence tasks of their own."""
_BY_KIND: dict[str, type[ColumnTask]] = {
    "category": Category,
    "list": Tags,
    "ids": Tags,
    "number": Bins,
    "text": Words,
}


def default_tasks(data: Dataset) -> list[Task]:
    """The tasks that `hr.fit` uses unless it is given others.

    Args:
        data: the data set, whose columns and tables decide which tasks apply.

    Returns:
        The two interaction tasks, and a task for each usable side column and side table. Where the
        log has what they need, tasks for review words, baskets, sessions and sequences follow.

    Example:
        >>> [task.name for task in hr.default_tasks(data)]
        ['user.interactions', 'item.interactions', 'item.genre', 'item.title', 'item.windows',
         'item.follows', 'item.precedes']
    """
    tasks: dict[str, Task] = {}
    for found in (*Interactions.both(), *_side_tasks(data), *_event_tasks(data)):
        name = found.name
        while name in tasks:  # a side column may be called "sessions"
            name += "_"
        tasks[name] = replace(found, name=name)
    return list(tasks.values())


def unused_tables(data: Dataset) -> list[str]:
    """Find the side tables that no default task reads. They still reach users' tasks.

    Args:
        data: the data set.

    Returns:
        The names of the tables that lack a node's column, or both `hyperedge` and `related`.
    """
    return [name for name in data.tables if _table_task(data, name) is None]


def _side_tasks(data: Dataset) -> Iterator[Task]:
    for column in data.columns:
        if column.kind in _BY_KIND:
            yield _BY_KIND[column.kind](f"{column.node}.{column.name}", column.node, column.name)
    yield from filter(None, (_table_task(data, name) for name in data.tables))


def _table_task(data: Dataset, name: str) -> Task | None:
    table = data.tables[name]
    node = next((node for node in data.nodes if node in table), None)
    if node and "hyperedge" in table:
        return MembershipTable(name, node, name)
    return Relation(name, node, name) if node and "related" in table else None


def _event_tasks(data: Dataset) -> Iterator[Task]:
    events = data.interactions
    if "review" in events:
        for node in ("user", "item"):
            yield ReviewWords(f"{node}.review", node, "review")
    if "basket" in events:
        yield Sessions("item.basket", "item", column="basket")
    scenarios: list[str | None] = [None]
    if len(data.scenarios) > 1:
        sizes = events["scenario"].value_counts()
        scenarios += sorted(sorted(data.scenarios, key=lambda s: -sizes[s])[:MAX_SCENARIOS])
    for scenario in scenarios:
        suffix = "" if scenario is None else f".{scenario}"
        if "session" in events or data.dated:
            column = "session" if "session" in events else None
            yield Sessions(f"item.sessions{suffix}", "item", scenario, column)
        if data.ordered:
            yield Windows(f"item.windows{suffix}", "item", scenario)
            yield Neighbours(f"item.follows{suffix}", "item", scenario, "after")
            yield Neighbours(f"item.precedes{suffix}", "item", scenario, "before")
