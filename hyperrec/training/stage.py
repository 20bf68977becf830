"""What the training loop needs to know about one stage."""

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

import numpy as np
from torch import Tensor
from torch.optim import Optimizer


@dataclass(frozen=True)
class Stage:
    """One phase of training, such as pretraining: its batches, loss, optimisers and stopping."""

    name: str
    batches: Callable[[np.random.Generator], Collection[Any]]
    """One epoch's batches. A batch is whatever `loss` takes, such as a subset of nodes."""
    loss: Callable[[Any, np.random.Generator], Mapping[str, Tensor]]
    """Named terms, which are summed. The generator belongs to this step alone."""
    optimizers: Callable[[], Sequence[Optimizer]]
    """Called as the stage starts. Parameters that none of them holds are frozen."""
    epochs: int
    validate: Callable[[], float] | None = None
    """It need not be a ranking metric. Without it, the last epoch is kept."""
    metric: str = "validation"
    patience: int = 10
    """Epochs without a better validation figure before the stage stops."""
    alternative: bool = False
    """Start from the weights that the stage before started from, and keep the better result."""
    schedule: Callable[[float], float] | None = None
    """From the share of the stage that is done to a factor on every learning rate."""
    prepare: Callable[[], None] | None = None
    """Sets the weights that the stage starts from. A resumed stage does not call it again."""
    report: Callable[[], Mapping[str, float]] | None = None
    """Figures to log after each epoch, beside the loss."""
    lower_is_better: bool = False
    fresh: bool = False
    """No earlier stage trains its weights, so only after a warm start are they worth keeping."""
    divide: Callable[[Any, int, int], Any] | None = None
    """From a batch, a process's rank and their number to its share. Else each takes the whole."""

    def merit(self, score: float) -> float:
        """A validation figure with its sign set so that higher is better."""
        return -score if self.lower_is_better else score

    def shortened(self, share: float) -> Stage:
        """With that share of its steps: fewer epochs, each of which may stop early."""
        epochs = math.ceil(share * self.epochs)  # 0 only for a stage that never runs

        def batches(rng: np.random.Generator) -> list[Any]:
            whole = self.batches(rng)
            return list(islice(whole, math.ceil(len(whole) * share * self.epochs / epochs)))

        return replace(self, epochs=epochs, batches=batches)


def warm_up_and_decay(done: float, warm_up: float = 0.05) -> float:
    """A learning-rate factor that is linear in `done`: from 0 up to 1 at `warm_up`, then to 0."""
    return min(done / warm_up, (1 - done) / (1 - warm_up))
