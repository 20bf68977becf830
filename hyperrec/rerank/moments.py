"""The live graph of a data set, as it stands for any split of it."""

from collections.abc import Mapping, Sequence

import numpy as np

from hyperrec.data import Histories, Part, Split
from hyperrec.rerank.graph import GraphBuilder, LiveGraph
from hyperrec.rerank.queries import Queries
from hyperrec.rerank.signals import Signals
from hyperrec.tasks import CompiledTask, Memberships, compile_tasks
from hyperrec.tasks.attributes import ColumnTask
from hyperrec.tasks.records import TaskRecord


class Moments:
    """Builds graphs that see a split's training rows, and no other row.

    Args:
        split: the one on which the tasks were compiled.
        compiled: the tasks.
        records: their entries in the manifest.
    """

    def __init__(
        self, split: Split, compiled: Sequence[CompiledTask], records: Sequence[TaskRecord]
    ) -> None:
        self.split, self.signals = split, Signals.of(split)
        read = [record for record in records if record.node in ("user", "item")]
        self.builder = GraphBuilder(self.signals, read, split.data.scenarios)
        given = {record.name for record in read if not record.is_live}
        self._given = [c for c in compiled if c.task.name in given]

    def graph(self, split: Split) -> LiveGraph:
        past = Histories.known(split, split.rows(Part.TRAIN))
        return self.builder.build(past, self._memberships(split))

    def anyone(self) -> Queries:
        """One query with no targets, which shows what the inputs are."""
        return Queries.of(Histories.known(self.split, slice(1)).of_users(np.array([-1])), None)

    def _memberships(self, split: Split) -> Mapping[str, Memberships]:
        if split is self.split:
            return {c.task.name: c.whole for c in self._given}
        dated = any("timestamp" in table for table in split.data.tables.values())
        fixed: list[CompiledTask] = []
        moving: list[CompiledTask] = []
        for c in self._given:
            follows = c.reads_interactions or (dated and not isinstance(c.task, ColumnTask))
            (moving if follows else fixed).append(c)
        again, _ = compile_tasks([c.task for c in moving], split)
        return {c.task.name: c.whole for c in [*fixed, *again]}
