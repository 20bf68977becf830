"""Running tasks, checking what they return, and numbering it."""

import json
import sys
from collections.abc import Mapping, Sequence
from contextlib import redirect_stdout
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any

import numpy as np
import pandas as pd

from hyperrec.data import Folds, Split, Train, Vocabulary
from hyperrec.data.vocabulary import as_text, holds_collections
from hyperrec.errors import HyperrecError, listing
from hyperrec.tasks.base import FunctionTask, Task
from hyperrec.tasks.tables import MembershipTable, Relation
from hyperrec.tasks.user_files import describe_failure

ROLES = ("member", "source", "target")
"""A role's code is its place here. A plain member both sends and receives."""
MEMBER, SOURCE, TARGET = range(len(ROLES))


@dataclass(frozen=True)
class Memberships:
    """Distinct memberships, sorted by hyperedge and then by node."""

    node: np.ndarray
    hyperedge: np.ndarray
    weight: np.ndarray | None
    role: np.ndarray | None

    def __len__(self) -> int:
        return len(self.node)

    @property
    def weights(self) -> np.ndarray:
        return np.ones(len(self), np.float32) if self.weight is None else self.weight

    @property
    def roles(self) -> np.ndarray:
        return np.full(len(self), MEMBER, np.int8) if self.role is None else self.role


@dataclass(frozen=True)
class CompiledTask:
    task: Task
    fitted: Any
    hyperedges: Vocabulary
    num_nodes: int
    whole: Memberships
    reads_interactions: bool
    folds: tuple[Memberships, ...]
    """One for each fold, if the task reads interactions and folds were asked for."""

    def summary(self) -> dict[str, Any]:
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
    """Those that have hyperedges, and notes on the rest. `fitted` stands in for some fits."""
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
    fitted, whole = run_task(task, train, saved)
    frames = [whole]
    if folds is not None and train.interactions_were_read:
        # Fitting is repeated too: what a task learns from a target is as telling as the target.
        views = (Train(split, folds.visible(fold, task.node)) for fold in range(folds.count))
        frames += [run_task(task, view)[1] for view in views]

    nodes = split.data.vocabularies[task.node]
    if task.hyperedge_type is not None:
        hyperedges = split.data.vocabularies[task.hyperedge_type]
    else:
        hyperedges = Vocabulary.of(*(as_text(pd.Series(f["hyperedge"].unique())) for f in frames))
    _note_unknown_nodes(task, whole[task.node], nodes, notes)
    numbered = [number_memberships(task.name, f[task.node], f, nodes, hyperedges) for f in frames]
    return CompiledTask(
        task,
        fitted,
        hyperedges,
        len(nodes),
        numbered[0],
        train.interactions_were_read,
        tuple(numbered[1:]),
    )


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
    for name, values in frame.filter([task.node, "hyperedge", "role"]).items():
        if holds_collections(values):
            raise HyperrecError(f"task {task.name}: {name!r} holds lists; use .explode({name!r})")
    return fitted, frame.dropna(subset=[task.node, "hyperedge"])


def _as_json(value: object) -> Any:
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    raise TypeError(f"fit() returned a {type(value).__name__}, which cannot be saved as JSON")


def _note_unknown_nodes(task: Task, ids: pd.Series, nodes: Vocabulary, notes: list[str]) -> None:
    if not (unknown := _nums(ids, nodes) < 0).any():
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


def number_memberships(
    task: str, ids: pd.Series, frame: pd.DataFrame, nodes: Vocabulary, hyperedges: Vocabulary
) -> Memberships:
    """Those of unknown nodes, and of the weight 0, are left out."""
    node, hyperedge = _nums(ids, nodes), _nums(frame["hyperedge"], hyperedges)
    weight, role = _weights(task, frame), _roles(task, frame)
    kept = (node >= 0) & (hyperedge >= 0) & (True if weight is None else weight > 0)
    keys = (hyperedge * len(nodes) + node) * len(ROLES) + (0 if role is None else role)
    distinct, inverse = np.unique(keys[kept], return_inverse=True)
    pairs, roles = np.divmod(distinct, len(ROLES))
    hyperedge, node = np.divmod(pairs, max(len(nodes), 1))
    return Memberships(
        node,
        hyperedge,
        None if weight is None else np.bincount(inverse, weight[kept]).astype(np.float32),
        None if role is None else roles.astype(np.int8),
    )


def _nums(values: pd.Series, vocabulary: Vocabulary) -> np.ndarray:
    codes, distinct = pd.factorize(values)
    return vocabulary.nums(as_text(pd.Series(distinct)))[codes]


def _weights(task: str, frame: pd.DataFrame) -> np.ndarray | None:
    if "weight" not in frame:
        return None
    weight = pd.to_numeric(frame["weight"], errors="coerce").to_numpy("float64", na_value=np.nan)
    if (odd := ~(np.isfinite(weight) & (weight >= 0))).any():
        value = frame["weight"][odd].iloc[0]
        raise HyperrecError(f"task {task}: the weight {value} is not a number of 0 or more")
    return weight


def _roles(task: str, frame: pd.DataFrame) -> np.ndarray | None:
    if "role" not in frame:
        return None
    codes, names = pd.factorize(frame["role"])
    for name in set(names) - set(ROLES):
        raise HyperrecError(f"task {task}: the role {name!r} is not source or target")
    return np.array([*map(ROLES.index, names), 0])[codes]
