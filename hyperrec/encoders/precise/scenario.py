"""One scenario's own model, and its training."""

from copy import deepcopy
from dataclasses import replace
from functools import partial

import numpy as np
from torch import Tensor

from hyperrec.encoders.precise.bidirectional import TARGETED
from hyperrec.encoders.precise.settings import Negatives, TargetedSettings
from hyperrec.models.fused.batches import Batch, NextItemSampler, Sampler, Step
from hyperrec.models.fused.building import Built
from hyperrec.models.fused.trainer import LATER_RATE, FusedTrainer
from hyperrec.nn import bpr_against_users
from hyperrec.training import Stage

_FEWEST_WINDOWS = 512


class TargetedSampler(NextItemSampler):
    """A window has one event or basket to predict, so that an encoder may read it both ways.

    That costs a pass for each target, so an epoch takes only a sample of them.
    """

    def groups(self, fold: int, rng: np.random.Generator) -> tuple[np.ndarray, int]:
        opens, first, count = np.unique(self.opens, return_index=True, return_counts=True)
        begins = self.offsets[self.user[opens]]
        windows = np.column_stack([np.maximum(begins, opens - self.length), first, first + count])
        windows = windows[(self.fold[opens] == fold) & ((opens > begins) | self.newcomers)]
        windows = rng.permutation(windows)[: max(len(windows) // 4, _FEWEST_WINDOWS)]
        return windows, len(windows)


class ScenarioTrainer(FusedTrainer):
    """Trains a copy of the universal model that reads one scenario's events, with no causal mask.

    Args:
        universal: its trainer, before any training.
        scenario: the scenario's number, or -1 for data that has none.
    """

    def __init__(self, universal: FusedTrainer, scenario: int) -> None:
        problem, plan, self.scenario = universal.problem, universal.plan, scenario
        self.name = "all events" if scenario < 0 else problem.split.data.scenarios[scenario]
        self.against: Negatives = "items"
        valid = problem.valid.take(np.flatnonzero(problem.valid.scenario == scenario))
        super().__init__(
            replace(problem, valid=valid),
            universal.recipe,
            replace(plan, batch_size=-(-plan.batch_size // 4)),  # each target has its own pass
            _copy(universal, scenario),
        )

    @property
    def has_sequences(self) -> bool:
        """Whether any user has two events in the scenario."""
        return self.plan.has_histories and len(np.unique(self.sampler.unit)) > int(
            self.sampler.users
        )

    def make_sampler(self) -> Sampler:
        split, folds, length = self.problem.split, self.problem.folds, self.recipe.model.length
        among = split.data.scenario_num == self.scenario
        assert folds is not None
        return TargetedSampler(split, folds, self.serves_newcomers, length, among)

    def stage_against(self, against: Negatives, name: str, epochs: int, rate: float) -> Stage:
        """A stage whose negatives are other items, or other users as in the paper."""

        def loss(step: Step, rng: np.random.Generator) -> dict[str, Tensor]:
            self.against = against
            return self.loss(step, rng)

        return self.stage(name, epochs, rate, loss)

    def ranking_loss(
        self, batch: Batch, drawn: np.ndarray, users: Tensor, positives: Tensor, negatives: Tensor
    ) -> Tensor:
        if self.against == "items":
            return super().ranking_loss(batch, drawn, users, positives, negatives)
        lacking = self.seen[batch.queries.user][:, batch.target_item].toarray().T == 0
        return bpr_against_users(
            users, self.tensor(batch.target_query), positives, self.tensor(lacking)
        )

    def targeted_stages(self, universal: FusedTrainer, settings: TargetedSettings) -> list[Stage]:
        """One for each kind of negatives, of which validation keeps the better."""
        warm = settings.start == "universal"
        epochs = settings.epochs or -(-self.plan.epochs // (8 if warm else 1))
        epochs = min(epochs, self.recipe.train.epochs or epochs)
        # With nothing to judge the two losses by, only the safer one runs.
        both: list[Negatives] = ["users", "items"] if len(self.problem.valid) else ["items"]
        first, *others = (
            self.stage_against(
                its, f"{self.name}, against {its}", epochs, LATER_RATE if warm else 1
            )
            for its in (both if settings.negatives == "both" else [settings.negatives])
        )
        first = replace(first, prepare=partial(self._start_from, universal) if warm else None)
        return [first, *(replace(stage, alternative=True) for stage in others), *self.last_stages()]

    def _start_from(self, universal: FusedTrainer) -> None:
        self.model.load_state_dict(universal.model.state_dict(), strict=False)
        if self.model.correction:
            self.model.correction.reset()


def _copy(universal: FusedTrainer, scenario: int) -> Built:
    """With another history encoder. What the ranking loss does not train is shared."""
    frozen = [p for _, encoder, _ in universal.encoders() for p in encoder.frozen]
    model = deepcopy(universal.model, {id(x): x for x in (*frozen, *universal.problem.plugins)})
    history = model.config.history.model_copy(update={"name": TARGETED})
    model.history = history.build("history encoder", ()).to(universal.problem.device)
    model.history.shuffled = model.config.shuffle_histories
    model.scenario = scenario if scenario >= 0 else None
    model.config = model.config.model_copy(update={"history": history, "scenario": model.scenario})
    graphs = replace(universal.graphs, messages={})
    graphs.described, graphs.has_id = universal.graphs.described, universal.graphs.has_id
    return Built(model, graphs, None)
