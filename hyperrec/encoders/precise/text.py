"""PRECISE's item encoder as a plug-in: `model.text=precise`."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, ClassVar, Literal

import torch
from pydantic import NonNegativeInt, PositiveInt
from torch import Tensor, nn
from torch.nn import functional as F
from torch.optim import Optimizer

from hyperrec.console import Reporter
from hyperrec.data import Split
from hyperrec.encoders.precise.experts import Experts
from hyperrec.encoders.text import (
    TextEncoder,
    TextSettings,
    item_order,
    item_texts,
    no_text,
    text_cells,
    text_identity,
)
from hyperrec.encoders.tokens import TokenStates
from hyperrec.models.encoder import Loaded, NewNodes, Setup
from hyperrec.models.fused.optimizers import adam
from hyperrec.models.fused.trainer import LATER_RATE, FusedTrainer
from hyperrec.plugins import encoder
from hyperrec.settings import Settings
from hyperrec.training import Stage

_LAYER_LR = 3e-5


class ExpertSettings(TextSettings):
    """The settings under `model`."""

    experts: NonNegativeInt = 4
    """How many experts pool an item's tokens; with 0 it is their mean."""
    top_experts: PositiveInt = 2
    """How many of them an item uses."""
    thaw: Literal["after", "always", "never"] = "after"
    """When the language model's last layer is trained; `after` is alternate training."""


@encoder("item", name="precise")
class ExpertText(TextEncoder):
    """`Experts` over a language model's token states. They fill the second half of the columns.

    Args:
        dim: the width of the items' features.
        width: that of the token states.
        experts, top: as for `Experts`.
        layer: the shapes of the weights in the language model's last layer, which it trains.
        text_model, tokens: as for `TokenStates`.
        columns: the items' columns that it reads.
    """

    settings: ClassVar[Mapping[str, type[Settings]]] = {"model": ExpertSettings}
    centre: Tensor
    white: Tensor

    def __init__(
        self,
        dim: int,
        width: int,
        experts: int,
        top: int,
        layer: list[list[int]],
        text_model: str,
        tokens: int,
        columns: list[str],
    ) -> None:
        super().__init__()
        self.dim, self.reserved = dim, dim // 2
        self.text_model, self.tokens, self.columns = text_model, tokens, columns
        self.experts = Experts(width, self.reserved, experts, top)
        self.layer = nn.ParameterList(torch.empty(shape) for shape in layer)
        self.register_buffer("centre", torch.zeros(width))
        self.register_buffer("white", torch.eye(width))

    @classmethod
    def check(cls, split: Split, settings: Any, warm: bool) -> None:
        if not split.data.text_columns:
            raise no_text(settings)

    @classmethod
    def load(cls, split: Split, settings: Any, device: torch.device, reporter: Reporter) -> Loaded:
        columns, (model, tokens) = split.data.text_columns, cls.reading(settings)
        cells = split.data.items[columns]
        texts = item_texts(cells.take(item_order(len(cells), settings)))
        arguments = {"text_model": model, "tokens": tokens, "columns": columns}
        states = TokenStates(texts, model, tokens, device, reporter)
        return Loaded((states, arguments), text_identity(model, cells))

    @classmethod
    def configure(cls, setup: Setup) -> dict[str, Any]:
        (states, arguments), model = setup.loaded, setup.settings.model
        sizes = {"dim": setup.dim, "width": states.width, "experts": model.experts}
        layer = [list(weights.shape) for weights in states.layer.parameters()]
        return sizes | {"top": model.top_experts, "layer": layer, **arguments}

    def prepare(self, setup: Setup) -> TokenStates:
        states = setup.loaded[0]
        self.layer = nn.ParameterList(states.layer.parameters())
        self.centre.copy_(states.centre)
        self.white.copy_(states.white)
        return states

    def inputs_for(self, new: NewNodes) -> TokenStates | None:
        if not any(texts := item_texts(text_cells(new.table, self.columns))):
            return None
        reading = self.text_model, self.tokens, "cpu", new.reporter
        states = TokenStates(texts, *reading, standard=(self.centre, self.white))
        for pretrained, trained in zip(states.layer.parameters(), self.layer, strict=True):
            pretrained.data.copy_(trained.detach())
        return states

    def forward(self, inputs: TokenStates, nodes: Tensor, fold: int | None) -> Tensor:
        return F.pad(self.experts(inputs, nodes), (self.dim - self.reserved, 0))

    @property
    def frozen(self) -> set[nn.Parameter]:  # type: ignore[override]
        """The language model's layer, which only a stage that thaws it trains."""
        return set(self.layer.parameters())

    def summary(self, inputs: TokenStates) -> Tensor:
        return inputs.means

    def refresh(self, inputs: TokenStates) -> None:
        inputs.refresh()

    def stages(self, inputs: Any, stages: list[Stage], trainer: Any) -> list[Stage]:
        """By `model.thaw`, the language model's layer learns in its own stage, or throughout."""
        assert isinstance(trainer, FusedTrainer)
        settings = trainer.recipe

        def thawed(stage: Stage) -> Stage:
            def optimizers() -> list[Optimizer]:
                layer = [{"params": [*self.layer.parameters()], "lr": _LAYER_LR}]
                return [*stage.optimizers(), *adam(layer, set(), settings.train.weight_decay)]

            return replace(stage, optimizers=optimizers)

        thaw = settings.model.thaw  # type: ignore[attr-defined]
        if thaw == "after":
            return [
                *stages,
                thawed(trainer.stage("thaw", -(-trainer.plan.epochs // 8), LATER_RATE)),
            ]
        return [*map(thawed, stages)] if thaw == "always" else stages

    def notes(self, inputs: Any) -> list[str]:
        return [f"item text by attention experts, over {self.variant}"]
