"""The settings of the fused model. `plan.py` has the rules for those left unset."""

from typing import Annotated, Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from hyperrec.encoders.sentences import DEFAULT_MODEL
from hyperrec.nn import Fusion
from hyperrec.recipes.base import TrainSettings
from hyperrec.settings import Settings

Sequence = Literal["transformer", "gru", "pool"]


class FusedSettings(Settings):
    sequence: Sequence | None = None
    """The encoder of histories."""
    text: Literal["sentence", "none"] = "sentence"
    """The encoder of the items' text columns."""
    text_model: str = DEFAULT_MODEL
    """A sentence model's name on the Hugging Face hub, or its folder."""
    text_tokens: PositiveInt = 64
    """How much of an item's text it reads."""
    dim: PositiveInt | None = None
    """The width of the trained part of the vectors."""
    spectral: NonNegativeInt | None = None
    """The width of the counted part; 0 leaves it out."""
    fusion: Fusion = "attention"
    """How the TA layers combine tasks; `none` switches them off."""
    layers: PositiveInt | None = None
    heads: PositiveInt = 2
    length: PositiveInt = 50
    """The most recent events that the Transformer or the GRU reads."""
    dropout: Annotated[float, Field(ge=0, le=0.9)] | None = None
    """Also the share of items that a step sees as new."""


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
