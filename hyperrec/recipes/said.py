"""SAID (https://doi.org/10.1145/3589335.3648307)."""

from typing import ClassVar

from hyperrec.models.fused.recipe import PaperRecipe, encoders_alone
from hyperrec.models.fused.settings import FusedSettings, SoftmaxSettings


class Said(PaperRecipe):
    """Item vectors that a frozen language model can read, fine-tuned with a sequence model."""

    name: ClassVar[str] = "said"
    model: FusedSettings = encoders_alone(sequence="transformer", text="said")
    train: SoftmaxSettings = SoftmaxSettings(negatives=32_768)
