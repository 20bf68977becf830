"""What a recipe is given, and what it must build."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, ClassVar

import torch
from pydantic import Field, PositiveInt
from torch import nn

from hyperrec.data import Folds, Histories, Split
from hyperrec.encoders import IdTable
from hyperrec.hypergraph import TypedHypergraph
from hyperrec.ranking.evaluation import evaluate
from hyperrec.ranking.outputs import Outputs
from hyperrec.settings import Settings
from hyperrec.training import Stage


class TrainSettings(Settings):
    epochs: PositiveInt | None = None
    """The most epochs of any stage. By default validation decides."""
    patience: PositiveInt = 15
    """Epochs without a better validation figure before a stage stops."""
    metric: Annotated[str, Field(pattern=r"^(recall|hr|ndcg|mrr)@[1-9]\d*$")] = "ndcg@10"
    """The validation figure that picks checkpoints."""


@dataclass(frozen=True)
class Problem:
    split: Split
    graphs: TypedHypergraph
    folds: Folds | None
    valid: Histories
    device: torch.device


class Model(nn.Module, ABC):
    def __init__(self, problem: Problem, settings: TrainSettings) -> None:
        super().__init__()
        self.problem, self.metric = problem, settings.metric

    def stages(self) -> list[Stage]:
        return []

    @abstractmethod
    def outputs(self, histories: Mapping[str, Histories]) -> Outputs:
        """Items from the training rows, and users from each of `histories`, with frozen weights."""

    def id_tables(self) -> dict[str, IdTable]:
        """By node type, the tables that a warm start fills."""
        return {}

    def validate(self) -> float:
        problem, k = self.problem, int(self.metric.partition("@")[2])
        outputs = self.outputs({"valid": problem.valid})
        mask_seen = not problem.split.repeats
        figures = evaluate(
            outputs, "valid", problem.valid, [k], mask_seen=mask_seen, device=problem.device
        )
        return figures[self.metric]


class Recipe(Settings, ABC):
    name: ClassVar[str]
    reads_tasks: ClassVar[bool] = False
    """Whether it reads any task but the interactions."""

    train: TrainSettings = TrainSettings()

    def folds(self, split: Split, seed: int) -> Folds | None:
        return None

    @abstractmethod
    def build(self, problem: Problem) -> Model: ...
