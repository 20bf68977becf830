"""Training the fused network, and reading histories with it."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F
from torch.optim import AdamW, Optimizer

from hyperrec.data import Histories
from hyperrec.data.histories import indicator
from hyperrec.encoders import IdTable
from hyperrec.encoders.history import Events
from hyperrec.errors import listing
from hyperrec.nn import sampled_softmax
from hyperrec.nn.precision import mixed_precision
from hyperrec.ranking.outputs import Vectors
from hyperrec.recipes.base import Model, Problem
from hyperrec.recipes.fused.blend import Blend, Reading
from hyperrec.recipes.fused.counted import CountedPart
from hyperrec.recipes.fused.network import Network
from hyperrec.recipes.fused.objectives import Objectives
from hyperrec.recipes.fused.plan import Plan
from hyperrec.recipes.fused.settings import FusedSettings, SoftmaxSettings
from hyperrec.recipes.fused.steps import Batch, HeldOutSteps, NextItemSteps, Step
from hyperrec.recipes.placing import place, popular_user
from hyperrec.training.stage import Stage, warm_up_and_decay

_QUERIES_AN_EPOCH = 4_000
_QUERIES_TO_WEIGH = 12_000
_NO_NEGATIVE = -1e4


class Frozen(NamedTuple):
    """The network's outputs on all training rows."""

    read: Tensor
    candidates: Tensor
    members: Tensor | None
    """Each user's state, if a task passes it on."""


class FusedModel(Model):
    def __init__(
        self, problem: Problem, plan: Plan, shape: FusedSettings, settings: SoftmaxSettings
    ) -> None:
        super().__init__(problem, settings)
        self.plan, self.settings, graphs, split = plan, settings, problem.graphs, problem.split
        self.network = Network(graphs, problem.text, plan, shape)
        self.objectives = Objectives(graphs, plan.dim, plan.has_histories)

        self.described = self.network.user_tasks.described
        newcomers = bool(self.described.any()) or not plan.has_histories
        assert problem.folds is not None
        self.steps = (
            NextItemSteps(split, problem.folds, newcomers, shape.length)
            if plan.reads_order
            else HeldOutSteps(split, problem.folds, newcomers)
        )
        sizes = len(split.data.users), len(split.data.items)
        self.seen = indicator(self.steps.user, self.steps.item, sizes)
        self.trained_items = np.unique(self.steps.item)
        self.blend: Blend | None = None
        self._validated: Frozen | None = None

    def id_tables(self) -> dict[str, IdTable]:
        return {"item": self.network.ids, **self.objectives.id_tables()}

    def stages(self) -> list[Stage]:
        validate = self.validate if len(self.problem.valid) else None
        return [
            Stage(
                "train",
                self.batches,
                self.loss,
                self.optimizers,
                self.plan.epochs,
                validate,
                self.metric,
                self.settings.patience,
                schedule=warm_up_and_decay,
            )
        ]

    def optimizers(self) -> list[Optimizer]:
        lr, decay = self.settings.lr, self.settings.weight_decay
        groups = self.network.parameter_groups(lr)
        groups.append({"params": list(self.objectives.parameters()), "lr": 4 * lr})
        return [AdamW(groups, lr, betas=(0.9, 0.98), weight_decay=decay, fused=True)]

    def batches(self, rng: np.random.Generator) -> list[Step]:
        # Validation has just computed the same from these very weights, if there was one.
        with mixed_precision(self.problem.device):
            self._recent, self._validated = self._validated or self.freeze(), None
        return self.steps.epoch(self.plan.batch_size, rng)

    def loss(self, step: Step, rng: np.random.Generator) -> dict[str, Tensor]:
        batch, network = self.steps.batch(step, rng), self.network
        count = min(self.plan.negatives, len(self.trained_items))
        negatives = rng.choice(self.trained_items, count, replace=False)
        needed = [batch.events.item, batch.target_item, negatives]
        distinct, rows = np.unique(np.concatenate(needed), return_inverse=True)
        history, targets, drawn = np.split(rows, [len(batch.events.item), len(rows) - count])
        items, users = self.tensor(distinct), self.tensor(batch.user)

        with mixed_precision(self.problem.device):
            if step.opens_visit:
                self._listen(step.fold)
            read, candidates = network.items(items)
            states = network.history(read, batch.events._replace(item=history), batch.after)
            fused = network.users(states, users, self.tensor(batch.final))
            loss = sampled_softmax(
                fused / self.plan.temperature,
                self.tensor(batch.target_query),
                candidates.index_select(0, self.tensor(targets)),
                candidates.index_select(0, self.tensor(drawn)),
                self._offsets(batch, negatives, fused.dtype),
            )
        vectors = {"item": (items, candidates), "user": (users, fused)}
        terms = self.objectives.losses(vectors, step.fold, rng)
        weight = self.settings.pretrain_weight
        return {"user.interactions": loss} | {task: weight * x for task, x in terms.items()}

    def _offsets(self, batch: Batch, negatives: np.ndarray, dtype: torch.dtype) -> Tensor:
        """Ranking will mask a user's items, so they are no negatives; with repeats, they are."""
        if self.problem.split.repeats:
            shape = len(batch.user), self.seen.shape[1]
            own, row = indicator(batch.target_query, batch.target_item, shape), np.arange(shape[0])
        else:
            users, row = np.unique(batch.user, return_inverse=True)
            own = self.seen[users]
        correction = np.log(len(self.trained_items) / len(negatives))
        shape = own.shape[0], len(negatives)
        offsets = torch.full(shape, correction, dtype=dtype, device=self.problem.device)
        offsets[tuple(map(self.tensor, own[:, negatives].nonzero()))] = _NO_NEGATIVE
        return offsets.index_select(0, self.tensor(row))

    @torch.no_grad()
    def _listen(self, fold: int) -> None:
        """Pass messages over a fold's hypergraphs. No sender has read that fold's rows."""
        network = self.network.eval()
        features = {"item": network.all_features()}
        if (members := self._recent.members) is not None:
            events = self.steps.visible(fold)
            if not self.plan.reads_order:
                members = network.states(self._recent.read, events)
            present = events.lengths > 0
            # Like dropout: the members that are left stand in for those that the fold hides.
            scale = self.steps.users / max(present.sum(), 1)
            features["user"] = members * self.tensor(present)[:, None] * scale
            network.user_tasks.listen(features["user"], fold)
        network.item_tasks.listen(features["item"], fold)
        self.objectives.listen(features, fold)
        network.train()

    @torch.no_grad()
    def freeze(self) -> Frozen:
        network, members = self.network.eval(), None
        network.item_tasks.listen(network.all_features(), None)
        read, candidates = network.all_items()
        if network.user_tasks.tasks or "user" in self.objectives.tasks:
            events = self.steps.visible(None)
            members = network.states(read, events) * self.tensor(events.lengths > 0)[:, None]
            network.user_tasks.listen(members, None)
        return Frozen(read, candidates.float(), members)

    def read(self, frozen: Frozen, histories: Histories) -> Reading:
        # If no history was ever read in training, the network cannot; the blend does it.
        counts = (histories.weight > 0) & frozen.read.any(1).cpu().numpy()[histories.item]
        counts &= self.plan.has_histories
        lengths = np.bincount(histories.query[counts], minlength=len(histories))
        events = Events(histories.item[counts], histories.weight[counts], lengths)
        states = self.network.states(frozen.read, events)
        fused = self.network.users(states, self.tensor(histories.user), self.tensor(lengths > 0))
        return Reading(histories, states.float(), fused.float())

    def validate(self) -> float:
        sample = self.problem.valid.sample(_QUERIES_AN_EPOCH)
        with mixed_precision(self.problem.device):
            self._validated = frozen = self.freeze()
            reading = self.read(frozen, sample)
        users = reading.unblended(frozen.candidates, self.plan)
        return self.score(
            self.vectors({"item": frozen.candidates}, {}, {"valid": users}, {}), sample
        )

    @torch.no_grad()
    def outputs(self, histories: Mapping[str, Histories]) -> Vectors:
        frozen, graphs, split = self.freeze(), self.problem.graphs, self.problem.split
        known = frozen.candidates.any(1)
        items, unplaced = place(frozen.candidates, known, graphs.over("item").values())
        if self.plan.spectral:
            text = None if self.network.text is None else self.network.text.features
            counted = CountedPart(graphs, text, self.plan)
            self.blend = Blend(items, counted, self.plan, bool(self.described.any()))
            if len(valid := self.problem.valid.sample(_QUERIES_TO_WEIGH)):
                self.blend.tune(self.read(frozen, valid), mask_seen=not split.repeats)
            items = self.blend.items()
        popular = popular_user(items, self.tensor(self.seen.sum(0)))

        users, fallback = {}, {}
        for name, queries in histories.items():
            reading = self.read(frozen, queries)
            users[name] = (
                self.blend.users(reading) if self.blend else reading.unblended(items, self.plan)
            )
            readable = queries.faded(1) @ known.cpu().numpy()
            fallback[name] = self.tensor(readable == 0) & ~self.described[self.tensor(queries.user)]
            users[name][fallback[name]] = popular

        nodes, lost = {"item": items}, {"item": unplaced}
        for node, table in self.objectives.id_tables().items():
            trained = [graphs.graph(task).covered for task in self.objectives.tasks[node]]
            nodes[node], lost[node] = place(
                F.normalize(table()), torch.stack(trained).any(0), graphs.over(node).values()
            )
        return self.vectors(nodes, lost, users, fallback)

    def choices(self) -> dict[str, Any]:
        chosen = asdict(self.plan) | {"text": self.problem.text is not None}
        chosen["objectives"] = [task for tasks in self.objectives.tasks.values() for task in tasks]
        if self.blend:
            weights = zip(self.blend.names, self.blend.weights.tolist(), strict=True)
            chosen["weights"] = {name: round(weight, 4) for name, weight in weights if weight}
        return chosen

    def notes(self) -> list[str]:
        chosen = self.choices()
        notes = [self.plan.describe() + "; item text by sentence embeddings" * chosen["text"]]
        if chosen["objectives"]:
            notes.append(f"also predicting the hyperedges of {listing(chosen['objectives'], 20)}")
        if self.blend:
            source = "from validation" if len(self.problem.valid) else "by default"
            weights = (f"{name} {weight:.2g}" for name, weight in chosen["weights"].items())
            notes.append(f"weights of the score, {source}: {listing(weights, 30)}")
        return notes
