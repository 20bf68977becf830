"""PRECISE (https://arxiv.org/abs/2412.06308)."""

from typing import ClassVar

from hyperrec.models.fused.recipe import PaperRecipe, encoders_alone
from hyperrec.models.fused.settings import FusedSettings


class Precise(PaperRecipe):
    """ID vectors beside attention experts over text; universal training, then targeted."""

    name: ClassVar[str] = "precise"
    model: FusedSettings = encoders_alone(sequence="precise", text="precise")
