"""What UPRTH and LightGCN share: ID tables, propagation over the whole graph, and BPR."""

from abc import abstractmethod
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Annotated, Any, NamedTuple, Self

import numpy as np
import torch
from pydantic import BeforeValidator, Field, NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor, nn
from torch.optim import Adam, Optimizer

from hyperrec.data import Folds, Split
from hyperrec.encoders import IdTable
from hyperrec.nn import bpr
from hyperrec.recipes.base import Problem, Recipe, TrainSettings
from hyperrec.recipes.linear import LinearModel
from hyperrec.settings import Settings
from hyperrec.training import NegativeSampler, Stage
from hyperrec.training.stage import warm_up_and_decay

MAX_EPOCHS = 200
_BLIND_EPOCHS = 20


def _several(value: object) -> object:
    """One number, or `0.1,1` from the command line, as a list."""
    if isinstance(value, str):
        return value.strip("[]").split(",")
    return [value] if isinstance(value, int | float) else value


Penalties = Annotated[tuple[NonNegativeFloat, ...], BeforeValidator(_several), Field(min_length=1)]


class BprSettings(TrainSettings):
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
    dim: PositiveInt = 64
    """The width of the vectors."""
    offset: bool = False
    """Add one learned vector to every user's. It is not penalised, so it acts as an item bias."""


class TableRecipe(Recipe):
    model: TableSettings = TableSettings()
    train: BprSettings = BprSettings()

    def folds(
        self, split: Split, seed: int, chosen: Mapping[str, Any] | None = None
    ) -> Folds | None:
        count = self.train.folds
        return Folds(split, count, ordered=False, seed=seed) if count > 1 else None

    def settled(self, manifest: Mapping[str, Any]) -> Self:
        """The best penalty, for as many epochs as it took."""
        trained = manifest["settings"]["train"]
        l2, epochs = trained["l2"][0], trained.get("blind_epochs")
        if judged := [record for record in manifest["log"] if record["validation"] is not None]:
            best = max(judged, key=lambda record: record["validation"])
            stages = list(dict.fromkeys(record["stage"] for record in judged))
            l2, epochs = trained["l2"][stages.index(best["stage"])], best["epoch"]
        choice: dict[str, Any] = {"l2": (l2,) if len(self.train.l2) > 1 else self.train.l2}
        choice["blind_epochs"] = self.train.blind_epochs or (
            epochs and min(epochs, self.train.epochs or epochs)
        )
        return self.model_copy(update={"train": self.train.model_copy(update=choice)})


class Pairs(NamedTuple):
    """A batch of interactions, all from one fold."""

    user: np.ndarray
    item: np.ndarray
    fold: int | None


class TableModel(LinearModel):
    def __init__(self, problem: Problem, recipe: TableRecipe, nodes: list[str]) -> None:
        super().__init__(problem, recipe.train)
        self.settings, self.graphs, data = recipe.train, problem.graphs, problem.split.data
        self.node_types, dim = nodes, recipe.model.dim
        self.tables = nn.ModuleList(IdTable(len(data.nodes[node]), dim) for node in nodes)
        self.offset = nn.Parameter(torch.zeros(dim)) if recipe.model.offset else 0.0
        self.rows = problem.split.training_rows
        self.negatives = NegativeSampler(
            data.user_num[self.rows], data.item_num[self.rows], len(data.users)
        )

    def id_tables(self) -> dict[str, IdTable]:
        return dict(zip(self.node_types, self.tables, strict=True))  # type: ignore[arg-type]

    @abstractmethod
    def propagate(self, fold: int | None) -> tuple[Tensor, Tensor]:
        """The scored vectors of all users and all items."""

    def bpr_stages(self, name: str) -> list[Stage]:
        """A rival stage for each penalty."""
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
                rival=number > 0,
            )
            for number, l2 in enumerate(penalties)
        ]

    def refit_stages(self, ran: Counter[str]) -> list[Stage]:
        (stage,) = self.bpr_stages("refit")
        # The epochs after the best one, and those of its rivals, did the kept weights no good.
        epochs = min(ran.total(), max(4 * stage.epochs, 2 * _BLIND_EPOCHS))
        return [replace(stage, epochs=epochs, schedule=warm_up_and_decay)]

    def adam(self, lr: float, l2: float) -> Callable[[], list[Optimizer]]:
        # Adam's own decay adds the penalty's gradient at no cost. Our losses are means, not sums.
        decay = 2 * l2 / self.rows.sum()
        groups = [
            {"params": [parameter], "weight_decay": 0 if parameter is self.offset else decay}
            for parameter in self.parameters()
        ]
        return lambda: [Adam(groups, lr, fused=True)]

    def batches(self, rng: np.random.Generator) -> list[Pairs]:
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
        users, items = self.propagate(batch.fold)
        negative = self.negatives.draw(batch.user, self.settings.negatives, rng)
        triples = map(self.tensor, (batch.user, batch.item, negative))
        return {"user.interactions": bpr(users + self.offset, items, *triples)}
