"""The settings that every fused model has. Its encoders add theirs, and `plan` has the rules."""

from typing import Annotated, Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from hyperrec.models.trainer import TrainSettings
from hyperrec.nn import Fusion
from hyperrec.settings import Settings


class FusedSettings(Settings):
    """The settings under `model`."""

    sequence: str | None = None
    """The encoder of histories, by name. Unset, it is the user's own, or one that suits the log."""
    text: str = "sentence"
    """The encoder of the items' text or reviews, by name, or `none`."""
    spectral: NonNegativeInt = 0
    """The width of the spectral features that the items also get; 0 leaves them out."""
    dim: PositiveInt | None = None
    """The width of the vectors."""
    fusion: Fusion = "attention"
    """How the TA layers combine tasks; `none` switches them off."""
    conv: str | None = None
    """A convolution over the item tasks, by name, beside the plain means."""
    layers: PositiveInt | None = None
    """The depth of the history encoder."""
    heads: PositiveInt = 2
    """Its attention heads, if it has any."""
    length: PositiveInt = 50
    """How many of a history's latest events it reads, if it reads their order."""
    dropout: Annotated[float, Field(ge=0, le=0.9)] | None = None
    """The rate of dropout in the history encoder and on the hyperedges' vectors. It is also the
    share of the items that a step sees as new."""
    ids: bool = True
    """Whether all items have ID vectors. If false, only those without a text of their own do."""
    distil: bool = True
    """Whether a last stage teaches the vectors what the tasks' exact links say."""
    scenarios: bool = True
    """Whether each scenario has a learned vector, which is added to the users who ask there."""
    shuffle: Literal["text", "sequence"] | None = None
    """A control: that encoder's outputs go to the wrong nodes."""


class SoftmaxSettings(TrainSettings):
    """The settings under `train`."""

    lr: PositiveFloat = 0.006
    """AdamW's highest learning rate. It warms up, and then falls to 0 with the last epoch."""
    weight_decay: NonNegativeFloat = 0.05
    """AdamW's weight decay."""
    temperature: PositiveFloat | None = None
    """The softmax's temperature: a cosine divided by it is a logit."""
    negatives: PositiveInt | None = None
    """How many random items all targets of a step are ranked against."""
    batch_size: PositiveInt | None = None
    """How many targets a step has."""
    folds: Annotated[int, Field(ge=2, le=32)] = 4
    """Into how many folds the rows are divided. No step's hypergraphs hold its own fold."""
    pretrain_weight: NonNegativeFloat = 0.5
    """The weight of each task's hyperedge prediction, against the loss on the interactions."""
