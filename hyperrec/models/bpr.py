"""What UPRTH and LightGCN share: ID tables, propagation over the whole graph, and BPR."""

from abc import abstractmethod
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple, Self

import numpy as np
from pydantic import BeforeValidator, Field, NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor, nn
from torch.optim import Adam, Optimizer

from hyperrec.data import Folds, Split
from hyperrec.models.base import GraphData
from hyperrec.models.linear import LinearConfig, LinearModel
from hyperrec.models.problem import Problem
from hyperrec.models.recipe import Recipe
from hyperrec.models.trainer import ModelTrainer, TrainSettings
from hyperrec.nn import IdTable, bpr
from hyperrec.settings import Settings
from hyperrec.training import NegativeSampler, Stage
from hyperrec.training.stage import warm_up_and_decay

if TYPE_CHECKING:
    from hyperrec.run.manifest import Manifest

MAX_EPOCHS = 200
_BLIND_EPOCHS = 20


def _several(value: object) -> object:
    """One number, or `0.1,1` from the command line, as a list."""
    if isinstance(value, str):
        return value.strip("[]").split(",")
    return [value] if isinstance(value, int | float) else value


Penalties = Annotated[tuple[NonNegativeFloat, ...], BeforeValidator(_several), Field(min_length=1)]


class BprSettings(TrainSettings):
    """The settings under `train`."""

    lr: PositiveFloat = 0.15
    """Adam's learning rate for BPR. It is divided by 1 + 3√λ, as a penalty keeps weights small."""
    l2: Penalties = (0.01, 0.001, 1, 15)
    """λ of the penalty λ‖θ‖², against a loss summed over the interactions. The best one differs a
    thousandfold between data sets, so each is tried from the same start, and validation chooses."""
    negatives: PositiveInt = 4
    """Negatives for each interaction."""
    batch_size: PositiveInt | None = None
    """Interactions a step. By default a quarter of them, since every step reads the whole graph."""
    folds: Annotated[int, Field(ge=1, le=32)] = 1
    """With 2 or more, a step's graph omits the fold of rows that it predicts."""
    blind_epochs: PositiveInt | None = None
    """BPR's length when there are no validation rows to stop it; by default `epochs`, or 20."""


class TableSettings(Settings):
    """The settings under `model`."""

    dim: PositiveInt = 64
    """The width of the vectors."""
    offset: bool = False
    """Add one learned vector to every user's. It is not penalised, so it acts as an item bias."""


class TableRecipe(Recipe):
    """A recipe whose model is a `TableModel`."""

    model: TableSettings = TableSettings()
    train: BprSettings = BprSettings()

    def folds(
        self, split: Split, seed: int, chosen: Mapping[str, Any] | None = None
    ) -> Folds | None:
        """Random rows, if `train.folds` asks for any."""
        count = self.train.folds
        return Folds(split, count, ordered=False, seed=seed) if count > 1 else None

    def settled(self, manifest: Manifest) -> Self:
        """The best penalty, for as many epochs as it took."""
        trained = manifest.settings["train"]
        l2, epochs = trained["l2"][0], trained.get("blind_epochs")
        if judged := [record for record in manifest.log if record["validation"] is not None]:
            best = max(judged, key=lambda record: record["validation"])
            stages = list(dict.fromkeys(record["stage"] for record in judged))
            l2, epochs = trained["l2"][stages.index(best["stage"])], best["epoch"]
        choice: dict[str, Any] = {"l2": (l2,) if len(self.train.l2) > 1 else self.train.l2}
        choice["blind_epochs"] = self.train.blind_epochs or (
            epochs and min(epochs, self.train.epochs or epochs)
        )
        return self.changed("train", choice)


class Pairs(NamedTuple):
    """A batch of interactions, all from one fold."""

    user: np.ndarray
    item: np.ndarray
    fold: int | None


class TableModel(LinearModel):
    """ID tables, from which a propagation over the whole graph gives all users and items.

    Args:
        config: that of a `LinearModel`.
        sizes: by node type, the rows of its table.
    """

    def __init__(self, config: LinearConfig, sizes: Mapping[str, int]) -> None:
        super().__init__(config)
        self.node_types = list(sizes)
        self.tables = nn.ModuleList(IdTable(count, config.dim) for count in sizes.values())

    def id_tables(self) -> dict[str, IdTable]:
        """See `Model.id_tables`."""
        return dict(zip(self.node_types, self.tables, strict=True))  # type: ignore[arg-type]

    @abstractmethod
    def forward(self, graphs: GraphData, fold: int | None) -> tuple[Tensor, Tensor]:
        """The scored vectors of all users and of all items, without a fold's rows."""


class BprTrainer(ModelTrainer):
    """Trains a `TableModel` by BPR (https://arxiv.org/abs/1205.2618).

    Args:
        problem: the data.
        settings: the recipe's, under `train`.
        model: the untrained model.
        setups: for its node encoders, if it has any.
    """

    model: TableModel

    def __init__(
        self, problem: Problem, settings: BprSettings, model: TableModel, setups: Sequence[Any] = ()
    ) -> None:
        super().__init__(problem, settings)
        self.settings, self.model, data = settings, model.to(problem.device), problem.split.data
        self.graphs = GraphData(problem.graphs, model.encoders.prepare(setups))
        self.rows = problem.split.training_rows
        self.negatives = NegativeSampler(
            data.user_num[self.rows], data.item_num[self.rows], len(data.users)
        )

    def stages(self) -> list[Stage]:
        """See `bpr_stages`."""
        return self.bpr_stages("train")

    def bpr_stages(self, name: str) -> list[Stage]:
        """An alternative stage for each penalty."""
        settings, validated = self.settings, len(self.problem.valid) > 0
        blind = settings.blind_epochs or settings.epochs or _BLIND_EPOCHS
        penalties = settings.l2 if validated else settings.l2[:1]
        return [
            Stage(
                f"{name} (l2={l2:g})" if len(penalties) > 1 else name,
                self.batches,
                self.bpr_loss,
                self.adam(settings.lr / (1 + 3 * l2**0.5), l2),
                (settings.epochs or MAX_EPOCHS) if validated else blind,
                self.validate if validated else None,
                self.metric,
                settings.patience,
                alternative=number > 0,
            )
            for number, l2 in enumerate(penalties)
        ]

    def refit_stages(self, ran: Counter[str], share: float) -> list[Stage]:
        """See `Trainer.refit_stages`."""
        (stage,) = self.bpr_stages("refit")
        # The epochs after the best one, and its alternatives, did the kept weights no good.
        epochs = min(ran.total(), max(4 * stage.epochs, 2 * _BLIND_EPOCHS))
        return [replace(stage, epochs=epochs, schedule=warm_up_and_decay).shortened(share)]

    def adam(self, lr: float, l2: float) -> Callable[[], list[Optimizer]]:
        """What makes a stage's optimiser, with the penalty `l2` on all but the offset."""
        # Adam's own decay adds the penalty's gradient at no cost. Our losses are means, not sums.
        decay = 2 * l2 / self.rows.sum()
        groups = [
            {"params": [parameter], "weight_decay": 0 if parameter is self.model.offset else decay}
            for parameter in self.parameters()
        ]
        return lambda: [Adam(groups, lr, fused=True)]

    def batches(self, rng: np.random.Generator) -> list[Pairs]:
        """One epoch: every training row once."""
        data, folds = self.problem.split.data, self.problem.folds
        size = self.settings.batch_size or -(-self.rows.sum() // 4)
        groups = (
            {None: self.rows}
            if folds is None
            else {f: folds.targets(f) & self.rows for f in range(folds.count)}
        )
        batches = [
            (fold, rows)
            for fold, members in groups.items()
            if members.any()
            for rows in np.array_split(
                rng.permutation(np.flatnonzero(members)), -(-members.sum() // size)
            )
        ]
        # Sorted, neighbouring rows share a user, which the caches like.
        batches = [(fold, np.sort(rows)) for fold, rows in batches]
        pairs = [Pairs(data.user_num[rows], data.item_num[rows], fold) for fold, rows in batches]
        return [pairs[number] for number in rng.permutation(len(pairs))]

    def bpr_loss(self, batch: Pairs, rng: np.random.Generator) -> dict[str, Tensor]:
        """That of one step."""
        users, items = self.model(self.graphs, batch.fold)
        negative = self.negatives.draw(batch.user, self.settings.negatives, rng)
        triples = map(self.tensor, (batch.user, batch.item, negative))
        return {"user.interactions": bpr(users + self.model.offset, items, *triples)}
