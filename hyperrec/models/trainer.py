"""A trainer holds a model together with its data, and says how to train and to measure it."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Mapping
from functools import cached_property
from typing import Annotated, Any, NamedTuple

import numpy as np
import torch
from pydantic import Field, PositiveInt
from torch import Tensor, nn

from hyperrec.data import Histories, Part
from hyperrec.data.events import Events
from hyperrec.data.popularity import popularity
from hyperrec.mappings import within
from hyperrec.models.base import GraphData, Model
from hyperrec.models.encoder import NodeEncoder, RatingEncoder
from hyperrec.models.inference import Inference
from hyperrec.models.placing import place, principal_axes
from hyperrec.models.problem import Problem
from hyperrec.nn.precision import mixed_precision, on_device
from hyperrec.ranking.evaluation import evaluate
from hyperrec.ranking.metrics import METRIC
from hyperrec.ranking.outputs import EVERYWHERE, Outputs, Vectors
from hyperrec.settings import Settings
from hyperrec.training import Stage


class TrainSettings(Settings):
    """The settings under `train` that every recipe has."""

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


class Result(NamedTuple):
    """What a run keeps of a training."""

    outputs: Outputs
    served: Mapping[str, Inference] = {}
    """The model for `EVERYWHERE`, and any by the number of a scenario. Counts have none."""
    arrays: Mapping[str, np.ndarray] = {}
    """The node encoders' own."""


class Trainer(nn.Module, ABC):
    """A recipe's work on one problem. Its `state_dict` is what a checkpoint holds.

    Args:
        problem: the data.
        settings: the recipe's, under `train`.
    """

    def __init__(self, problem: Problem, settings: TrainSettings) -> None:
        super().__init__()
        self.problem, self.train_settings, self.metric = problem, settings, settings.metric

    def stages(self) -> list[Stage]:
        """The stages of its training, in their order."""
        return []

    def refit_stages(self, ran: Counter[str], share: float) -> list[Stage]:
        """The stages that go on from trained weights.

        Args:
            ran: by the name of a stage, the epochs that the measured model was trained for.
            share: how much of those steps to take.
        """
        return []

    @abstractmethod
    def result(self, histories: Mapping[str, Histories]) -> Result:
        """Items from the training rows, and users from each of `histories`, with frozen weights."""

    def rating_errors(self, part: Part, rows: np.ndarray) -> dict[str, Any]:
        """If it predicts ratings, the figures of the `model` and of plain `biases` on some rows."""
        return {}

    def choices(self) -> dict[str, Any]:
        """What rules and validation have decided so far, for the run to report."""
        return {}

    def notes(self) -> list[str]:
        """The same in words."""
        return []

    def score(self, outputs: Outputs, valid: Histories) -> float:
        """The validation metric of some queries, whose vectors `outputs` has under `valid`."""
        k, mask_seen = int(self.metric.partition("@")[2]), not self.problem.split.repeats
        figures = evaluate(
            outputs, "valid", valid, [k], mask_seen=mask_seen, device=self.problem.device
        )
        return figures[self.metric]

    def tensor(self, values: np.ndarray) -> Tensor:
        """An array on the problem's device."""
        return on_device(values, self.problem.device)


class ModelTrainer(Trainer):
    """The trainer of a `Model`. A subclass sets `model` and `graphs`, and gives the stages."""

    model: Model
    graphs: GraphData
    validation_queries = 20_000
    """How many are ranked after each epoch."""
    needs_warm_start = False
    """Whether it serves weights that only a warm start gives it, and no stage trains."""

    def encoders(self) -> list[tuple[str, NodeEncoder, Any]]:
        """The model's node encoders, each between its name and its inputs."""
        return [(name, its, self.graphs.inputs[name]) for name, its in self.model.encoders.named()]

    def infer(self) -> Inference:
        """The model as it is now, over all training rows."""
        audiences = self.tensor(popularity(self.problem.split))
        return Inference.of(self.model, self.graphs, self.past, audiences)

    def validate(self) -> float:
        """The validation metric, on a fixed sample of the queries."""
        with mixed_precision(self.problem.device):
            inference = self.infer()
            users = inference.users(self._sample)[0]
        return self.judge(inference, self._sample, users)

    def judge(
        self, inference: Inference, valid: Histories, users: np.ndarray | None = None
    ) -> float:
        """The validation metric of some queries. Pass their vectors, if you have them."""
        users = inference.users(valid)[0] if users is None else users
        items = inference.states.items.cpu().numpy()
        return self.score(Vectors({"item": items}, {}, {"valid": users}, {}), valid)

    def served(self) -> dict[str, Inference]:
        """What will answer: under `EVERYWHERE`, and under any scenario that has its own model."""
        return {EVERYWHERE: self.infer()}

    @torch.no_grad()
    def result(self, histories: Mapping[str, Histories]) -> Result:
        """See `Trainer.result`. `histories` must have the `known` users."""
        served = {key: inference.ordered() for key, inference in self.served().items()}
        outputs = vectors_of(served, histories, len(self.problem.split.data.scenarios))
        for node, vectors in self.model.encode_others(self.graphs).items():
            graphs = [*self.problem.graphs.over(node).values()]
            vectors, lost = place(vectors, self.trained_nodes(node), graphs)
            outputs.nodes[node] = (vectors @ principal_axes(vectors)).cpu().numpy()
            outputs.unplaced[node] = lost.cpu().numpy()
        arrays: dict[str, np.ndarray] = {}
        for name, encoder, inputs in self.encoders():
            arrays |= within(f"encoders/{name}", encoder.arrays(inputs, histories["known"]))
        return Result(outputs, served, arrays)

    def trained_nodes(self, node: str) -> Tensor:
        """A mask of the nodes of another type than users and items that a loss has reached."""
        return torch.stack([g.covered for g in self.problem.graphs.over(node).values()]).any(0)

    def rating_errors(self, part: Part, rows: np.ndarray) -> dict[str, Any]:
        """Those of the encoder that predicts ratings, if there is one."""
        for _, encoder, inputs in self.encoders():
            if isinstance(encoder, RatingEncoder):
                return encoder.rating_errors(inputs, part, rows)
        return {}

    @cached_property
    def past(self) -> Events:
        """Each user's training events."""
        split = self.problem.split
        return Events.of(Histories.known(split, split.training_rows))

    @cached_property
    def _sample(self) -> Histories:
        return self.problem.valid.sample(self.validation_queries)


def vectors_of(
    served: Mapping[str, Inference], histories: Mapping[str, Histories], scenarios: int
) -> Vectors:
    """The items' vectors, and those of some users.

    Args:
        served: by `EVERYWHERE` or a scenario's number, the model that answers there.
        histories: by name. Each model reads the `known` ones, and a held-out query is read by that
            of its scenario.
        scenarios: how many the data has.
    """
    everywhere = served[EVERYWHERE]
    states, shifts = everywhere.states.arrays(), everywhere.shifts(np.arange(scenarios)).cpu()
    outputs = Vectors({"item": states["items"]}, {"item": states["unplaced"]}, {}, {})
    for name, queries in histories.items():
        outputs.users[name], outputs.fallback[name] = everywhere.users(queries)
    for number, shift in enumerate(shifts):
        if shift.any() and str(number) not in served:
            outputs.shifts[str(number)] = shift.numpy()
    for key in served.keys() - {EVERYWHERE}:
        outputs.scenario_items[key] = served[key].states.items.cpu().numpy()
        for name, queries in histories.items():
            if name == "known":
                outputs.scenario_users[key] = served[key].users(queries.asking_in(int(key)))[0]
            elif len(there := np.flatnonzero(queries.scenario == int(key))):
                outputs.users[name][there] = served[key].users(queries.take(there))[0]
    return outputs
