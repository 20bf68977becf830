"""SASRec (https://arxiv.org/abs/1808.09781)."""

from typing import ClassVar

from hyperrec.models.fused.recipe import PaperRecipe, encoders_alone
from hyperrec.models.fused.settings import FusedSettings


class SasRec(PaperRecipe):
    """A causal Transformer over item IDs, with a sampled softmax."""

    name: ClassVar[str] = "sasrec"
    model: FusedSettings = encoders_alone(sequence="transformer", text="none")
