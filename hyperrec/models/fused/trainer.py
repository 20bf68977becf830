"""Training the fused model: its stages, and the loss of one step."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import asdict, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor

from hyperrec.data import Histories
from hyperrec.data.groups import distinct
from hyperrec.data.histories import indicator
from hyperrec.errors import listing
from hyperrec.models.fused.batches import Batch, HeldOutSampler, NextItemSampler, Sampler, Step
from hyperrec.models.fused.building import Built, build_model
from hyperrec.models.fused.distillation import Distillation
from hyperrec.models.fused.model import FusedModel
from hyperrec.models.fused.objectives import Objectives
from hyperrec.models.fused.optimizers import catching_up, ranking_optimizers
from hyperrec.models.fused.plan import Plan
from hyperrec.models.problem import Problem
from hyperrec.models.trainer import ModelTrainer, Result
from hyperrec.nn import sampled_softmax
from hyperrec.nn.precision import mixed_precision
from hyperrec.training.stage import Stage, warm_up_and_decay

if TYPE_CHECKING:
    from hyperrec.models.fused.recipe import FusedRecipe

LATER_RATE = 0.15
"""The share of the learning rate for a stage that starts from trained weights."""
_REFIT_RATE = 0.5
_NO_NEGATIVE = -1e4
_WITHOUT_SCENARIO = 0.2
"""The share of the queries that are asked in no scenario, as a call may ask."""


class FusedTrainer(ModelTrainer):
    """Trains a `FusedModel` by a sampled softmax over the next items, and then distils it.

    Args:
        problem: the data.
        recipe: the settings.
        plan: what the rules chose for this data.
        built: a model to train in place of a fresh one.
    """

    model: FusedModel
    validation_queries = 4_000
    first_stage = "train"

    def __init__(
        self, problem: Problem, recipe: FusedRecipe, plan: Plan, built: Built | None = None
    ) -> None:
        super().__init__(problem, recipe.train)
        self.recipe, self.plan, data = recipe, plan, problem.split.data
        self.objectives = Objectives(problem, plan.has_histories)
        built = built or build_model(problem, recipe, plan, self.objectives.others)
        self.model, self.graphs, self.history_inputs = built
        self.sampler = self.make_sampler()
        self.distillation = Distillation(self) if self.model.correction else None
        rows, sizes = problem.split.training_rows, (len(data.users), len(data.items))
        self.seen = indicator(data.user_num[rows], data.item_num[rows], sizes)
        self.trained_items = distinct(data.item_num[rows])
        self._recent: Tensor | None = None
        """From the epoch's start: the users' states or, without order, the items that make them."""

    def loss(self, step: Step, rng: np.random.Generator) -> dict[str, Tensor]:
        """One training step. Returns the ranking loss and each objective's, by task."""
        model, graphs, fold = self.model, self.graphs, step.fold
        batch, negatives = self.sampler.batch(step, rng), self.negatives(rng)
        # Only the items that the step touches are encoded, and are numbered among themselves.
        queries, needed = batch.queries, [batch.queries.events.item, batch.target_item, negatives]
        touched, rows = np.unique(np.concatenate(needed), return_inverse=True)
        history, targets, drawn = np.split(rows, np.cumsum([*map(len, needed[:2])]))
        queries = queries._replace(events=queries.events._replace(item=history))
        if model.config.scenarios:
            unsaid = rng.random(len(queries.user)) < _WITHOUT_SCENARIO
            queries = queries._replace(scenario=np.where(unsaid, -1, queries.scenario))
        item_nums, user_nums, warm = map(self.tensor, (touched, queries.user, queries.warm))

        with mixed_precision(self.problem.device):
            if step.opens_visit:
                self._propagate(fold)
            items = model.encode_items(graphs, item_nums, fold)
            features = model.encode_features(graphs, user_nums, warm, fold)
            users = model.encode_users(graphs, items.read, queries, features).vectors
            scored = (items.scored.index_select(0, self.tensor(x)) for x in (targets, drawn))
            loss = self.ranking_loss(batch, negatives, users, *scored)

        vectors = {"item": (item_nums, items.scored)}
        vectors["user"] = user_nums, users * self.plan.temperature
        terms = self.objectives.losses(vectors, model.id_tables(), fold, rng)
        weight = self.recipe.train.pretrain_weight
        return {"user.interactions": loss} | {task: weight * x for task, x in terms.items()}

    def negatives(self, rng: np.random.Generator) -> np.ndarray:
        """The random items that all targets of a step are ranked against."""
        count = min(self.plan.negatives, len(self.trained_items))
        return rng.choice(self.trained_items, count, replace=False)

    def ranking_loss(
        self, batch: Batch, drawn: np.ndarray, users: Tensor, positives: Tensor, negatives: Tensor
    ) -> Tensor:
        """The sampled softmax. Ranking will mask a user's own items, so they are no negatives.

        Args:
            batch: the step's.
            drawn: the negatives' numbers.
            users: [queries, d].
            positives: [targets, d].
            negatives: [len(drawn), d].
        """
        user = batch.queries.user
        if self.problem.split.repeats:  # then only a query's own targets are spared
            shape, row = (len(user), self.seen.shape[1]), np.arange(len(user))
            own = indicator(batch.target_query, batch.target_item, shape)
        else:
            user, row = np.unique(user, return_inverse=True)
            own = self.seen[user]
        log_share = np.log(len(self.trained_items) / len(drawn))
        offsets = users.new_full((own.shape[0], len(drawn)), log_share)
        offsets[tuple(map(self.tensor, own[:, drawn].nonzero()))] = _NO_NEGATIVE
        offsets, query = offsets.index_select(0, self.tensor(row)), self.tensor(batch.target_query)
        return sampled_softmax(users, query, positives, negatives, offsets)

    @torch.no_grad()
    def _propagate(self, fold: int) -> None:
        """Pass messages over a fold's hypergraphs. No sender's history holds that fold's rows."""
        model, sent = self.model.eval(), self.model.encode_others(self.graphs)
        if model.item_layers.tasks or "item" in self.objectives.tasks:
            sent["item"] = model.sent_by_items(self.graphs, fold)
            model.propagate(self.graphs, "item", sent["item"], fold)
        if (states := self._recent) is not None:
            visible = self.sampler.events.where(self.sampler.fold != fold)
            if not self.plan.reads_order:
                states = model.sent_by_users(states, visible)
            # Like dropout: the members that are left stand in for those that the fold hides.
            present = visible.lengths > 0
            scale = self.sampler.users / max(int(present.sum()), 1)
            sent["user"] = states * self.tensor(present * scale)[:, None].to(states)
            model.propagate(self.graphs, "user", sent["user"], fold)
        self.objectives.propagate(sent, fold)
        model.train()

    def epoch(self, rng: np.random.Generator) -> list[Step]:
        """The steps of an epoch. What the users send to their tasks is refreshed first."""
        model, self._recent = self.model.eval(), None
        self.graphs.messages.clear()
        model.encoders.refresh(self.graphs)
        if model.user_tasks or "user" in self.objectives.tasks:
            with torch.no_grad(), mixed_precision(self.problem.device):
                self._recent = read = model.encode_items(self.graphs).read
                if self.plan.reads_order:
                    self._recent = model.sent_by_users(read, self.sampler.events)
        model.train()
        # Hypergraphs that must be built anew for each visit make it dearer.
        visits = 4 if self.problem.graphs.fit_in_memory else 2
        return self.sampler.epoch(self.plan.batch_size, rng, visits)

    def make_sampler(self) -> Sampler:
        """The sampler that suits the history encoder."""
        split, folds = self.problem.split, self.problem.folds
        assert folds is not None
        if self.plan.reads_order:
            return NextItemSampler(split, folds, self.serves_newcomers, self.recipe.model.length)
        return HeldOutSampler(split, folds, self.serves_newcomers)

    @property
    def serves_newcomers(self) -> bool:
        """Whether the model must learn to rank for a user with no history."""
        encoders = (encoder for _, encoder in self.model.encoders.named("user"))
        described = self.model.user_layers.given or any(not e.reads_events for e in encoders)
        return bool(described) or not self.plan.has_histories

    def stage(
        self, name: str, epochs: int, rate: float = 1, loss: Callable[..., Any] | None = None
    ) -> Stage:
        """A stage of the ranking loss. `rate` is a factor on all learning rates."""
        settings = self.recipe.train
        return Stage(
            name,
            self.epoch,
            loss or self.loss,
            partial(ranking_optimizers, self.model, rate * settings.lr, settings.weight_decay),
            epochs,
            self.validate if len(self.problem.valid) else None,
            self.metric,
            settings.patience,
            schedule=warm_up_and_decay,
            divide=Step.share,
        )

    def catching_up(self, stage: Stage) -> Stage:
        """The stage as it is, or as `optimizers.catching_up` has it after trained weights."""
        if (new := self.problem.new_items) is None:
            return stage
        return catching_up(stage, self.model.id_tables()["item"].weight, self.tensor(new))

    def stages(self) -> list[Stage]:
        """The ranking loss, with the encoders' own stages around it, and then distillation."""
        first = self.catching_up(self.stage(self.first_stage, self.plan.epochs))
        stages = [replace(first, fresh=True)]
        for _, encoder, inputs in self.encoders():
            stages = encoder.stages(inputs, stages, self)
        return stages + self.last_stages()

    def refit_stages(self, ran: Counter[str], share: float) -> list[Stage]:
        """See `Trainer.refit_stages`. Distillation starts afresh, and so is not shortened."""
        stages = [self.catching_up(self.stage("refit", ran[self.first_stage], _REFIT_RATE))]
        for _, encoder, inputs in self.encoders():
            stages = encoder.refit_stages(inputs, stages, ran)
        return [stage.shortened(share) for stage in stages if stage.epochs] + self.last_stages()

    def last_stages(self) -> list[Stage]:
        """Distillation, if the model has a correction to train."""
        return [self.distillation.stage()] if self.distillation else []

    def result(self, histories: Mapping[str, Histories]) -> Result:
        """See `Trainer.result`."""
        if self.distillation:
            self.distillation.finish()
        return super().result(histories)

    def trained_nodes(self, node: str) -> Tensor:
        """Those that are in a hyperedge of an objective."""
        graphs = self.problem.graphs.named(self.objectives.tasks[node])
        return torch.stack([graph.covered for graph in graphs.values()]).any(0)

    def choices(self) -> dict[str, Any]:
        """The plan, the objectives, and what the encoders and the distillation chose."""
        chosen = asdict(self.plan) | self.model.history.choices(self.history_inputs)
        chosen["text_columns"] = self.problem.split.data.text_columns
        chosen["objectives"] = [task for tasks in self.objectives.tasks.values() for task in tasks]
        for _, encoder, inputs in self.encoders():
            chosen |= encoder.choices(inputs)
        return chosen | (self.distillation.choices if self.distillation else {})

    def notes(self) -> list[str]:
        """See `Trainer.notes`."""
        notes = [self.plan.describe(), *self.model.history.notes(self.history_inputs)]
        notes += [note for _, encoder, inputs in self.encoders() for note in encoder.notes(inputs)]
        if objectives := self.choices()["objectives"]:
            notes.append(f"also predicting the hyperedges of {listing(objectives, 20)}")
        if (before := self.problem.earlier.get("sequence")) not in (None, self.plan.sequence):
            notes.append(
                f"the last training read histories by {before}: its figures are of another model"
            )
        return notes + (self.distillation.notes() if self.distillation else [])
