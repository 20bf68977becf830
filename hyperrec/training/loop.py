"""The training loop: stages in turn, early stopping, checkpoints."""

import math
import time
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from hyperrec.console import Reporter, Show
from hyperrec.errors import HyperrecError
from hyperrec.training.checkpoint import Checkpoint, Position
from hyperrec.training.devices import reseed
from hyperrec.training.distributed import ProcessGroup
from hyperrec.training.stage import Stage

_CHECKPOINT_SHARE = 0.05
"""After an epoch, a checkpoint is skipped if writing it would take more of the time than this."""


def train(
    model: nn.Module,
    stages: Sequence[Stage],
    seed: int,
    checkpoint: Checkpoint | None = None,
    reporter: Reporter | None = None,
    warm: bool = False,
    group: ProcessGroup | None = None,
) -> list[dict[str, Any]]:
    """Train `model` in place, from the checkpoint if there is one. Returns a record an epoch.

    A stage must improve on the weights that it is handed, by an earlier stage or a `warm` start.
    In a process `group`, only the main process has a checkpoint.
    """
    reporter = reporter or Reporter(verbose=False)
    return _Training(model, seed, checkpoint, reporter, group or ProcessGroup()).run(stages, warm)


class _Training:
    def __init__(
        self,
        model: nn.Module,
        seed: int,
        checkpoint: Checkpoint | None,
        reporter: Reporter,
        group: ProcessGroup,
    ) -> None:
        self.model, self.seed, self.checkpoint, self.reporter = model, seed, checkpoint, reporter
        saved = group.broadcast(checkpoint.load() if checkpoint else None)
        self.group, (self.at, self.restored) = group, saved or (Position(), {})
        self.best, self.start = self.restored.pop("best", {}), self.restored.pop("start", {})
        self.next_checkpoint, self.contest = 0.0, 0

    def run(self, stages: Sequence[Stage], warm: bool) -> list[dict[str, Any]]:
        self.group.align(self.model)
        if self.restored:
            self.model.load_state_dict(self.restored.pop("model"))
            self.reporter.say(f"resuming {stages[self.at.stage].name} after epoch {self.at.epoch}")
        while self.at.stage < len(stages):
            stage = stages[self.at.stage]
            if self.at.epoch == 0 and stage.prepare:
                stage.prepare()
            has_alternative = any(stage.alternative for stage in stages[self.at.stage + 1 :][:1])
            if has_alternative and not self.start:
                self.start = self._weights()
            # Alternatives share their random draws, so that each gives what it would give alone.
            self.contest = sum(not earlier.alternative for earlier in stages[1 : self.at.stage + 1])
            trained = warm or (self.at.stage > 0 and not stage.fresh)
            if self.at.epoch == 0 and not stage.alternative and trained:
                self._validate(stage)
            self._run_stage(stage)
            self.at.stage, self.at.epoch, self.restored = self.at.stage + 1, 0, {}
            if has_alternative:
                self.model.load_state_dict(self.start)
            else:
                self._keep_best()
        return self.at.log

    def _keep_best(self) -> None:
        if self.best:
            self.model.load_state_dict(self.best)
            self.reporter.say(f"kept {self.at.best_place}")
        self.best, self.start, self.at.best_score = {}, {}, None

    def _weights(self) -> dict[str, Tensor]:
        return {name: value.clone() for name, value in self.model.state_dict().items()}

    def _run_stage(self, stage: Stage) -> None:
        optimizers = stage.optimizers()
        trained = {p for o in optimizers for group in o.param_groups for p in group["params"]}
        for parameter in self.model.parameters():
            parameter.requires_grad_(parameter in trained)
        for number, optimizer in enumerate(optimizers):
            _restore(optimizer, self.restored.get(f"optimizer{number}", {}))

        with self.reporter.bar(stage.name, stage.epochs, self.at.epoch) as show:
            while self.at.epoch < stage.epochs and not self._stalled(stage):
                started = time.perf_counter()
                loss = self._run_epoch(stage, optimizers, show)
                self.at.epoch += 1
                score = self._validate(stage)
                record = {
                    "stage": stage.name,
                    "epoch": self.at.epoch,
                    "loss": loss,
                    "validation": score,
                }
                figures = stage.report() if stage.report else {}
                self.at.log.append(record | {**figures, "seconds": time.perf_counter() - started})
                self._save(optimizers)
                status = "" if score is None else f", {stage.metric} {score:.4f}"
                status += "".join(f", {name} {value:.4f}" for name, value in figures.items())
                show(self.at.epoch, f"loss {sum(loss.values()):.4f}{status}")

        self.reporter.say(f"{stage.name}: {self.at.epoch} epochs")

    def _stalled(self, stage: Stage) -> bool:
        """Judged against the stage's own best, so that it has time to overtake another."""
        if stage.validate is None or self.at.epoch == 0:
            return False
        scores = [stage.merit(record["validation"]) for record in self.at.log[-self.at.epoch :]]
        return len(scores) - 1 - int(np.argmax(scores)) >= stage.patience

    def _run_epoch(
        self, stage: Stage, optimizers: Sequence[Optimizer], show: Show
    ) -> dict[str, float]:
        self.model.train()
        totals: dict[str, list[float]] = defaultdict(list)
        batches, parameters = stage.batches(self._generator(0)), list(self.model.parameters())
        for step, batch in enumerate(batches, 1):
            if stage.schedule is not None:
                done = (self.at.epoch + (step - 0.5) / len(batches)) / stage.epochs
                for group in (g for optimizer in optimizers for g in optimizer.param_groups):
                    group["lr"] = group.setdefault("full_lr", group["lr"]) * stage.schedule(done)
            if stage.divide is not None:
                batch = stage.divide(batch, self.group.rank, self.group.size)
            terms = stage.loss(batch, self._generator(step, self.group.rank))
            values = torch.stack(list(terms.values()))
            self.model.zero_grad()
            values.sum().backward()
            values = self.group.average(parameters, values.detach())
            for name, value in zip(terms, values.tolist(), strict=True):
                if not math.isfinite(value):
                    raise HyperrecError(
                        f"the loss of {name} became {value} in epoch {self.at.epoch + 1} of "
                        f"{stage.name}; lower the learning rate"
                    )
                totals[name].append(value)
            for optimizer in optimizers:
                optimizer.step()
            if step < len(batches):
                show(self.at.epoch + step / len(batches), None)
        self.model.zero_grad()
        return {name: float(np.mean(values)) for name, values in totals.items()}

    def _generator(self, step: int, rank: int = 0) -> np.random.Generator:
        """Randomness for one step, torch's included, from the seed and the position alone."""
        rng = np.random.default_rng([self.seed, self.contest, self.at.epoch, step + (rank << 32)])
        reseed(int(rng.integers(2**63)), next(self.model.parameters()).device)
        return rng

    @torch.no_grad()
    def _validate(self, stage: Stage) -> float | None:
        if stage.validate is None:
            return None
        self.model.eval()
        score = self.group.broadcast(stage.validate())  # machines may round differently
        if self.at.best_score is None or stage.merit(score) > stage.merit(self.at.best_score):
            self.best.clear()  # before its successor takes as much memory
            self.best, self.at.best_score = self._weights(), score
            self.at.best_place = (
                f"epoch {self.at.epoch} of {stage.name}: {stage.metric} {score:.4f}"
            )
        return score

    def _save(self, optimizers: Sequence[Optimizer]) -> None:
        started = time.perf_counter()
        if self.checkpoint is None or started < self.next_checkpoint:
            return
        states = {f"optimizer{n}": _flat_state(optimizer) for n, optimizer in enumerate(optimizers)}
        self.checkpoint.save(
            self.at,
            {"model": self.model.state_dict(), "best": self.best, "start": self.start, **states},
        )
        self.next_checkpoint = started + (time.perf_counter() - started) / _CHECKPOINT_SHARE


def _flat_state(optimizer: Optimizer) -> dict[str, Tensor]:
    return {
        f"{index}/{name}": torch.as_tensor(value)
        for index, state in optimizer.state_dict()["state"].items()
        for name, value in state.items()
        if value is not None
    }


def _restore(optimizer: Optimizer, flat: dict[str, Tensor]) -> None:
    state: dict[int, dict[str, Any]] = defaultdict(dict)
    for key, value in flat.items():
        index, name = key.split("/")
        counter = value.dim() == 0 and not value.is_floating_point()  # SparseAdam's step is an int
        state[int(index)][name] = int(value) if counter else value
    optimizer.load_state_dict(optimizer.state_dict() | {"state": state})
