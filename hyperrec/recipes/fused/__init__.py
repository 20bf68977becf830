"""The default recipe, and the published models that are its network with nothing fused in."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
import torch

from hyperrec.console import Reporter
from hyperrec.data import Folds, Split
from hyperrec.errors import HyperrecError
from hyperrec.recipes.base import Model, Pretrained, Problem, Recipe
from hyperrec.recipes.fused.encoders import (
    fitting_backbone,
    pinned_text_model,
    read_item_text,
    shuffled,
    text_columns,
)
from hyperrec.recipes.fused.model import FusedModel
from hyperrec.recipes.fused.plan import Plan, make_plan
from hyperrec.recipes.fused.settings import FusedSettings, SoftmaxSettings, TargetedSettings
from hyperrec.recipes.fused.snapshot import FusedSnapshot
from hyperrec.recipes.fused.targeted import PreciseModel, chosen_scenarios
from hyperrec.recipes.said import SaidSettings, attributes, learn_semantics
from hyperrec.recipes.snapshot import Snapshot
from hyperrec.recipes.ubert.corpus import Corpus, require_reviews
from hyperrec.recipes.ubert.features import ReviewFeatures, ReviewModel
from hyperrec.recipes.ubert.settings import UbertSettings
from hyperrec.recipes.ubert.training import UBert
from hyperrec.rerank.settings import RerankSettings


class Fused(Recipe):
    name: ClassVar[str] = "fused"
    reads_tasks: ClassVar[bool] = True
    model: FusedSettings = FusedSettings()
    train: SoftmaxSettings = SoftmaxSettings()
    targeted: TargetedSettings = TargetedSettings()
    said: SaidSettings = SaidSettings()
    ubert: UbertSettings = UbertSettings()
    rerank: RerankSettings = RerankSettings()

    @property
    def reranker(self) -> RerankSettings | None:
        return self.rerank if self.rerank.enabled else None

    def following(self, chosen: Mapping[str, Any]) -> Self:
        return self.model_copy(update={"model": self.model.following(chosen)})

    def check(self, split: Split, warm: bool) -> None:
        shape = self.model
        needs_text = shape.text == "precise" or (shape.text == "sentence" and not shape.ids)
        if (needs_text and not text_columns(split.data)) or (
            shape.text == "said" and not attributes(split.data, self.said)
        ):
            raise HyperrecError(
                f"the recipe {self.name} with model.text={shape.text} needs item text, and the "
                "items have no text column. Add one, such as a title; declare one as text in "
                "dataset.toml, as one-word titles need; or set model.text=none"
            )
        if shape.text == "ubert":
            require_reviews(split, self.ubert)
            if not shape.ids:
                raise HyperrecError("model.text=ubert needs model.ids=true")
        if shape.text in ("said", "ubert") and self.targeted.only:
            raise HyperrecError(
                f"model.text={shape.text} learns its vectors anew, so the universal model must be "
                "trained again; leave out targeted.only"
            )
        for group in ("said", "ubert"):
            if shape.text != group and getattr(self, group) != getattr(Fused(), group):
                raise HyperrecError(f"the settings under `{group}` need model.text={group}")
        if shape.sequence == "precise":
            chosen_scenarios(split, self.targeted)
        elif self.targeted != TargetedSettings():
            raise HyperrecError("the settings under `targeted` need model.sequence=precise")
        if shape.sequence != "mpt" and (shape.lora or shape.backbone != "small"):
            raise HyperrecError("model.backbone and model.lora need model.sequence=mpt")
        if shape.conv not in (None, "none") and shape.fusion == "none":
            raise HyperrecError("model.conv needs the TA layers, and model.fusion is none")
        if self.targeted.only and not warm:
            raise HyperrecError("targeted.only takes the universal model from --warm-start RUN")

    def pretrained(self, split: Split, device: torch.device, reporter: Reporter) -> Pretrained:
        shape, found = self.model, Pretrained()
        text_model = pinned_text_model(split.data, shape)
        reading = text_model, shape.tokens, device, reporter
        if shape.text == "said":
            semantics = learn_semantics(split.data, self.said, self.train.epochs, *reading)
            order = shuffled(np.arange(len(split.data.items)), shape)
            found = Pretrained(semantics.features()[order], semantics=semantics)
        elif shape.text == "ubert":
            found = Pretrained(reviews=Corpus(split, self.ubert, *reading))
        elif shape.text != "none":
            found = read_item_text(split.data, shape, text_model, device, reporter)
        found = replace(found, text_model=text_model)
        if shape.sequence == "mpt":
            return replace(found, backbone=fitting_backbone(shape, device, reporter))
        return found

    def folds(self, split: Split, seed: int, chosen: Mapping[str, Any] | None = None) -> Folds:
        plan = Plan.of(chosen) if chosen else make_plan(split, self.model, self.train)
        return Folds(split, self.train.folds, ordered=plan.reads_order, seed=seed)

    def build(self, problem: Problem) -> Model:
        if problem.pretrained.reviews is None:
            return self._ranker(problem)
        ubert = UBert(problem, problem.pretrained.reviews, self.ubert)
        features = ReviewFeatures(ubert, self.model.shuffle == "text")
        stages = ubert.stages(self.train.epochs)
        return ReviewModel(self._ranker(replace(problem, features=features)), ubert, stages)

    def can_continue(self, split: Split, chosen: Mapping[str, Any]) -> bool:
        plan = make_plan(split, self.model, self.train)
        # A model that reads histories loses nothing if many users with one event join it.
        return plan.reads_as(chosen) or (chosen["has_histories"] and not plan.has_histories)

    def restore(self, arrays: Mapping[str, np.ndarray], chosen: Mapping[str, Any]) -> Snapshot:
        return FusedSnapshot.of(Snapshot.tensors_of(arrays), self.model, chosen)

    def settled(self, manifest: Mapping[str, Any]) -> Self:
        if (
            self.model.sequence != "precise"
            or self.targeted.only
            or not manifest["chosen"]["scenarios"]
        ):
            return self
        serving = [name for name, its in manifest["chosen"]["scenarios"].items() if its["serves"]]
        choice = (
            {"scenarios": serving if manifest["scenarios"] else None} if serving else {"epochs": 0}
        )
        return self.model_copy(update={"targeted": self.targeted.model_copy(update=choice)})

    def _ranker(self, problem: Problem) -> Model:
        shape = self.model
        if backbone := problem.pretrained.backbone:
            sizes = {"dim": backbone.settings.dim, "layers": backbone.settings.layers}
            shape = shape.model_copy(update=sizes)
        plan = self._plan(problem, shape)
        model = FusedModel(problem, plan, shape, self.train)
        return PreciseModel(model, self.targeted) if shape.sequence == "precise" else model

    def _plan(self, problem: Problem, shape: FusedSettings) -> Plan:
        earlier = problem.earlier
        if problem.continues:
            return Plan.of(earlier)
        plan = make_plan(problem.split, shape, self.train)
        read = plan.sequence, text_columns(problem.split.data)
        if (earlier.get("sequence"), earlier.get("text_columns")) == read:  # no encoder is new
            return make_plan(problem.split, shape, self.train, problem.novelty)
        return plan


class Published(Fused):
    """A paper's model: the default's network with no task, and ranking by its vectors alone."""

    reads_tasks: ClassVar[bool] = False
    rerank: RerankSettings = RerankSettings(enabled=False)


class SasRec(Published):
    """A causal Transformer over item IDs, with a sampled softmax."""

    name: ClassVar[str] = "sasrec"
    model: FusedSettings = FusedSettings(
        sequence="transformer", text="none", fusion="none", spectral=0
    )


class Precise(Published):
    """ID vectors beside attention experts over text; universal training, then targeted."""

    name: ClassVar[str] = "precise"
    model: FusedSettings = FusedSettings(
        sequence="precise", text="precise", fusion="none", spectral=0
    )


class Mpt(Published):
    """Sentence embeddings through an adaptor, read by a backbone that knows only Markov chains."""

    name: ClassVar[str] = "mpt"
    model: FusedSettings = FusedSettings(sequence="mpt", ids=False, fusion="none", spectral=0)
    train: SoftmaxSettings = SoftmaxSettings(temperature=0.07, weight_decay=0.1)


class Said(Published):
    """Item vectors that a frozen language model can read, fine-tuned with a sequence model."""

    name: ClassVar[str] = "said"
    model: FusedSettings = FusedSettings(
        sequence="transformer", text="said", fusion="none", spectral=0
    )
    train: SoftmaxSettings = SoftmaxSettings(negatives=32_768)


class Ubert(Published):
    """Users and items from their reviews: to predict ratings, and as the features that rank."""

    name: ClassVar[str] = "ubert"
    model: FusedSettings = FusedSettings(text="ubert", fusion="none", spectral=0)
