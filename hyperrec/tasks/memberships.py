"""A hypergraph as arrays, and how a task's frame becomes one."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse

from hyperrec.data.vocabulary import coded
from hyperrec.errors import HyperrecError

ROLES = ("member", "source", "target")
"""A role's code is its place here. A plain member both sends and receives."""
MEMBER, SOURCE, TARGET = range(len(ROLES))


@dataclass(frozen=True)
class Memberships:
    """Distinct memberships as arrays of [memberships], sorted by hyperedge and then by node.

    Args:
        node, hyperedge: the numbers of each one's node and hyperedge.
        weight: each one's weight, or `None` if all are 1.
        role: each one's place in `ROLES`, or `None` if all are plain members.
    """

    node: np.ndarray
    hyperedge: np.ndarray
    weight: np.ndarray | None
    role: np.ndarray | None

    def __len__(self) -> int:
        return len(self.node)

    @property
    def weights(self) -> np.ndarray:
        """[memberships]: `weight`, or ones where there is none."""
        return np.ones(len(self), np.float32) if self.weight is None else self.weight

    @property
    def roles(self) -> np.ndarray:
        """[memberships]: `role`, or `MEMBER` throughout where there is none."""
        return np.full(len(self), MEMBER, np.int8) if self.role is None else self.role


def number_memberships(
    task: str, node: np.ndarray, hyperedge: np.ndarray, frame: pd.DataFrame
) -> Memberships:
    """From each row's numbers. Those with a -1, and those of the weight 0, are left out."""
    weight, role = _weights(task, frame), _roles(task, frame)
    kept = (node >= 0) & (hyperedge >= 0) & (True if weight is None else weight > 0)
    row, column = hyperedge.astype(np.int32, copy=False), node.astype(np.int32, copy=False)
    entries: list[np.ndarray] = [np.ones(len(row), bool) if weight is None else weight, row, column]
    if role is not None:
        entries[2] = column << 2 | role
    values, row, column = entries if kept.all() else (x[kept] for x in entries)
    # SciPy sorts the entries in linear time, and sums the repeated ones.
    shape = row.max(initial=0) + 1, column.max(initial=0) + 1
    matrix = sparse.csr_array((values, (row, column)), shape)
    return Memberships(
        matrix.indices if role is None else matrix.indices >> 2,
        np.repeat(np.arange(shape[0], dtype=np.int32), np.diff(matrix.indptr)),
        None if weight is None else matrix.data,
        None if role is None else matrix.indices.astype(np.int8) & 3,
    )


def _weights(task: str, frame: pd.DataFrame) -> np.ndarray | None:
    if "weight" not in frame:
        return None
    with np.errstate(over="ignore"):
        weight = pd.to_numeric(frame["weight"], errors="coerce").to_numpy(
            "float32", na_value=np.nan
        )
    if (odd := ~(np.isfinite(weight) & (weight >= 0))).any():
        value = frame["weight"][odd].iloc[0]
        raise HyperrecError(f"task {task}: the weight {value} is not a number of 0 or more")
    return weight


def _roles(task: str, frame: pd.DataFrame) -> np.ndarray | None:
    if "role" not in frame:
        return None
    codes, names = coded(frame["role"])
    known = [ROLES.index(name) if name in ROLES else -1 for name in names]
    role = np.array([*known, MEMBER], np.int8)[codes]
    for name in frame["role"][role < 0].head(1):
        raise HyperrecError(f"task {task}: the role {name!r} is not source or target")
    return role
