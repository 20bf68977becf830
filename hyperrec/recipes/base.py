"""What a recipe is given, and what it must build."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any, ClassVar, NamedTuple, Protocol, Self

import numpy as np
import torch
from pydantic import Field, PositiveInt
from torch import Tensor, nn

from hyperrec.console import Reporter
from hyperrec.data import Folds, Histories, Part, Split
from hyperrec.encoders import IdTable, TokenStates
from hyperrec.hypergraph import TypedHypergraph
from hyperrec.nn.precision import on_device
from hyperrec.plugins import Plugin
from hyperrec.ranking.evaluation import evaluate
from hyperrec.ranking.metrics import METRIC
from hyperrec.ranking.outputs import Counts, Outputs, Vectors
from hyperrec.recipes.backbone import Backbone
from hyperrec.recipes.said import Semantics
from hyperrec.recipes.snapshot import LinearSnapshot, Snapshot
from hyperrec.recipes.ubert.corpus import Corpus
from hyperrec.rerank.settings import RerankSettings
from hyperrec.settings import Settings
from hyperrec.training import Stage

_QUERIES_AN_EPOCH = 20_000


class TrainSettings(Settings):
    epochs: PositiveInt | None = None
    """The most epochs of any stage. By default validation decides."""
    patience: PositiveInt = 15
    """Epochs without a better validation figure before a stage stops."""
    metric: Annotated[str, Field(pattern=METRIC)] = "ndcg@10"
    """The validation figure that picks checkpoints."""
    spare_half: bool = False
    """Choose on half of the validation users, so that the others' figures are unbiased."""
    scored_users: PositiveInt | None = None
    """The most users whose held-out rows are ranked. By default all, unless that is very slow."""


@dataclass(frozen=True)
class Pretrained:
    """What a recipe takes from models that were trained elsewhere."""

    text: Tensor | None = None
    """A frozen vector for each item's text; zeros where it has none."""
    tokens: TokenStates | None = None
    backbone: Backbone | None = None
    semantics: Semantics | None = None
    reviews: Corpus | None = None
    text_model: str = ""
    """The model that read the text or the reviews, as `NAME@REVISION`."""


class EventFeatures(Protocol):
    """Frozen features of users and items that were computed from their events."""

    width: int

    def of_fold(self, node: str, fold: int | None) -> Tensor:
        """For all nodes of a type, without the rows that the fold hides from that type."""

    def of_histories(self, histories: Histories) -> Tensor: ...


class Additions(NamedTuple):
    """What the rows that a refit or a warm start adds bring to a trained model."""

    new_items: np.ndarray
    """The numbers of those that had no training event."""
    unforeseen: float
    """The share of the added rows that are on them."""

    @classmethod
    def of(cls, split: Split, trained: np.ndarray, met: np.ndarray) -> Additions:
        """`trained` marks the rows that the model has trained on, and `met` numbers their items."""
        added = split.data.item_num[split.training_rows & ~trained]
        new = added[np.isin(added, met, invert=True)]
        return cls(np.unique(new), len(new) / max(len(added), 1))


@dataclass(frozen=True)
class Problem:
    split: Split
    graphs: TypedHypergraph
    folds: Folds | None
    valid: Histories
    device: torch.device
    pretrained: Pretrained = Pretrained()
    features: EventFeatures | None = None
    plugins: Sequence[Plugin] = ()
    earlier: Mapping[str, Any] = field(default_factory=dict)
    """What an earlier run of this recipe chose on validation, for when there is none."""
    novelty: float = 1
    """The share of the training rows that a warm start of the same model has not trained on."""
    continues: bool = False
    """Whether the model will get all weights of that earlier run, and so must have its plan."""
    additions: Additions | None = None
    """If the model starts from trained weights."""
    judged: np.ndarray | None = None
    """Marks the held-out rows that may take part in a choice; by default all."""


class Model(nn.Module, ABC):
    trusts_warm_start = False
    """Whether it serves weights that only a warm start gives it, and no stage trains."""

    def __init__(self, problem: Problem, settings: TrainSettings) -> None:
        super().__init__()
        self.problem, self.train_settings, self.metric = problem, settings, settings.metric

    def stages(self) -> list[Stage]:
        return []

    def refit_stages(self, ran: Counter[str]) -> list[Stage]:
        """To go on from trained weights, each as long as the training that it goes on from.

        Args:
            ran: by the name of a stage, the epochs that the measured model was trained for.
        """
        return []

    @abstractmethod
    def outputs(self, histories: Mapping[str, Histories]) -> Outputs:
        """Items from the training rows, and users from each of `histories`, with frozen weights."""

    def snapshots(self) -> dict[str, Snapshot]:
        """As of the last `outputs`: one for `EVERYWHERE`, and any by the number of a scenario."""
        return {}

    def rating_errors(self, part: Part, rows: np.ndarray) -> dict[str, Any]:
        """If it predicts ratings, the figures of the `model` and of plain `biases` on some rows."""
        return {}

    def kept(self, histories: Mapping[str, Histories]) -> dict[str, np.ndarray]:
        """What a run needs beside the outputs, to predict ratings or to decode."""
        return {}

    def id_tables(self) -> dict[str, IdTable]:
        """By node type, the tables that a warm start fills."""
        return {}

    def hyperedge_tables(self) -> dict[str, nn.Parameter]:
        """By task, the learned vectors of its hyperedges. A warm start fills them by name."""
        return {}

    def parts(self) -> dict[str, list[nn.Parameter]]:
        """The other weights. A warm start copies a part that has the same name and shapes."""
        return {}

    def choices(self) -> dict[str, Any]:
        """What rules and validation have decided so far, for the run to report."""
        return {}

    def notes(self) -> list[str]:
        """The same in words."""
        return []

    def validate(self) -> float:
        valid = self.problem.valid.sample(_QUERIES_AN_EPOCH)
        return self.score(self.outputs({"valid": valid}), valid)

    def score(self, outputs: Outputs, valid: Histories) -> float:
        k, mask_seen = int(self.metric.partition("@")[2]), not self.problem.split.repeats
        figures = evaluate(
            outputs, "valid", valid, [k], mask_seen=mask_seen, device=self.problem.device
        )
        return figures[self.metric]

    def tensor(self, values: np.ndarray) -> Tensor:
        return on_device(values, self.problem.device)

    @staticmethod
    def vectors(*groups: Mapping[str, Tensor]) -> Vectors:
        return Vectors(*({key: x.detach().cpu().numpy() for key, x in g.items()} for g in groups))


class Extension(Model):
    """A model around another, which a warm start fills and which answers for all the rest."""

    def __init__(self, inner: Model) -> None:
        super().__init__(inner.problem, inner.train_settings)
        self.inner = inner

    def outputs(self, histories: Mapping[str, Histories]) -> Outputs:
        return self.inner.outputs(histories)

    def snapshots(self) -> dict[str, Snapshot]:
        return self.inner.snapshots()

    def kept(self, histories: Mapping[str, Histories]) -> dict[str, np.ndarray]:
        return self.inner.kept(histories)

    def id_tables(self) -> dict[str, IdTable]:
        return self.inner.id_tables()

    def hyperedge_tables(self) -> dict[str, nn.Parameter]:
        return self.inner.hyperedge_tables()

    def parts(self) -> dict[str, list[nn.Parameter]]:
        return self.inner.parts()


class Recipe(Settings, ABC):
    name: ClassVar[str]
    reads_tasks: ClassVar[bool] = False
    """Whether it reads any task but the interactions, and takes plug-ins."""
    is_random: ClassVar[bool] = True
    """Whether its result depends on the seed."""

    train: TrainSettings = TrainSettings()

    @property
    def reranker(self) -> RerankSettings | None:
        """The settings of its reranker, if it has one."""
        return None

    def following(self, chosen: Mapping[str, Any]) -> Self:
        """With open settings closed as the run of a warm start chose them, so that weights fit."""
        return self

    def check(self, split: Split, warm: bool) -> None:
        """Refuse data that lacks what the recipe needs. `warm` says if there is a warm start."""

    def pretrained(self, split: Split, device: torch.device, reporter: Reporter) -> Pretrained:
        """Called before any other work, so that a missing text model stops the run at once."""
        return Pretrained()

    def uses(self, plugin: Plugin) -> bool:
        """A convolution needs TA layers, and must be the one that `model.conv` picks."""
        model = self.model_dump()["model"]
        return plugin.kind != "convolution" or (
            model["fusion"] != "none" and model["conv"] in (None, plugin.name)
        )

    def folds(
        self, split: Split, seed: int, chosen: Mapping[str, Any] | None = None
    ) -> Folds | None:
        """`chosen` has the choices of a model that is to be continued."""
        return None

    def settled(self, manifest: Mapping[str, Any]) -> Self:
        """With what validation decided in that run, for a training that has none."""
        return self

    @property
    def only_pretrains(self) -> bool:
        """Whether its run is for a warm start, which needs the held-out rows to be measured on."""
        return False

    def can_continue(self, split: Split, chosen: Mapping[str, Any]) -> bool:
        """Whether the model that made these choices suits this split's training rows too."""
        return True

    def recounted(self, counts: Counts, known: Histories, chosen: Mapping[str, Any]) -> Counts:
        """Its counts after an update, which may have added items and events."""
        return counts.padded(known.num_items)

    def restore(self, arrays: Mapping[str, np.ndarray], chosen: Mapping[str, Any]) -> Snapshot:
        """One of its model's snapshots."""
        return LinearSnapshot(Snapshot.tensors_of(arrays))

    @abstractmethod
    def build(self, problem: Problem) -> Model: ...
