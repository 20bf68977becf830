"""The default recipe, and `sasrec`, which is the same network with nothing fused into it."""

from typing import ClassVar

import torch
from torch import Tensor

from hyperrec.console import Reporter
from hyperrec.data import Dataset, Folds, Split
from hyperrec.encoders import embed_sentences
from hyperrec.recipes.base import Model, Problem, Recipe
from hyperrec.recipes.fused.model import FusedModel
from hyperrec.recipes.fused.plan import make_plan
from hyperrec.recipes.fused.settings import FusedSettings, SoftmaxSettings


class Fused(Recipe):
    name: ClassVar[str] = "fused"
    reads_tasks: ClassVar[bool] = True
    model: FusedSettings = FusedSettings()
    train: SoftmaxSettings = SoftmaxSettings()

    def text(self, data: Dataset, device: torch.device, reporter: Reporter) -> Tensor | None:
        columns = [c.name for c in data.columns if (c.node, c.kind) == ("item", "text")]
        if self.model.text == "none" or not columns:
            return None
        cells = data.items[columns].astype("str").fillna("").to_numpy()
        texts = [". ".join(filter(None, row)) for row in cells]
        return embed_sentences(
            texts, self.model.text_model, self.model.text_tokens, device, reporter
        )

    def folds(self, split: Split, seed: int) -> Folds:
        plan = make_plan(split, self.model, self.train)
        return Folds(split, self.train.folds, ordered=plan.reads_order, seed=seed)

    def build(self, problem: Problem) -> Model:
        plan = make_plan(problem.split, self.model, self.train)
        return FusedModel(problem, plan, self.model, self.train)


class SasRec(Fused):
    """A causal Transformer over item IDs, with a sampled softmax."""

    name: ClassVar[str] = "sasrec"
    reads_tasks: ClassVar[bool] = False
    model: FusedSettings = FusedSettings(
        sequence="transformer", text="none", fusion="none", spectral=0
    )
