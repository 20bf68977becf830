"""Training the fused network, and reading histories with it."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import asdict, replace
from functools import partial
from typing import Any, ClassVar, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.optim import SGD, AdamW, Optimizer

from hyperrec.data import Folds, Histories
from hyperrec.data.groups import distinct
from hyperrec.data.histories import indicator
from hyperrec.encoders import IdTable
from hyperrec.encoders.history import events_of
from hyperrec.errors import listing
from hyperrec.mappings import within
from hyperrec.nn import bpr_against_users, sampled_softmax
from hyperrec.nn.precision import mixed_precision
from hyperrec.ranking.outputs import Vectors
from hyperrec.recipes.base import Model, Problem
from hyperrec.recipes.fused.blend import Blend, Reading
from hyperrec.recipes.fused.encoders import text_columns
from hyperrec.recipes.fused.final import FinalVectors
from hyperrec.recipes.fused.network import Network
from hyperrec.recipes.fused.objectives import Objectives
from hyperrec.recipes.fused.plan import Plan
from hyperrec.recipes.fused.settings import FusedSettings, Negatives, SoftmaxSettings
from hyperrec.recipes.fused.snapshot import FusedSnapshot, tensors_to_keep
from hyperrec.recipes.fused.steps import (
    Batch,
    HeldOutSteps,
    NextItemSteps,
    Step,
    Steps,
)
from hyperrec.recipes.placing import place
from hyperrec.recipes.snapshot import EVERYWHERE, Snapshot
from hyperrec.training.rows import RowAdam
from hyperrec.training.stage import Stage, warm_up_and_decay

_QUERIES_AN_EPOCH = 4_000
_NO_NEGATIVE = -1e4
_BETA = 0.98

_TEXT_ENCODERS = {"sentence": "sentence embeddings", "precise": "attention experts", "said": "SAID"}
_TEXT_MODEL_LR = 3e-5
LATER_RATE = 0.15
"""The share of the learning rate for a stage that starts from trained weights."""
_REFIT_RATE = 0.5
_DESCENT_RATE = 0.3
_LONGEST_NEW = 1
"""Of a new item's ID vector. A trained one is about half as long."""


class Frozen(NamedTuple):
    """The network's outputs on all training rows."""

    read: Tensor
    readable: np.ndarray
    """Marks the items of which anything is known."""
    candidates: Tensor
    members: Tensor | None
    """Each user's state, if a task passes it on."""


class FusedModel(Model):
    targeted: ClassVar[bool] = False

    def __init__(
        self, problem: Problem, plan: Plan, shape: FusedSettings, settings: SoftmaxSettings
    ) -> None:
        super().__init__(problem, settings)
        self.plan, self.shape, self.settings, data = plan, shape, settings, problem.split.data
        self.network = Network(problem, plan, shape, self.targeted)
        self.objectives = Objectives(problem, plan)
        self.tokens = problem.pretrained.tokens
        self.text_layer = self.tokens.layer if self.tokens and not self.targeted else None

        self.described = self.network.user_tasks.described
        assert problem.folds is not None
        self.steps = self._steps(
            problem.folds, bool(self.described.any()) or not plan.has_histories
        )
        rows = problem.split.training_rows
        sizes = len(data.users), len(data.items)
        self.seen = indicator(data.user_num[rows], data.item_num[rows], sizes)
        self.trained_items = distinct(data.item_num[rows])
        self.blend: Blend | None = None
        self._sample = problem.valid.sample(_QUERIES_AN_EPOCH)
        self._validated: Frozen | None = None
        self._recent: Tensor | None = None
        """From the epoch's start: the users' states or, for pooling, the items that make them."""

    def _steps(self, folds: Folds, newcomers: bool) -> Steps:
        if self.plan.reads_order:
            return NextItemSteps(self.problem.split, folds, newcomers, self.shape.length)
        return HeldOutSteps(self.problem.split, folds, newcomers)

    def id_tables(self) -> dict[str, IdTable]:
        return {"item": self.network.ids, **self.objectives.id_tables()}

    def hyperedge_tables(self) -> dict[str, nn.Parameter]:
        return self.network.hyperedge_tables()

    def parts(self) -> dict[str, list[nn.Parameter]]:
        parts = self.network.parts()
        if self.text_layer:
            parts[f"text model: {self.shape.language_model}"] = [*self.text_layer.parameters()]
        return parts

    def stages(self) -> list[Stage]:
        name = "universal" if self.plan.sequence == "precise" else "train"
        thaw = self.shape.thaw if self.text_layer else "never"
        first = self.stage(name, self.plan.epochs, thawed=thaw == "always")
        stages = [replace(self.catching_up(first), fresh=True)]
        if thaw == "after":
            stages.append(self.stage("thaw", -(-self.plan.epochs // 8), LATER_RATE, thawed=True))
        return stages

    def refit_stages(self, ran: Counter[str]) -> list[Stage]:
        stage = self.stage("refit", ran["train"] + ran["universal"], _REFIT_RATE)
        return [self.catching_up(stage)]

    def catching_up(self, stage: Stage) -> Stage:
        """From trained weights, there are few steps in which to learn a sudden best-seller."""
        if not (additions := self.problem.additions):
            return stage
        table, new = self.network.ids.weight, self.tensor(additions.new_items)

        @torch.no_grad()
        def prepare() -> None:
            # Without events an item went without its ID vector, which is still random.
            table[new] = 0

        @torch.no_grad()
        def shorten(*_: object) -> None:
            # Normalising has a huge slope at 0, and a very long vector could never turn again.
            table[new] = table[new].renorm(2, 0, _LONGEST_NEW)

        def optimizers() -> list[Optimizer]:
            # Adam moves every row alike, and plain descent each by the number of its events.
            descent = SGD([table], _DESCENT_RATE)
            descent.register_step_post_hook(shorten)
            return [*stage.optimizers(), descent]

        return replace(stage, prepare=prepare, optimizers=optimizers)

    def stage(self, name: str, epochs: int, rate: float = 1, thawed: bool = False) -> Stage:
        """`rate` is a factor on the network's rates, and `thawed` trains the text model too."""

        def optimizers() -> list[Optimizer]:
            lr, decay = rate * self.settings.lr, self.settings.weight_decay
            groups = self.network.parameter_groups(lr)
            groups.append({"params": list(self.objectives.parameters()), "lr": 4 * lr})
            if thawed and self.text_layer:
                groups.append({"params": [*self.text_layer.parameters()], "lr": _TEXT_MODEL_LR})
            tables = self.objectives.id_tables().values()
            sparse = {*self.network.sparse_tables(), *(t.weight for t in tables if t.sparse)}
            dense, rows = (
                [
                    g | {"params": [p for p in g["params"] if (p in sparse) == wanted]}
                    for g in groups
                ]
                for wanted in (False, True)
            )
            adam = AdamW(dense, lr, betas=(0.9, _BETA), weight_decay=decay, fused=True)
            return [adam, RowAdam(rows, lr, _BETA, decay)]

        return Stage(
            name,
            self.batches,
            self.loss,
            optimizers,
            epochs,
            self.validate if len(self.problem.valid) else None,
            self.metric,
            self.settings.patience,
            schedule=warm_up_and_decay,
            prepare=self.prepare,
            divide=Step.share,
        )

    def prepare(self) -> None:
        self._validated = None

    def batches(self, rng: np.random.Generator) -> list[Step]:
        # Validation has just computed the same from these very weights, if there was one.
        with mixed_precision(self.problem.device):
            read, *_, members = self._validated or self.freeze()
        self._recent, self._validated = members if self.plan.reads_order else read, None
        # Hypergraphs that must be built anew for each visit make it dearer.
        return self.steps.epoch(
            self.plan.batch_size, rng, 4 if self.problem.graphs.fit_in_memory else 2
        )

    def loss(
        self, step: Step, rng: np.random.Generator, against: Negatives = "items"
    ) -> dict[str, Tensor]:
        batch, network = self.steps.batch(step, rng), self.network
        count = min(self.plan.negatives, len(self.trained_items)) if against == "items" else 0
        negatives = rng.choice(self.trained_items, count, replace=False)
        needed = [batch.events.item, batch.target_item, negatives]
        touched, rows = np.unique(np.concatenate(needed), return_inverse=True)
        history, targets, drawn = np.split(rows, [len(batch.events.item), len(rows) - count])
        items, users = self.tensor(touched), self.tensor(batch.user)
        features = self.problem.features

        with mixed_precision(self.problem.device):
            if step.opens_visit:
                self._listen(step.fold)
            read, candidates = network.items(items, step.fold)
            states = network.history(read, batch.events._replace(item=history), batch.after)
            own = features.of_fold("user", step.fold)[users] if features else None
            fused = network.users(states, users, self.tensor(batch.final), own, step.fold)
            queries, query = fused / self.plan.temperature, self.tensor(batch.target_query)
            positives = candidates.index_select(0, self.tensor(targets))
            if against == "items":
                rivals = candidates.index_select(0, self.tensor(drawn))
                offsets = self._offsets(batch, negatives, fused.dtype)
                loss = sampled_softmax(queries, query, positives, rivals, offsets)
            else:
                lacking = self.seen[batch.user][:, batch.target_item].toarray().T == 0
                loss = bpr_against_users(queries, query, positives, self.tensor(lacking))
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
        """Pass messages over a fold's hypergraphs. No sender's history holds that fold's rows."""
        network = self.network.eval()
        features = {}
        if network.item_tasks.tasks or "item" in self.objectives.tasks:
            features["item"] = network.all_features(fold)
            network.item_tasks.listen(features["item"], fold)
        if self._users_send and (members := self._recent) is not None:
            events = self.steps.visible(fold)
            if not self.plan.reads_order:
                members = network.history.states(members, events)
            present = events.lengths > 0
            # Like dropout: the members that are left stand in for those that the fold hides.
            scale = self.steps.users / max(int(present.sum()), 1)
            features["user"] = members * self.tensor(present * scale)[:, None].to(members)
            network.user_tasks.listen(features["user"], fold)
        self.objectives.listen(features, fold)
        network.train()

    @property
    def _users_send(self) -> bool:
        return bool(self.network.user_tasks.tasks) or "user" in self.objectives.tasks

    @torch.no_grad()
    def freeze(self) -> Frozen:
        network, members, self._recent, self._validated = self.network.eval(), None, None, None
        network.user_tasks.reader.forget()
        if self.tokens:
            self.tokens.refresh()
        if network.item_tasks.tasks:
            network.item_tasks.listen(network.all_features(None), None)
        read, candidates = network.all_items()
        network.item_tasks.reader.forget()
        if self._users_send:
            events = self.steps.visible(None)
            members = network.history.states(read, events)
            members *= self.tensor(events.lengths > 0)[:, None]
            network.user_tasks.listen(members, None)
        return Frozen(read, read.any(1).cpu().numpy(), candidates.float(), members)

    def read(self, frozen: Frozen, histories: Histories) -> Reading:
        # If no history was ever read in training, the network cannot; the blend does it.
        counts = (histories.weight > 0) & frozen.readable[histories.item]
        events = events_of(histories, counts & self.plan.has_histories, self._preferred(histories))
        states = self.network.history.states(frozen.read, events)
        own = self.problem.features.of_histories(histories) if self.problem.features else None
        users, warm = self.tensor(histories.user), self.tensor(events.lengths > 0)
        fused = self.network.users(states, users, warm, own, None)
        return Reading(histories, states.float(), fused.float())

    def _preferred(self, histories: Histories) -> np.ndarray | None:
        return None

    def validate(self) -> float:
        with mixed_precision(self.problem.device):
            self._validated = frozen = self.freeze()
            reading = self.read(frozen, self._sample)
        users = reading.unblended(frozen.candidates, self.plan)
        return self.score(
            self.vectors({"item": frozen.candidates}, {}, {"valid": users}, {}), self._sample
        )

    @torch.no_grad()
    def outputs(self, histories: Mapping[str, Histories]) -> Vectors:
        frozen, graphs = self.freeze()._replace(members=None), self.problem.graphs
        final = FinalVectors(
            self.problem,
            self.plan,
            frozen.candidates,
            self.described,
            partial(self.read, frozen),
            self._earlier_weights(),
        )
        self.blend, self._final = final.blend, {"read": frozen.read, "popular": final.popular}
        users, fallback = {}, {}
        for name, queries in histories.items():
            users[name], fallback[name] = final.users(queries)
        self.network.user_tasks.reader.forget()

        nodes, lost = {"item": final.items}, {"item": final.unplaced}
        for node, table in self.objectives.id_tables().items():
            trained = [graphs.graph(task).covered for task in self.objectives.tasks[node]]
            nodes[node], lost[node] = place(
                F.normalize(table()), torch.stack(trained).any(0), graphs.over(node).values()
            )
        return self.vectors(nodes, lost, users, fallback, final.shifts())

    def _earlier_weights(self) -> Mapping[str, float]:
        """Without validation, those of an earlier run that read histories in the same way."""
        earlier = self.problem.earlier
        alike = self.plan.reads_as(earlier) and not len(self.problem.valid)
        return earlier.get("weights", {}) if alike else {}

    def snapshots(self) -> dict[str, Snapshot]:
        tensors = self._final | tensors_to_keep(self.network, self.blend, self.problem)
        return {EVERYWHERE: FusedSnapshot.of(tensors, self.shape, self.choices())}

    def kept(self, histories: Mapping[str, Histories]) -> dict[str, np.ndarray]:
        semantics = self.problem.pretrained.semantics
        return within("said", semantics.arrays()) if semantics else {}

    def choices(self) -> dict[str, Any]:
        chosen = asdict(self.plan) | {"text": self.problem.pretrained.text is not None}
        chosen["text_columns"] = text_columns(self.problem.split.data)
        chosen["text_model"] = self.problem.pretrained.text_model
        if backbone := self.problem.pretrained.backbone:
            chosen["backbone"] = backbone.settings.model_dump()
        chosen["objectives"] = [task for tasks in self.objectives.tasks.values() for task in tasks]
        if semantics := self.problem.pretrained.semantics:
            chosen["said"] = semantics.facts() | {"model": chosen["text_model"]}
        if self.blend:
            weights = zip(self.blend.names, self.blend.weights.tolist(), strict=True)
            chosen["weights"] = {name: round(weight, 4) for name, weight in weights if weight}
        return chosen

    def notes(self) -> list[str]:
        chosen = self.choices()
        how = _TEXT_ENCODERS.get(self.shape.text)
        notes = [self.plan.describe() + f"; item text by {how}" * chosen["text"]]
        if semantics := self.problem.pretrained.semantics:
            notes.append(semantics.describe())
        if chosen["objectives"]:
            notes.append(f"also predicting the hyperedges of {listing(chosen['objectives'], 20)}")
        if (before := self.problem.earlier.get("sequence")) not in (None, self.plan.sequence):
            notes.append(
                f"the last training read histories by {before}: its figures are of another model"
            )
        if self.blend:
            source = "as before" if self._earlier_weights() else "by default"
            source = "from validation" if len(self.problem.valid) else source
            weights = (f"{name} {weight:.2g}" for name, weight in chosen["weights"].items())
            notes.append(f"weights of the score, {source}: {listing(weights, 30)}")
        return notes
