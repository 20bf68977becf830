"""Running tasks, whole and for each fold, and checking what they return."""

import json
import sys
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import redirect_stdout
from dataclasses import dataclass, field
from types import MappingProxyType
from typing import Any

import numpy as np
import pandas as pd

from hyperrec.data import Folds, Split, Train, Vocabulary
from hyperrec.data.vocabulary import as_text, coded, holds_collections
from hyperrec.errors import HyperrecError, listing
from hyperrec.tasks.base import FunctionTask, Task
from hyperrec.tasks.fold_store import FoldStore
from hyperrec.tasks.memberships import Memberships, number_memberships
from hyperrec.tasks.shuffled import Shuffled
from hyperrec.tasks.tables import MembershipTable, Relation
from hyperrec.tasks.user_files import describe_failure


@dataclass(frozen=True)
class CompiledTask:
    """A task that has been run on the training rows, with its memberships as numbers.

    Args:
        task: the task itself.
        fitted: what its `fit` returned, as JSON gives it back.
        hyperedges: the hyperedges' names, in the order of their numbers.
        num_nodes: the number of nodes of its type, with those that are in no hyperedge.
        whole: the memberships from all training rows.
        reads_interactions: whether they depend on the events, and so could give a target away.
        folds: the memberships without each fold's rows, if the task reads interactions and folds
            were asked for. Unless the hyperedges stand for nodes, each fold numbers them in its own
            way.
    """

    task: Task
    fitted: Any
    hyperedges: Vocabulary
    num_nodes: int
    whole: Memberships
    reads_interactions: bool
    folds: FoldStore = field(default_factory=FoldStore)

    def summary(self) -> dict[str, Any]:
        """Its name, kind and sizes. Only hyperedges and nodes that have a membership count."""
        return {
            "name": self.task.name,
            "node": self.task.node,
            "kind": "custom" if isinstance(self.task, FunctionTask) else type(self.task).__name__,
            "hyperedges": int(np.count_nonzero(np.bincount(self.whole.hyperedge))),
            "memberships": len(self.whole),
            "nodes": int(np.count_nonzero(np.bincount(self.whole.node))),
            "reads_interactions": self.reads_interactions,
        }


def compile_tasks(
    tasks: Sequence[Task],
    split: Split,
    folds: Folds | None = None,
    fitted: Mapping[str, Any] = MappingProxyType({}),
) -> tuple[list[CompiledTask], list[str]]:
    """Run tasks on a split's training rows, check what they return, and number it.

    Args:
        tasks: each with a name of its own.
        split: the data, and which of its rows are for training.
        folds: if given, a task that reads interactions is also run without each fold's rows.
        fitted: by task, an earlier result of `fit`, to use for the whole hypergraph in place of
            fitting again.

    Returns:
        The tasks that have hyperedges, and notes on the tasks and memberships that were left out.
    """
    _check(tasks, split)
    notes: list[str] = []
    compiled = [
        _compile(task, split, folds, notes, [fitted[task.name]] if task.name in fitted else [])
        for task in tasks
    ]
    notes += [
        f"left out the task {c.task.name}: it has no hyperedges" for c in compiled if not c.whole
    ]
    return [c for c in compiled if c.whole], notes


def _check(tasks: Sequence[Task], split: Split) -> None:
    names = set()
    for task in tasks:
        if not isinstance(task, Task):
            raise HyperrecError(f'{task!r} is no task; put @hr.task(node="item") above a function')
        if task.node not in split.data.nodes:
            raise HyperrecError(
                f"task {task.name}: there is no node type {task.node!r}, "
                f"only {listing(split.data.nodes)}"
            )
        if task.name in names:
            raise HyperrecError(f"two tasks are named {task.name}")
        names.add(task.name)


def _compile(
    task: Task, split: Split, folds: Folds | None, notes: list[str], saved: list[Any]
) -> CompiledTask:
    train = Train(split)
    fitted, frame = run_task(task, train, saved)
    nodes = split.data.vocabularies[task.node]
    typed = None if task.hyperedge_type is None else split.data.vocabularies[task.hyperedge_type]
    if typed is None:
        hyperedges, (hyperedge,) = Vocabulary.numbering(frame["hyperedge"])
    else:
        hyperedges, hyperedge = typed, typed.nums_of_cells(frame["hyperedge"])
    node = nodes.nums_of_cells(frame[task.node])
    _note_unknown_nodes(task, frame[task.node], node < 0, notes)
    whole = number_memberships(task.name, node, hyperedge, frame)
    del frame, node, hyperedge

    def without(rows: np.ndarray) -> Memberships:
        # Fitting is repeated too: what a task learns from a target is as telling as the target.
        frame = run_task(task, Train(split, rows))[1]
        cells = frame["hyperedge"]
        hyperedge = _unnamed(cells) if typed is None else typed.nums_of_cells(cells)
        return number_memberships(
            task.name, nodes.nums_of_cells(frame[task.node]), hyperedge, frame
        )

    of_the_log = (task.node, getattr(task, "column", None)) in split.data.side_pairs.columns
    read, store = train.interactions_were_read or of_the_log, FoldStore()
    if folds is not None and read:
        masks = (folds.visible(fold, task.node) for fold in range(folds.count))
        # Each thread holds a fold's frame, so there are few. A user's code gets none.
        with ThreadPoolExecutor(2) as pool, redirect_stdout(sys.stderr):
            store = FoldStore((pool.map if is_built_in(task) else map)(without, masks))
    return CompiledTask(task, fitted, hyperedges, len(nodes), whole, read, store)


def is_built_in(task: Task) -> bool:
    """Whether it runs no code of a user's."""
    wraps = isinstance(task, FunctionTask | Shuffled)
    return type(task).__module__.startswith("hyperrec.") and not wraps


def _unnamed(hyperedges: pd.Series) -> np.ndarray:
    codes, names = coded(as_text(hyperedges) if hyperedges.dtype == object else hyperedges)
    blank = np.asarray(names == "")
    return np.where(blank[codes], -1, codes) if blank.any() else codes


def run_task(task: Task, train: Train, saved: Sequence[Any] = ()) -> tuple[Any, pd.DataFrame]:
    """What it fitted, and its memberships. `saved` holds the former, if it is not to be fitted."""
    try:
        with redirect_stdout(sys.stderr):  # a task's print() must not spoil `--json`
            fitted = saved[0] if saved else task.fit(train)
            frame = task.apply(train, fitted)
        fitted = json.loads(json.dumps(fitted, default=_as_json))
    except Exception as error:
        code = getattr(
            task.function if isinstance(task, FunctionTask) else task.apply, "__code__", None
        )
        cause = describe_failure(error, code and code.co_filename)
        raise HyperrecError(f"task {task.name} failed with {cause}") from error
    wanted = (
        f"task {task.name} must return a DataFrame with the columns {task.node!r} and 'hyperedge'"
    )
    if not isinstance(frame, pd.DataFrame):
        raise HyperrecError(f"{wanted}, not {type(frame).__name__}")
    if [list(frame.columns).count(name) for name in (task.node, "hyperedge")] != [1, 1]:
        raise HyperrecError(f"{wanted}; it returned {listing(frame.columns)}")
    if not is_built_in(task):
        _refuse_attributes_passed_on(task, frame, set(train.nodes(task.node)))
    for name, values in frame.filter([task.node, "hyperedge", "role"]).items():
        if holds_collections(values):
            raise HyperrecError(f"task {task.name}: {name!r} holds lists; use .explode({name!r})")
    return fitted, frame.dropna(subset=[task.node, "hyperedge"])


def _refuse_attributes_passed_on(task: Task, frame: pd.DataFrame, columns: set[str]) -> None:
    """`columns` are those of the node's table, in which a weight may be in grams."""
    if len(columns) > 2 and columns <= set(frame) and (names := {"weight", "role"} & columns):
        raise HyperrecError(
            f"task {task.name} returns the whole table of {task.node}s, whose {min(names)!r} would "
            "be read as the memberships'; return only the columns that you mean"
        )


def _as_json(value: object) -> Any:
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    raise TypeError(f"fit() returned a {type(value).__name__}, which cannot be saved as JSON")


def _note_unknown_nodes(task: Task, ids: pd.Series, unknown: np.ndarray, notes: list[str]) -> None:
    if not unknown.any():
        return
    example = ids.to_numpy()[unknown][0]
    if unknown.all() and not isinstance(task, Relation | MembershipTable):
        raise HyperrecError(
            f"task {task.name} names no known {task.node}: it has IDs like {example!r}"
        )
    notes.append(
        f"task {task.name}: left out {unknown.sum():,} memberships of unknown "
        f"{task.node}s, such as {example!r}"
    )
