"""What the encoders of text share: their settings, and the items' texts."""

import html
import re
from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from pydantic import PositiveInt

from hyperrec.digests import digest_of_rows
from hyperrec.encoders.revisions import name_and_revision
from hyperrec.encoders.text_models import DEFAULT_MODEL, pinned
from hyperrec.errors import HyperrecError
from hyperrec.models.encoder import NodeEncoder
from hyperrec.settings import Settings


class TextSettings(Settings):
    """The settings under `model` of an encoder that reads a language model."""

    text_model: str | None = None
    """The model's name on the Hugging Face hub, or its folder. It may end in `@REVISION`."""
    text_tokens: PositiveInt | None = None
    """How many tokens of a text it reads."""


class TextEncoder(NodeEncoder):
    """A node encoder that reads a pretrained language model, and keeps to one revision of it."""

    settings: ClassVar[Mapping[str, type[Settings]]] = {"model": TextSettings}
    default_model, default_tokens = DEFAULT_MODEL, 64
    text_model: str
    """As `NAME@REVISION`."""

    @classmethod
    def reading(cls, settings: Any) -> tuple[str, int]:
        """The model that the settings mean, as `NAME@REVISION`, and the tokens that it reads."""
        model = settings.model
        return pinned(
            model.text_model or cls.default_model
        ), model.text_tokens or cls.default_tokens

    @classmethod
    def following(cls, settings: Any, chosen: Mapping[str, Any]) -> dict[str, Any]:
        """The warm start's revision, if the settings name its model and no revision."""
        earlier = chosen.get("text_model", "")
        same = name_and_revision(earlier)[0] == (settings.model.text_model or cls.default_model)
        return {"text_model": earlier} if same else {}

    @property
    def variant(self) -> str | None:
        """The language model's name."""
        return name_and_revision(self.text_model)[0]

    def choices(self, inputs: Any) -> dict[str, Any]:
        """The language model, with its revision."""
        return {"text_model": self.text_model}


def no_text(settings: Any) -> HyperrecError:
    """The refusal of items that have no text, for a recipe that needs some."""
    return HyperrecError(
        f"the recipe {settings.name} with model.text={settings.model.text} needs item text, and "
        "the items have no text column. Add one, such as a title; declare one as text in "
        "dataset.toml, as one-word titles need; or set model.text=none"
    )


def text_cells(items: pd.DataFrame, columns: list[str]) -> pd.DataFrame:
    """Those columns of the items. One that a run has read and an update lacks is refused."""
    for column in (column for column in columns if column not in items):
        raise HyperrecError(f"the run read the items' {column!r}, and the data has no such column")
    return items[columns]


def item_texts(cells: pd.DataFrame) -> list[str]:
    """Each row's cells as one text, without HTML, which would use up the tokens that are read."""
    texts = (". ".join(filter(None, row)) for row in cells.astype("str").fillna("").to_numpy())
    return [html.unescape(re.sub(r"</?[a-zA-Z][^<>]*>", " ", text)) for text in texts]


def item_order(count: int, settings: Any) -> np.ndarray:
    """The row whose text each item gets: its own or, under `model.shuffle=text`, another's."""
    shuffled = settings.model.shuffle == "text"
    return np.random.default_rng(0).permutation(count) if shuffled else np.arange(count)


def text_identity(
    model: str, cells: pd.DataFrame, words: str = "the items' text"
) -> dict[str, str]:
    """For `Loaded.identity`. A model's results differ between processors, so its inputs count."""
    return {"the text model": model, words: digest_of_rows(cells.astype("str"))}
