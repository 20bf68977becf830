"""The settings under `ubert`."""

from typing import Annotated

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from hyperrec.settings import Settings


class UbertSettings(Settings):
    """The settings under `ubert`."""

    dim: PositiveInt = 64
    """The width of the token states, after a projection, and of the user and item vectors."""
    reviews: PositiveInt = 4
    """The latest reviews of a user, and of an item, that a rating is predicted from."""
    lexicon: str | None = None
    """A file or a folder of opinion words. By default, TextBlob's English ones."""
    mask_rate: Annotated[float, Field(ge=0, le=1)] = 0.5
    """The share of opinion words to predict; 0 leaves out that task."""
    rating_weight: NonNegativeFloat = 1
    """β, of the rating task in pretraining; 0 leaves it out."""
    pretrain_on: list[str] | str | None = None
    """Scenarios: a list, or names joined by commas. By default all."""
    finetune_on: list[str] | str | None = None
    co_matching: bool = True
    biases: bool = True
    """Predict what regularised user and item biases leave over, and not the whole rating."""
    thaw: bool = False
    """Whether pretraining also trains the language model's last layer."""
    pretrain_epochs: NonNegativeInt = 4
    epochs: PositiveInt = 4
    """Of fine-tuning."""
    lr: PositiveFloat | None = None
    """Of fine-tuning. Beside the biases there is little left to learn, and much to memorise."""
