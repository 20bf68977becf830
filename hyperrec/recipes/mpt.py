"""MPT (https://arxiv.org/abs/2601.08275)."""

from typing import ClassVar

from hyperrec.models.fused.recipe import PaperRecipe, encoders_alone
from hyperrec.models.fused.settings import FusedSettings, SoftmaxSettings


class Mpt(PaperRecipe):
    """Sentence embeddings through an adaptor, read by a backbone that knows only Markov chains."""

    name: ClassVar[str] = "mpt"
    model: FusedSettings = encoders_alone(sequence="mpt", ids=False)
    train: SoftmaxSettings = SoftmaxSettings(temperature=0.07, weight_decay=0.1)
