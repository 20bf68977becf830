"""SAID's vectors as a plug-in: `model.text=said`."""

from collections.abc import Mapping
from typing import Any, ClassVar, NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from hyperrec.console import Reporter
from hyperrec.data import Histories, Split
from hyperrec.encoders.said.decode import decode
from hyperrec.encoders.said.semantics import (
    SaidSettings,
    Semantics,
    attributes,
    features_of_new,
    learn_semantics,
)
from hyperrec.encoders.said.writer import DEFAULT_WRITER, Writer
from hyperrec.encoders.text import (
    TextEncoder,
    TextSettings,
    item_order,
    no_text,
    text_cells,
    text_identity,
)
from hyperrec.models.encoder import DecodingEncoder, Loaded, NewNodes, Setup
from hyperrec.models.features import ByFold, FeatureEncoder
from hyperrec.plugins import encoder
from hyperrec.settings import Settings


class _Inputs(NamedTuple):
    features: Tensor
    semantics: Semantics

    def __call__(self, fold: int | None) -> Tensor:
        return self.features


@encoder("item", name="said")
class SemanticVectors(FeatureEncoder, TextEncoder, DecodingEncoder):
    """The mean of an item's SAID vectors, one for each attribute, through a small network.

    Each vector v maximises log p(the attribute's text | v), under a frozen causal language model.

    Args:
        dim, width, adaptor: those of a `FeatureEncoder`.
        text_model: the language model.
        columns: the attributes.
        epochs, lr: with which the vectors were learned, and a new item's will be.
    """

    settings: ClassVar[Mapping[str, type[Settings]]] = {"model": TextSettings, "said": SaidSettings}
    default_model, default_tokens = DEFAULT_WRITER, 24
    reusable = False

    def __init__(
        self,
        dim: int,
        width: int,
        adaptor: bool,
        text_model: str,
        columns: list[str],
        epochs: int,
        lr: float,
    ) -> None:
        super().__init__(dim, width, adaptor)
        self.text_model, self.columns, self.epochs, self.lr = text_model, columns, epochs, lr

    @classmethod
    def check(cls, split: Split, settings: Any, warm: bool) -> None:
        if not attributes(split.data, settings.said):
            raise no_text(settings)

    @classmethod
    def load(cls, split: Split, settings: Any, device: torch.device, reporter: Reporter) -> Loaded:
        data, (model, tokens) = split.data, cls.reading(settings)
        reading = settings.train.epochs, model, tokens, device, reporter
        semantics = learn_semantics(data, settings.said, *reading)
        return Loaded((semantics, model), text_identity(model, data.items[semantics.attributes]))

    @classmethod
    def configure(cls, setup: Setup) -> dict[str, Any]:
        (semantics, model), settings = setup.loaded, setup.settings
        sizes = {"dim": setup.dim, "width": semantics.vectors.shape[1]}
        texts = {"text_model": model, "columns": semantics.attributes}
        learning = {"epochs": semantics.epochs, "lr": settings.said.lr}
        return sizes | {"adaptor": not settings.model.ids} | texts | learning

    def prepare(self, setup: Setup) -> _Inputs:
        semantics = setup.loaded[0]
        features = semantics.features()[item_order(len(semantics.text), setup.settings)]
        self.fit(features)
        return _Inputs(self.standard(features), semantics)

    def inputs_for(self, new: NewNodes) -> ByFold | None:
        if "shared/map" not in new.arrays:  # a new text's vector would have nothing to start from
            return None
        cells, writer = (
            text_cells(new.table, self.columns),
            Writer(self.text_model, torch.device("cpu")),
        )
        return self.fixed(features_of_new(cells, new.arrays, writer, self.epochs, self.lr))

    def arrays(self, inputs: _Inputs, known: Histories) -> dict[str, np.ndarray]:
        return inputs.semantics.arrays()

    def decode(
        self, arrays: Mapping[str, np.ndarray], items: pd.Series, model: str | None
    ) -> pd.DataFrame:
        return decode(arrays, items, self.columns, model or self.text_model)

    def choices(self, inputs: _Inputs) -> dict[str, Any]:
        return super().choices(inputs) | {"said": inputs.semantics.facts()}

    def notes(self, inputs: _Inputs) -> list[str]:
        return [inputs.semantics.describe()]
