"""The folds of a task. Large ones wait in a temporary file, since training reads one at a time."""

import tempfile
import weakref
from collections.abc import Iterable, Iterator
from typing import IO

import numpy as np

from hyperrec.tasks.memberships import Memberships

_MOST_IN_MEMORY = 4_000_000


class FoldStore:
    """A task's memberships without each fold's rows, indexed by the fold's number.

    Args:
        folds: the memberships for each fold in turn. Large ones go to temporary files.

    Attributes:
        memberships: their number over all folds.
    """

    def __init__(self, folds: Iterable[Memberships] = ()) -> None:
        self._folds: list[Memberships | IO[bytes]] = []
        self.memberships = 0
        for members in folds:
            self.memberships += len(members)
            self._folds.append(self._stored(members) if len(members) > _MOST_IN_MEMORY else members)

    def __len__(self) -> int:
        return len(self._folds)

    def __iter__(self) -> Iterator[Memberships]:
        return (self[fold] for fold in range(len(self)))

    def __getitem__(self, fold: int) -> Memberships:
        if isinstance(kept := self._folds[fold], Memberships):
            return kept
        kept.seek(0)
        node, hyperedge, *given = (np.load(kept) for _ in range(4))
        return Memberships(node, hyperedge, *(x if len(x) else None for x in given))

    def _stored(self, members: Memberships) -> IO[bytes]:
        # It has no name, so nothing is left of it even if the process is killed.
        file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, file.close)
        for array in vars(members).values():
            np.save(file, () if array is None else array)
        return file
