"""The live graph of a data set, as it stands for any split of it."""

from collections.abc import Mapping, Sequence

import numpy as np
from scipy import sparse

from hyperrec.data import Histories, Part, Split
from hyperrec.rerank.graph import OWN, SHARED, GraphBuilder, LiveGraph
from hyperrec.rerank.links import Shared, Table
from hyperrec.rerank.matrices import Csr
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
        self._last: tuple[Split, LiveGraph] | None = None

    def graph(self, split: Split) -> LiveGraph:
        """That of a split's training rows. The last one is kept, for the next who asks for it."""
        if self._last is None or self._last[0] is not split:
            self._last = None  # before its successor takes as much memory
            past = Histories.known(split, split.rows(Part.TRAIN))
            self._last = split, self.builder.build(past, self._compiled(split))
        return self._last[1]

    def tables(self, split: Split) -> dict[str, Csr]:
        """By name, those of the graph's links that are [items, items] tables."""
        graph = self.graph(split)
        links = ((task, *named) for task, its in graph.links.items() for named in its.items())
        found = {
            f"{task}, {name}": its.links for task, name, its in links if isinstance(its, Table)
        }
        if (alike := self.builder.alike) is not None:
            found["alike"] = alike
        if self.signals.offers_own_items:
            found[OWN] = sparse.eye_array(graph.num_items, dtype=np.float32, format="csr")
        return found

    def memberships(self, split: Split) -> dict[str, Csr]:
        """By task, the [items, hyperedges] whose products are the graph's other links."""
        links = ((task, its.get(SHARED)) for task, its in self.graph(split).links.items())
        return {task: link.receiving for task, link in links if isinstance(link, Shared)}

    def anyone(self) -> Queries:
        """One query with no targets, which shows what the inputs are."""
        return Queries.of(Histories.known(self.split, slice(1)).of_users(np.array([-1])), None)

    def _compiled(self, split: Split) -> Mapping[str, Memberships]:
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
