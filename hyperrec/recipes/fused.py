"""The default recipe."""

from typing import ClassVar

from hyperrec.models.fused.recipe import FusedRecipe


class Fused(FusedRecipe):
    """Sentence embeddings and IDs through TA layers over all tasks, distilled and reranked."""

    name: ClassVar[str] = "fused"
