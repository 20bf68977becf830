"""MPT's backbone as a plug-in: `model.sequence=mpt`."""

from collections.abc import Mapping
from typing import Any, ClassVar

import torch
from pydantic import NonNegativeInt
from torch import Tensor, nn

from hyperrec.console import Reporter
from hyperrec.data import Split
from hyperrec.data.events import Events
from hyperrec.encoders.mpt.backbone import Backbone, find_backbone
from hyperrec.encoders.mpt.pretraining import BackboneSettings
from hyperrec.errors import HyperrecError, extra
from hyperrec.models.encoder import HistoryEncoder, Loaded, Setup
from hyperrec.nn import Transformer
from hyperrec.plugins import history_encoder
from hyperrec.settings import Settings

_ATTENTION_DROPOUT = 0.2


class MptSettings(Settings):
    """The settings under `model`."""

    backbone: str = "small"
    """The frozen Transformer: `small`, `random`, or a folder that `pretrain-mpt` wrote."""
    lora: NonNegativeInt = 0
    """The rank of LoRA on that backbone; with 0 it stays as it is."""


class PretrainedTransformer(HistoryEncoder):
    """A causal Transformer whose weights are frozen, after one learned gain g:

        state_t = Transformer(g · √d · item_1, ..., g · √d · item_t)_t

    Args:
        transformer: the trained one.
        dim, length, dropout: those of a `HistoryEncoder`.
        rank: of LoRA (https://arxiv.org/abs/2106.09685) on each projection; 0 for none.
    """

    def __init__(
        self, transformer: Transformer, dim: int, length: int, dropout: float, rank: int = 0
    ) -> None:
        super().__init__(dim, dropout, length)
        self.transformer, self.pretrained = transformer, dict(transformer.named_parameters())
        self.frozen = set(self.pretrained.values())
        # Frozen blocks add a fixed amount, so the inputs' length decides how much they matter.
        self.log_gain = nn.Parameter(torch.tensor([1.5]))
        if rank:
            with extra("text"):
                from peft import LoraConfig, inject_adapter_in_model
            linear = [n for n, m in transformer.named_modules() if isinstance(m, nn.Linear)]
            config = LoraConfig(r=rank, lora_alpha=rank, target_modules=linear)
            inject_adapter_in_model(config, transformer)

    def read(self, items: Tensor, events: Events, after: Tensor) -> Tensor:
        x = self.tokens(items, events.item)
        return self.transformer(x * self.log_gain.exp().to(x.dtype), events.lengths, after)


@history_encoder(name="mpt")
class MarkovTransformer(PretrainedTransformer):
    """A `PretrainedTransformer` on a backbone that `pretrain_mpt` made.

    Args:
        name: the setting `model.backbone`.
        backbone: the fields of its `BackboneSettings`.
        dim, length, dropout, rank: those of a `PretrainedTransformer`.
    """

    settings: ClassVar[Mapping[str, type[Settings]]] = {"model": MptSettings}

    def __init__(
        self, name: str, backbone: dict[str, Any], dim: int, length: int, dropout: float, rank: int
    ) -> None:
        transformer = BackboneSettings(**backbone).transformer(_ATTENTION_DROPOUT)
        super().__init__(transformer, dim, length, dropout, rank)
        self.name, self.backbone = name, backbone

    @classmethod
    def following(cls, settings: Any, chosen: Mapping[str, Any]) -> dict[str, Any]:
        """Nothing, since the backbone fixes the sizes."""
        return {}

    @classmethod
    def load(cls, split: Split, settings: Any, device: torch.device, reporter: Reporter) -> Loaded:
        backbone = find_backbone(settings.model.backbone, device, reporter)
        sizes = {size: getattr(backbone.settings, size) for size in ("dim", "layers")}
        for size, fixed in sizes.items():
            if (asked := getattr(settings.model, size)) not in (None, fixed):
                raise HyperrecError(
                    f"model.{size}={asked}, but the backbone has {fixed}; make another with "
                    f"`hyperrec pretrain-mpt --set {size}={asked}`"
                )
        return Loaded(backbone, {"the backbone": backbone.identity}, sizes)

    @classmethod
    def configure(cls, setup: Setup) -> dict[str, Any]:
        model, backbone = setup.settings.model, setup.loaded.settings.model_dump()
        own = {"name": model.backbone, "backbone": backbone, "rank": model.lora}
        return super().configure(setup) | own

    @torch.no_grad()
    def prepare(self, setup: Setup) -> None:
        backbone: Backbone = setup.loaded
        for name, weights in self.pretrained.items():
            weights.copy_(backbone.weights[name])

    @property
    def variant(self) -> str:
        return f"mpt, {self.name}"

    def choices(self, inputs: Any) -> dict[str, Any]:
        return {"backbone": self.backbone}
