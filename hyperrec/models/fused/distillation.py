"""The default's last stage: teaching the vectors what the tasks say outright."""

from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import torch
from scipy import sparse
from torch import Tensor
from torch.optim import Optimizer

from hyperrec.data.events import Events
from hyperrec.data.popularity import popularity
from hyperrec.data.ranges import ranges
from hyperrec.errors import listing
from hyperrec.hypergraph.sparse import Pattern
from hyperrec.models.fused.optimizers import adam
from hyperrec.models.fused.teacher import NETWORK, SCENARIO, SIMILAR, Asked, Teacher, largest
from hyperrec.models.inference import Inference
from hyperrec.rerank.matrices import Csr, rows_of
from hyperrec.training import Stage

if TYPE_CHECKING:
    from hyperrec.models.fused.trainer import FusedTrainer

_QUERIES_AN_ITEM, _MOST_QUERIES = 24, 2_000_000
_QUERIES_A_STEP, _FEWEST_STEPS = 1024, 60
_QUERIES_TO_FIT = 8_000
_CONTEXT, _BAG = 16, 100
"""The most events of a query, with order and without."""
_LINKED, _DRAWN = 48, 1024
"""How many of its linked items a query is asked about, and how many random ones."""
_LEFT_OUT = -1e4
_SCENARIOS = 32
"""So many of the largest are taught. The others keep the network's vectors."""
_HISTORY_RATE, _ITEM_RATE, _OFFSET_RATE = 0.15, 0.002, 0.05


class Distillation:
    """Trains a model's `Correction` and its scenarios' vectors to rank as a `Teacher` does.

    The loss is the cross-entropy between the two softmaxes (https://arxiv.org/abs/1503.02531), over
    a query's linked items and some random ones. A query is a piece of a training history. It needs
    no target, so the links of all training rows can be taught without any leak.

    Args:
        trainer: that of the model, whose other stages come first.
    """

    def __init__(self, trainer: FusedTrainer) -> None:
        assert trainer.model.correction is not None
        self.trainer, self.correction = trainer, trainer.model.correction
        self.choices: dict[str, Any] = {}

    def stage(self) -> Stage:
        """One epoch, which is kept if it does better on validation than the network alone."""
        trainer = self.trainer
        return Stage(
            "distil",
            self._start,
            self.loss,
            self._optimizers,
            epochs=1,
            validate=trainer.validate if len(trainer.problem.valid) else None,
            metric=trainer.metric,
            schedule=lambda done: 1 - done,
            prepare=self.correction.reset,
        )

    def loss(self, size: int, rng: np.random.Generator) -> dict[str, Tensor]:
        """That of one step, on `size` queries."""
        trainer, correction, teacher = self.trainer, self.correction, self.teacher
        user, events = self._queries(size, rng)
        history = correction.weights(events, events.last)
        own = trainer.seen[user] * (not trainer.problem.split.offers_own_items)
        drawn = np.flatnonzero(rng.random(len(self._chances)) < self._chances)
        bonus, device = history @ teacher.links, trainer.problem.device
        asked = _Candidates(bonus, drawn, self._chances[drawn], own, device)

        self._leave_out_the_correction()
        users = self.network.encode(events, user, np.full(size, -1))[0]
        column = rng.integers(-1, len(self._scenarios), size)
        factors = teacher.factors(Asked(users, history, column), asked.items)
        taught = asked.scores(*factors) + asked.bonus
        items = correction.items(self.network.states.items[asked.items], asked.items)
        shifts = trainer.model.shifts(np.append(self._scenarios, -1)[column])
        learned = asked.scores(correction.users(users, history) + shifts, items)
        return {"distillation": -(taught.softmax(1) * learned.log_softmax(1)).sum(1).mean()}

    @cached_property
    def network(self) -> Inference:
        """The trained model without its correction."""
        self._leave_out_the_correction()
        return self.trainer.infer()

    @cached_property
    def teacher(self) -> Teacher:
        """Its weights are fitted on validation or, where there is none, are an earlier run's."""
        problem, split = self.trainer.problem, self.trainer.problem.split
        assert problem.moments is not None
        links = problem.moments.tables(split), problem.moments.memberships(split)
        events = self._events_by_scenario[:, self._scenarios].toarray()
        teacher = Teacher.of(self.network.states.items, *links, popularity(split), events)
        if not len(valid := problem.valid.sample(_QUERIES_TO_FIT)):
            earlier = problem.earlier
            return teacher.following(earlier.get("teacher", {}), earlier.get("teacher_trust", 1))
        self._leave_out_the_correction()
        users, asked = self.network.users(valid.asking_in(-1))[0], Events.of(valid)
        history = self.correction.weights(asked, asked.last)
        column = pd.Index(self._scenarios).get_indexer(valid.scenario)
        queries = Asked(torch.from_numpy(users), history, column)
        return teacher.fitted(queries, valid, valid.masked(not split.repeats))

    def finish(self) -> None:
        """Record the teacher's weights for a refit, and how far that can trust them.

        A target that training never saw teaches that unpopular items win, which stops being true
        once it is trained on. So the trust is the share of the other targets.
        """
        teacher, trainer = self.teacher, self.trainer  # a resumed training makes it only now
        if not self.correction.of_history.weight.any():  # validation kept the network
            teacher = teacher.with_weights({NETWORK: 1, SCENARIO: teacher.weights.get(SCENARIO, 0)})
        trained = np.isin(trainer.problem.valid.targets.indices, trainer.trained_items)
        trust = round(float(trained.mean()), 4) if len(trained) else 1
        self.choices = {"teacher": dict(teacher.weights), "teacher_trust": trust}
        trainer.eval()

    def notes(self) -> list[str]:
        """The teacher's weights in words, for the terms that matter."""
        if not (weights := self.choices.get("teacher")):
            return []
        source = "from validation" if len(self.trainer.problem.valid) else "with no validation"
        terms = (f"{name} {weight:.2g}" for name, weight in weights.items() if abs(weight) >= 0.2)
        return [f"the teacher's weights, {source}: {listing(terms, 30)}"]

    @torch.no_grad()
    def _start(self, rng: np.random.Generator) -> list[int]:
        """Set the two terms that the correction can hold exactly. Returns each step's size."""
        weights, items = self.teacher.weights, self.network.states.items
        self.correction.reset(weights[NETWORK])
        self.correction.of_history.weight.copy_(weights[SIMILAR] * items)
        queries = min(_QUERIES_AN_ITEM * len(self.trainer.trained_items), _MOST_QUERIES)
        steps = max(queries // _QUERIES_A_STEP, _FEWEST_STEPS)
        return [-(-queries // steps)] * steps

    def _queries(self, size: int, rng: np.random.Generator) -> tuple[np.ndarray, Events]:
        """Some users, each with the events up to a random one or, without order, a random part."""
        past, ends = self.trainer.past, self._ends
        if self.trainer.plan.reads_order:
            stops = rng.integers(len(past.item), size=size) + 1
            user = np.searchsorted(ends, stops)
            sizes = np.minimum(stops - ends[user] + past.lengths[user], _CONTEXT)
            return user, past.take(ranges(stops - sizes, sizes), sizes)
        user = rng.choice(self._active, size)
        lengths, share = past.lengths[user], rng.uniform(0.2, 1.2, size)
        sizes = np.ceil(np.minimum(lengths, _BAG) * share).astype(int).clip(1, lengths)
        # Evenly spaced from a random start, so that no event comes twice.
        owner = np.repeat(np.arange(size), sizes)
        places = (ranges(0 * sizes, sizes) + rng.random(size)[owner]) * (lengths / sizes)[owner]
        return user, past.take((ends[user] - lengths)[owner] + places.astype(int), sizes)

    def _leave_out_the_correction(self) -> None:
        self.trainer.model.eval()
        self.correction.train()

    def _optimizers(self) -> list[Optimizer]:
        correction, model = self.correction, self.trainer.model
        tables = correction.of_history, correction.of_item
        groups = [
            {"params": [correction.of_history.weight], "lr": _HISTORY_RATE},
            {"params": [correction.of_item.weight], "lr": _ITEM_RATE},
            {"params": [correction.offset], "lr": _OFFSET_RATE},
            {"params": [model.scenario_vectors], "lr": _OFFSET_RATE * model.config.temperature},
        ]
        return adam(groups, {table.weight for table in tables if table.sparse}, weight_decay=0)

    @cached_property
    def _chances(self) -> np.ndarray:
        """Each item's, of being drawn for a step. Half of the draws go by popularity."""
        users = popularity(self.trainer.problem.split)
        trained = (users > 0) / np.count_nonzero(users)
        return (_DRAWN * (trained + users / users.sum()) / 2).clip(max=1)

    @cached_property
    def _events_by_scenario(self) -> Csr:
        """[items, the model's scenarios], from the training rows."""
        sampler, count = self.trainer.sampler, self.trainer.model.config.scenarios
        rows = np.flatnonzero((sampler.scenario >= 0) & (sampler.scenario < count))
        pairs, shape = (sampler.item[rows], sampler.scenario[rows]), self.trainer.seen.shape
        return sparse.csr_array((np.ones(len(rows), np.float32), pairs), (shape[1], count))

    @cached_property
    def _scenarios(self) -> np.ndarray:
        events = self._events_by_scenario.sum(0)
        return np.argsort(-events, kind="stable")[: min(np.count_nonzero(events), _SCENARIOS)]

    @cached_property
    def _ends(self) -> np.ndarray:
        return np.cumsum(self.trainer.past.lengths)

    @cached_property
    def _active(self) -> np.ndarray:
        return np.flatnonzero(self.trainer.past.lengths)


class _Candidates:
    """The items of one step: each query's most strongly linked ones, and then the `drawn` ones.

    Args:
        bonus: [queries, all items], the links' part of the teacher's logits.
        drawn: random items, which stand for all the others.
        chances: each one's of being drawn.
        own: [queries, all items], above 0 for those that a query would not be offered.
        device: for the tensors.

    Attributes:
        items: the distinct ones.
        bonus: [queries, candidates], each one's entry of the argument.
    """

    def __init__(
        self, bonus: Csr, drawn: np.ndarray, chances: np.ndarray, own: Csr, device: torch.device
    ) -> None:
        linked = largest(bonus - bonus.multiply(own), _LINKED)
        items, columns = np.unique(np.append(drawn, linked.indices), return_inverse=True)
        query, count = rows_of(linked), bonus.shape[0]
        slots = query, np.arange(linked.nnz) - linked.indptr[query]
        table = np.zeros((count, _LINKED), np.int64)
        values, offsets = np.zeros((2, count, _LINKED + len(drawn)), np.float32)
        offsets[:, :_LINKED], offsets[:, _LINKED:] = _LEFT_OUT, -np.log(chances)
        table[slots], values[slots], offsets[slots] = columns[len(drawn) :], linked.data, 0
        offsets[:, _LINKED:][(own + abs(linked))[:, drawn].nonzero()] = _LEFT_OUT
        self.items, self.bonus, self._offsets, self._drawn, linked_columns = (
            torch.as_tensor(x, device=device)
            for x in (items, values, offsets, columns[: len(drawn)], table.ravel())
        )
        rows = torch.arange(count, device=device).repeat_interleave(_LINKED)
        self._linked = Pattern(rows, linked_columns, (count, len(items)))

    def scores(self, users: Tensor, items: Tensor) -> Tensor:
        """[queries, candidates] logits, from [queries, d] and the [len(self.items), d]."""
        linked = self._linked.dots(users, items).view(len(users), _LINKED)
        return torch.cat([linked, users @ items.index_select(0, self._drawn).T], 1) + self._offsets
