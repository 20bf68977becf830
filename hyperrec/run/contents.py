"""What a run holds: a JSON manifest, groups of arrays, and tables. This is the saved format."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import sparse

from hyperrec.data import Histories, Vocabulary
from hyperrec.data.dataset import ANY_SCENARIO
from hyperrec.data.names import INTERACTION_COLUMNS
from hyperrec.data.options import DataOptions
from hyperrec.mappings import under, within
from hyperrec.ranking.outputs import Counts, Outputs, Vectors, Voting
from hyperrec.run.manifest import Manifest
from hyperrec.tasks import CompiledTask, Memberships

LONGEST_LIST = 100
"""Of the measured model, as a refitted run keeps them for each held-out query."""
RERANKER = "reranker"
"""Its group among the outputs."""
ARRAYS = ("weights", "outputs", "histories", "hypergraphs")
TABLES = ("nodes", "hyperedges", "events", "trained")
_EVENT_COLUMNS = [c for c in INTERACTION_COLUMNS if c not in ("review", "label", "split")]
MANIFEST = "run.json"
FILES = (MANIFEST, *(f"{n}.safetensors" for n in ARRAYS), *(f"{n}.parquet" for n in TABLES))
_CSR_PARTS = ("data", "indices", "indptr")
_HISTORY_FIELDS = ("user", "scenario", "offsets", "item", "weight", "target_query", "target_item")


@dataclass
class Contents:
    """A run in memory. `arrays` and `tables` have an entry for each of its files."""

    manifest: Manifest
    arrays: dict[str, dict[str, np.ndarray]] = field(repr=False)
    tables: dict[str, pd.DataFrame] = field(repr=False)
    _occurring: dict[int, np.ndarray] = field(default_factory=dict, init=False, repr=False)

    def histories(self, name: str) -> Histories:
        """The queries of `known`, `valid` or `test`."""
        parts = {f: self.arrays["histories"][f"{name}/{f}"] for f in _HISTORY_FIELDS}
        columns = under(f"{name}/columns", self.arrays["histories"])
        items = self.manifest.nodes["item"]
        items = items if name == "known" else self.manifest.measured_items or items
        return Histories(**parts, num_items=items, columns=columns)

    @cached_property
    def last_date(self) -> pd.Timestamp | None:
        """Of the run's events, if they have dates."""
        times = self.tables["events"].get("timestamp")
        return times.max() if times is not None and times.dtype.kind == "M" else None

    @cached_property
    def standing(self) -> dict[str, np.ndarray]:
        """Masks of the items, as `catalogue.standing` gave them."""
        nodes = self.tables["nodes"]
        marks = nodes.filter(["listed", "retired"])[nodes["type"] == "item"]
        return {name: column.to_numpy(bool) for name, column in marks.items()}

    @cached_property
    def options(self) -> DataOptions:
        """Those by which the run's data was read."""
        return DataOptions.parse(self.manifest.data_options, "the run")

    def occurs_in(self, scenario: int) -> np.ndarray:
        """Marks the items that have an event in a scenario. `ANY_SCENARIO` has all items."""
        if scenario not in self._occurring:
            known = self.histories("known")
            found = np.ones(known.num_items, bool)
            if scenario != ANY_SCENARIO:
                there = self.tables["events"]["scenario"] == self.manifest.scenarios[scenario]
                found = np.bincount(known.item[there.to_numpy()], minlength=len(found)) > 0
            self._occurring[scenario] = found
        return self._occurring[scenario]

    def memberships(self, task: str) -> Memberships:
        """Those of a task, as it was trained on them."""
        arrays = self.arrays["hypergraphs"]
        given = arrays.get(f"{task}/weight"), arrays.get(f"{task}/role")
        return Memberships(arrays[f"{task}/node"], arrays[f"{task}/hyperedge"], *given)

    def hyperedges(self, task: str) -> pd.Index:
        """Their names, in the order of their numbers."""
        table = self.tables["hyperedges"]
        return pd.Index(table["name"][table["task"] == task])

    def outputs(self) -> Outputs:
        """The vectors, or the counts."""
        arrays = self.arrays["outputs"]
        if "prior" in arrays:
            parts = tuple(arrays[f"similarity/{name}"] for name in _CSR_PARTS)
            similarity = sparse.csr_array(parts, (len(arrays["prior"]),) * 2)
            voting = Voting(**{n: arrays[n].item() for n in Voting._fields if n in arrays})
            return Counts(arrays["prior"], similarity, voting, arrays.get("test_prior"))
        return Vectors(*(self.output_group(group.name) for group in fields(Vectors)))

    def output_group(self, group: str) -> dict[str, np.ndarray]:
        """The outputs whose names start with `group/`, without that."""
        return under(group, self.arrays["outputs"])


def kept_events(interactions: pd.DataFrame, options: DataOptions) -> pd.DataFrame:
    """The columns of a log that a run keeps."""
    return interactions.filter(dict.fromkeys([*_EVENT_COLUMNS, *options.keep]))


def output_arrays(outputs: Outputs) -> dict[str, np.ndarray]:
    """The inverse of `Contents.outputs`."""
    if isinstance(outputs, Counts):
        parts = {f"similarity/{n}": getattr(outputs.similarity, n) for n in _CSR_PARTS}
        voting = {n: np.array([x]) for n, x in outputs.voting._asdict().items() if x is not None}
        later = {} if outputs.test_prior is None else {"test_prior": outputs.test_prior}
        return {"prior": outputs.prior, **parts, **voting, **later}
    return {
        f"{g}/{key}": array for g, group in vars(outputs).items() for key, array in group.items()
    }


def history_arrays(histories: Mapping[str, Histories]) -> dict[str, np.ndarray]:
    """The inverse of `Contents.histories`, for each name."""
    arrays: dict[str, np.ndarray] = {}
    for name, its in histories.items():
        arrays |= {f"{name}/{f}": getattr(its, f) for f in _HISTORY_FIELDS}
        arrays |= within(f"{name}/columns", its.columns)
    return arrays


def graph_arrays(compiled: list[CompiledTask]) -> dict[str, np.ndarray]:
    """The inverse of `Contents.memberships`, for each task."""
    return {
        f"{c.task.name}/{name}": array.astype(np.int32) if array.dtype == np.int64 else array
        for c in compiled
        for name, array in vars(c.whole).items()
        if array is not None
    }


def name_tables(
    nodes: Mapping[str, Vocabulary],
    compiled: list[CompiledTask],
    standing: Mapping[str, np.ndarray],
) -> dict[str, pd.DataFrame]:
    """The tables `nodes`, with the items' `standing`, and `hyperedges`."""
    table = _stacked("type", "id", {node: v.ids for node, v in nodes.items()})
    for column, marked in standing.items():
        table[column] = False
        table.loc[table["type"] == "item", column] = marked
    return {
        "nodes": table,
        "hyperedges": _stacked("task", "name", {c.task.name: c.hyperedges.ids for c in compiled}),
    }


def _stacked(key: str, value: str, groups: dict[str, pd.Index]) -> pd.DataFrame:
    frames = [pd.DataFrame({key: name, value: ids}) for name, ids in groups.items()]
    return pd.concat(frames, ignore_index=True)
