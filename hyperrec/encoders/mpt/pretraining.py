"""MPT's pretraining: predicting the next state of Markov chains that are never seen twice."""

import math
from typing import Annotated, Literal, Self

import numpy as np
import torch
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt, model_validator
from torch import Tensor, nn
from torch.nn import functional as F
from torch.optim import AdamW, Muon, Optimizer
from torch.utils.checkpoint import checkpoint

from hyperrec.encoders.mpt.chains import CONCENTRATION, bayes_loss, draw_chains, frequency_loss
from hyperrec.nn import Transformer
from hyperrec.nn.precision import mixed_precision, working_type
from hyperrec.settings import Settings
from hyperrec.training.stage import Stage, warm_up_and_decay

_TOKENS_AT_ONCE = 16_384
"""A larger step is computed in parts, and each part again for its gradient, to bound the memory."""
_UNSEEN_TOKENS = 65_536


class BackboneSettings(Settings):
    """The size for a CPU."""

    dim: PositiveInt = 128
    layers: PositiveInt = 2
    heads: PositiveInt = 2
    states: PositiveInt = 30
    length: Annotated[int, Field(ge=2)] = 64
    """Predictions in a chain."""
    alpha: PositiveFloat = CONCENTRATION
    batch_size: PositiveInt = 64
    """Chains a step."""
    steps: PositiveInt = 50
    """Steps an epoch. The log and the checkpoint follow each epoch."""
    epochs: PositiveInt = 30
    optimizer: Literal["muon", "adamw"] = "muon"
    lr: PositiveFloat = 0.01
    weight_decay: NonNegativeFloat = 0.1

    @model_validator(mode="after")
    def _fits(self) -> Self:
        if not 2 <= self.states <= self.dim:
            raise ValueError("orthonormal states need 2 <= states <= dim")
        if self.dim % (2 * self.heads):
            raise ValueError("rotary positions need a dim that is a multiple of 2 × heads")
        return self

    def transformer(self, dropout: float = 0) -> Transformer:
        """An untrained backbone of this size."""
        return Transformer(self.dim, self.layers, self.heads, self.length, dropout, "llama")


SIZES = {
    "small": BackboneSettings(),
    "paper": BackboneSettings(
        dim=256, layers=4, length=1024, batch_size=512, epochs=380, optimizer="adamw", lr=3e-4
    ),
}


class MarkovPretraining(nn.Module):
    """States are orthonormal vectors, drawn anew for each chain, so none can be memorised."""

    def __init__(self, settings: BackboneSettings, device: torch.device) -> None:
        super().__init__()
        self.settings, self.device, self.transformer = settings, device, settings.transformer()
        nn.init.constant_(self.transformer.norm.weight, 0.3)  # a first guess that is near uniform
        apart = np.random.default_rng(0).spawn(1)[0]  # no step's seed can give this stream
        self.unseen = self._chains(-(-_UNSEEN_TOKENS // settings.length), apart)
        self.limits = {
            "Bayes limit": bayes_loss(self.unseen, settings.states, settings.alpha),
            "state counts": frequency_loss(self.unseen, settings.states),
            "uniform": math.log(settings.states),
        }

    def stage(self) -> Stage:
        """The one stage of pretraining. Each step draws fresh chains."""
        return Stage(
            "pretrain-mpt",
            lambda rng: range(self.settings.steps),
            lambda _, rng: {"next state": self.loss(self._chains(self.settings.batch_size, rng))},
            self._optimizers,
            self.settings.epochs,
            schedule=warm_up_and_decay,
            report=self._report,
        )

    def loss(self, chains: np.ndarray) -> Tensor:
        """The mean cross-entropy of each next state, in chains of the shape [chains, length]."""
        parts = torch.as_tensor(chains, device=self.device).split(
            max(_TOKENS_AT_ONCE // self.settings.length, 1)
        )
        again = len(parts) > 1 and torch.is_grad_enabled()
        sums = [
            checkpoint(self._summed_loss, part, use_reentrant=False)
            if again
            else self._summed_loss(part)
            for part in parts
        ]
        return torch.stack(sums).sum() / chains[:, 1:].size

    def _summed_loss(self, chains: Tensor) -> Tensor:
        count, dim, length = len(chains), self.settings.dim, self.settings.length
        frames = torch.linalg.qr(
            torch.randn(count, dim, self.settings.states, device=self.device)
        ).Q
        with mixed_precision(self.device):
            states = working_type(frames.mT).contiguous()
            x = states[torch.arange(count, device=self.device)[:, None], chains[:, :-1]] * dim**0.5
            hidden = self.transformer(x.flatten(0, 1), np.full(count, length))
            logits = hidden.view(count, length, dim) @ states.mT
        return F.cross_entropy(
            logits.flatten(0, 1).float(), chains[:, 1:].flatten(), reduction="sum"
        )

    def _chains(self, count: int, rng: np.random.Generator) -> np.ndarray:
        settings = self.settings
        return draw_chains(count, settings.states, settings.length + 1, rng, settings.alpha)

    def _optimizers(self) -> list[Optimizer]:
        lr, decay = self.settings.lr, self.settings.weight_decay
        matrices, others = ([p for p in self.parameters() if p.dim() == n] for n in (2, 1))
        return [
            Muon(matrices, lr, decay, adjust_lr_fn="match_rms_adamw")
            if self.settings.optimizer == "muon"
            else AdamW(matrices, lr, weight_decay=decay, fused=True),
            AdamW(others, lr, weight_decay=0, fused=True),
        ]

    @torch.no_grad()
    def _report(self) -> dict[str, float]:
        return {"unseen chains": float(self.loss(self.unseen)), **self.limits}
