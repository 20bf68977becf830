"""The contents of `run.json`."""

from typing import Any

from pydantic import BaseModel

from hyperrec.data.feedback import FeedbackRule
from hyperrec.tasks.records import TaskRecord

FORMAT = 4
type Figures = dict[str, dict[str, Any]]
"""By `valid` and `test`, metrics such as `ndcg@10`, and those of any slices."""


class SplitRecord(BaseModel):
    """How the rows were divided."""

    method: str
    seed: int
    rows: dict[str, int]
    """By part."""
    cuts: dict[str, Any] = {}
    """By part, the time at which it starts, if the parts are periods."""


class TaskEntry(TaskRecord, frozen=True):
    """A task as it was compiled."""

    hyperedges: int
    memberships: int
    nodes: int
    """How many are in a hyperedge."""
    reads_interactions: bool
    pretrain: bool | None = None
    fitted: Any = None
    """What its `fit` returned."""


class SavedModel(BaseModel):
    """What rebuilds a model."""

    config: dict[str, Any]
    """The fields of its config, whose `kind` names its class."""
    prefix: str
    """That of its weights' names."""


class Layout(BaseModel):
    """Where a warm start finds what. Each value names arrays of `weights.safetensors`."""

    id_tables: dict[str, str] = {}
    """By node type."""
    hyperedge_tables: dict[str, str] = {}
    """By task."""
    parts: dict[str, list[str]] = {}
    """By the names of `Model.parts`."""
    tied: dict[str, str] = {}
    """For a weight that two models share, the one name under which it is saved."""


class Baseline(BaseModel):
    """The cheap baseline that was best on validation."""

    recipe: str
    chosen: dict[str, Any]
    metrics: Figures


class Update(BaseModel):
    """What one update added."""

    items: int
    users: int
    events: int
    unknown: dict[str, int] = {}
    """By task, how many values were left out because training never saw them."""
    notes: list[str] = []
    digest: str = ""


class Manifest(BaseModel):
    """All that a run says of itself. It is `Run.manifest`."""

    format: int = FORMAT
    hyperrec: str
    """The version that wrote it."""
    recipe: str
    settings: dict[str, Any]
    seed: int
    chosen: dict[str, Any] = {}
    """What the rules and validation decided."""
    notes: list[str] = []

    data_options: dict[str, Any] = {}
    nodes: dict[str, int]
    """By type, how many there are."""
    measured_items: int | None = None
    """How many items there were when the figures were taken, if updates have added more."""
    scenarios: list[str] = []
    event_kinds: list[str] = []
    feedback: dict[str, Any] = {"all_rows": True}
    """The fields of the `rule` that read the events."""
    split: SplitRecord
    mask_seen: bool
    not_split: list[str] = []
    """The side tables that reached training whole."""
    tasks: list[TaskEntry]
    plugins: list[dict[str, str | None]] = []

    models: dict[str, SavedModel] = {}
    """Under `all`, and under the number of any scenario that has its own. Counts have none."""
    layout: Layout = Layout()
    reranker: dict[str, Any] | None = None
    """The fields of `rerank.saved.Record`."""
    attention: dict[str, dict[str, float]] = {}
    """By TA layer, each task's mean share."""

    metrics: Figures = {}
    vectors: Figures = {}
    """Those of the vectors alone, if a reranker follows them."""
    popularity: Figures = {}
    baseline: Baseline | None = None
    ratings: Figures = {}
    biases: Figures = {}
    """The errors of predicted ratings, and those of plain user and item biases."""
    figures_from: str | None = None
    """When the figures were taken, if the model has changed since."""

    identity: dict[str, Any] = {}
    """What the training depended on, for `resume` to compare."""
    seconds: dict[str, float] = {}
    log: list[dict[str, Any]] = []
    """A record of each epoch: `stage`, `epoch`, `loss` by task, `validation` and `seconds`."""
    refit_log: list[dict[str, Any]] = []
    updates: list[Update] = []

    @property
    def rule(self) -> FeedbackRule:
        """The rule that gave the events their meanings."""
        return FeedbackRule(**self.feedback)

    @property
    def protocol(self) -> dict[str, Any]:
        """The split, the masking and the tables that were not split, as plain data."""
        return self.model_dump(include={"split", "mask_seen", "not_split"})
