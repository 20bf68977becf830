"""U-BERT (https://ojs.aaai.org/index.php/AAAI/article/view/16557)."""

from typing import ClassVar

from hyperrec.models.fused.recipe import PaperRecipe, encoders_alone
from hyperrec.models.fused.settings import FusedSettings


class Ubert(PaperRecipe):
    """Users and items from their reviews, to predict ratings. The items' vectors also rank."""

    name: ClassVar[str] = "ubert"
    model: FusedSettings = encoders_alone(text="ubert")
