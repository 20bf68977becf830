"""From the settings to the encoders of text and of histories."""

import html
import re
from functools import partial

import numpy as np
import pandas as pd
import torch

from hyperrec.console import Reporter
from hyperrec.data import Dataset
from hyperrec.encoders import (
    Adaptor,
    AttentionExperts,
    BidirectionalTransformer,
    CausalTransformer,
    Encoder,
    FoldFeatures,
    FrozenFeatures,
    Gru,
    HistoryEncoder,
    Pooling,
    PretrainedTransformer,
    TokenStates,
    embed_sentences,
)
from hyperrec.encoders.text_models import pinned
from hyperrec.errors import HyperrecError
from hyperrec.nn import Transformer
from hyperrec.recipes.backbone import Backbone, find_backbone
from hyperrec.recipes.base import Pretrained, Problem
from hyperrec.recipes.fused.plan import Plan
from hyperrec.recipes.fused.settings import FusedSettings


def text_columns(data: Dataset) -> list[str]:
    return [c.name for c in data.columns if (c.node, c.kind) == ("item", "text")]


def pinned_text_model(data: Dataset, shape: FusedSettings) -> str:
    """The model that reads the data's text, as `NAME@REVISION`; empty if none does."""
    reads = shape.text in ("said", "ubert") or (shape.text != "none" and text_columns(data))
    return pinned(shape.text_model or shape.language_model) if reads else ""


def read_item_text(
    data: Dataset, shape: FusedSettings, model: str, device: torch.device, reporter: Reporter
) -> Pretrained:
    if not (columns := text_columns(data)):
        return Pretrained()
    texts = item_texts(data.items[columns].take(shuffled(np.arange(len(data.items)), shape)))
    reading = model, shape.tokens, device, reporter
    if shape.text == "precise":
        tokens = TokenStates(texts, *reading)
        return Pretrained(tokens.means.to("cpu", copy=True), tokens)
    return Pretrained(embed_sentences(texts, *reading))


def item_texts(cells: pd.DataFrame) -> list[str]:
    """Without HTML, which would use up the few tokens that are read."""
    texts = (". ".join(filter(None, row)) for row in cells.astype("str").fillna("").to_numpy())
    return [html.unescape(re.sub(r"</?[a-zA-Z][^<>]*>", " ", text)) for text in texts]


def shuffled(rows: np.ndarray, shape: FusedSettings) -> np.ndarray:
    """The items' rows; as a control, each with another's."""
    return np.random.default_rng(0).permutation(rows) if shape.shuffle == "text" else rows


def fitting_backbone(shape: FusedSettings, device: torch.device, reporter: Reporter) -> Backbone:
    backbone = find_backbone(shape.backbone, device, reporter)
    for size in ("dim", "layers"):
        asked, fixed = getattr(shape, size), getattr(backbone.settings, size)
        if asked not in (None, fixed):
            raise HyperrecError(
                f"model.{size}={asked}, but the backbone has {fixed}; make another with "
                f"`hyperrec pretrain-mpt --set {size}={asked}`"
            )
    return backbone


def text_encoder(problem: Problem, dim: int, shape: FusedSettings) -> Encoder | None:
    pretrained = problem.pretrained
    if features := problem.features:
        count = len(problem.split.data.items)
        return FoldFeatures(partial(features.of_fold, "item"), count, features.width, dim)
    if pretrained.tokens:
        return AttentionExperts(pretrained.tokens, dim, shape.experts, shape.top_experts)
    if pretrained.text is None:
        return None
    return (FrozenFeatures if shape.ids else Adaptor)(pretrained.text, dim)


def history_encoder(
    backbone: Transformer | None, plan: Plan, shape: FusedSettings, targeted: bool
) -> HistoryEncoder:
    if backbone:
        return PretrainedTransformer(backbone, plan.dim, shape.length, plan.dropout, shape.lora)
    if plan.sequence == "gru":
        return Gru(plan.dim, plan.layers, shape.length, plan.dropout)
    if plan.sequence == "pool":
        return Pooling(plan.dim, plan.dropout)
    kind = BidirectionalTransformer if targeted else CausalTransformer
    return kind(plan.dim, plan.layers, shape.heads, shape.length, plan.dropout)
