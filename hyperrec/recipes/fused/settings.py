"""The settings of the fused model. `plan.py` has the rules for those left unset."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from hyperrec.encoders.revisions import name_and_revision
from hyperrec.encoders.text_models import DEFAULT_MODEL
from hyperrec.encoders.writer import DEFAULT_WRITER
from hyperrec.nn import Fusion
from hyperrec.recipes.base import TrainSettings
from hyperrec.settings import Settings

Sequence = Literal["transformer", "gru", "pool", "precise", "mpt"]
Negatives = Literal["users", "items"]


class FusedSettings(Settings):
    sequence: Sequence | None = None
    """The encoder of histories."""
    text: Literal["sentence", "precise", "said", "ubert", "none"] = "sentence"
    """The encoder of the items' text columns or, with `ubert`, of the reviews."""
    text_model: str | None = None
    """The text model's name on the Hugging Face hub, or its folder. It may end in `@REVISION`."""
    text_tokens: PositiveInt | None = None
    """How much of a text it reads."""
    dim: PositiveInt | None = None
    """The width of the trained part of the vectors."""
    spectral: NonNegativeInt | None = None
    """The width of the counted part; 0 leaves it out."""
    fusion: Fusion = "attention"
    """How the TA layers combine tasks; `none` switches them off."""
    conv: str | None = None
    """A convolution over the item tasks, by name, beside the plain means."""
    layers: PositiveInt | None = None
    heads: PositiveInt = 2
    length: PositiveInt = 50
    """The most recent events that the Transformer or the GRU reads."""
    dropout: Annotated[float, Field(ge=0, le=0.9)] | None = None
    """Also the share of items that a step sees as new."""
    ids: bool = True
    """If false, only the items without a text of their own have ID vectors."""
    experts: NonNegativeInt = 4
    """Of PRECISE's text encoder; 0 takes the mean token."""
    top_experts: PositiveInt = 2
    thaw: Literal["after", "always", "never"] = "after"
    """When PRECISE trains the language model's last layer; `after` is alternate training."""
    backbone: str = "small"
    """MPT's: `small`, `random`, or a folder that `pretrain-mpt` wrote."""
    lora: NonNegativeInt = 0
    """The rank of LoRA on that backbone; with 0 it stays as it is."""
    shuffle: Literal["text", "sequence"] | None = None
    """A control: that encoder's outputs go to the wrong nodes."""

    @property
    def language_model(self) -> str:
        """The text model's name or folder, without a revision."""
        default = DEFAULT_WRITER if self.text == "said" else DEFAULT_MODEL
        return name_and_revision(self.text_model or default)[0]

    @property
    def tokens(self) -> int:
        return self.text_tokens or (24 if self.text == "said" else 64)

    def following(self, chosen: Mapping[str, Any]) -> Self:
        """With the sizes and the text model's revision of a warm start, where none are set."""
        taken, earlier = {}, chosen.get("text_model", "")
        if self.sequence != "mpt" and "dim" in chosen:
            taken = {name: getattr(self, name) or chosen[name] for name in ("dim", "layers")}
        if name_and_revision(earlier)[0] == (self.text_model or self.language_model):
            taken["text_model"] = earlier
        return self.model_copy(update=taken)


class TargetedSettings(Settings):
    """PRECISE's second training, of one model for each scenario."""

    scenarios: list[str] | str | None = None
    """A list, or names joined by commas. By default the 8 with the most training rows."""
    epochs: NonNegativeInt | None = None
    """0 leaves the universal model alone."""
    negatives: Negatives | Literal["both"] = "both"
    """With `both`, each gets a stage from the same weights, and validation keeps the better."""
    start: Literal["universal", "scratch"] = "universal"
    only: bool = False
    """Take the universal model from the warm start, and do not train it."""
    keep: Literal["better", "always"] = "better"
    """With `better`, the universal model goes on serving where it is ahead on validation."""


class SoftmaxSettings(TrainSettings):
    lr: PositiveFloat = 0.006
    """AdamW's highest rate. It warms up, and then falls to 0 with the last epoch."""
    weight_decay: NonNegativeFloat = 0.05
    temperature: PositiveFloat | None = None
    """The cosine is divided by it."""
    negatives: PositiveInt | None = None
    """Shared by all targets of a step."""
    batch_size: PositiveInt | None = None
    """Targets a step."""
    folds: Annotated[int, Field(ge=2, le=32)] = 4
    pretrain_weight: NonNegativeFloat = 0.5
    """Of each task's hyperedge prediction, against the loss on the interactions."""
