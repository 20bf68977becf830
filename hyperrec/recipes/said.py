"""SAID's item vectors: which texts they stand for, and keeping them in the cache."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd
import torch
from filelock import FileLock, Timeout
from pydantic import NonNegativeInt, PositiveFloat
from torch import Tensor, nn

from hyperrec.console import Reporter
from hyperrec.data import Dataset
from hyperrec.encoders.features import centred
from hyperrec.encoders.text_models import cache_path, cached, pinned
from hyperrec.encoders.writer import Writer
from hyperrec.errors import HyperrecError, listing
from hyperrec.recipes.projector import Projector
from hyperrec.settings import Settings, listed
from hyperrec.training import Checkpoint, train
from hyperrec.training.devices import seeded

NO_TEXT = -1
_TOKENS_IN_ALL = 1_000_000
"""A larger catalogue gets fewer epochs."""
_WORD = re.compile(r"[^\W\d_]{3}|(?=[\u0900-\u0eff\u3040-\ud7ff\U00020000-\U0003ffff])[^\W\d_]")
"""Three letters, or one of the Asian scripts in which a letter is a syllable or a word."""


class SaidSettings(Settings):
    columns: list[str] | str | None = None
    """The items' attributes: a list, or names joined by commas. By default all that hold words."""
    epochs: NonNegativeInt | None = None
    """Of the first stage. With 0, a vector is the mean of its text's token embeddings."""
    lr: PositiveFloat = 12
    """Adam's, in units of a token embedding's typical entry."""
    vectors: Literal["learned", "random"] = "learned"
    """`random` is a control."""


@dataclass(frozen=True)
class Semantics:
    """A vector for each distinct text of each attribute."""

    vectors: Tensor
    tokens: Tensor
    """[texts, tokens]: what each vector was taught to write."""
    losses: Tensor
    """A token's loss on a sample: at the start, at the end, and from another text's vector."""
    text: np.ndarray
    """[items, attributes]: rows of `vectors`, or `NO_TEXT`."""
    attributes: list[str]

    def arrays(self) -> dict[str, np.ndarray]:
        """What decoding needs."""
        return {"vectors": self.vectors.numpy(), "tokens": self.tokens.numpy(), "text": self.text}

    def facts(self) -> dict[str, Any]:
        losses = zip(("start", "learned", "shuffled"), self.losses.tolist(), strict=True)
        return {"attributes": self.attributes, "text_loss": dict(losses)}

    def describe(self) -> str:
        start, learned, shuffled = self.losses.tolist()
        return (
            f"SAID's vectors of {listing(self.attributes)}: text loss {learned:.2f}, from "
            f"{start:.2f} at the start; {shuffled:.2f} with another text's vector"
        )

    def features(self) -> Tensor:
        """For each item, the mean over its attributes, which count alike."""
        total = torch.zeros(len(self.text), self.vectors.shape[1])
        for rows in self.text.T:
            total += centred(self.vectors[rows] * torch.from_numpy(rows != NO_TEXT)[:, None])
        return total


def attributes(data: Dataset, settings: SaidSettings) -> list[str]:
    kinds = {c.name: c.kind for c in data.columns if c.node == "item" and c.name != "label"}
    if (names := settings.columns) is None:
        worded = (name for name, kind in kinds.items() if kind in ("text", "category", "list"))
        # Codes such as `12` or `g3` mean nothing to a language model.
        return [n for n in worded if any(map(_WORD.search, _cells(data, n).unique()))]
    names = listed(names, kinds)
    if unknown := [name for name in names if name not in kinds]:
        raise HyperrecError(
            f"said.columns: the items have no {unknown[0]!r}, only {listing(kinds)}"
        )
    return [name for name in dict.fromkeys(names) if (_cells(data, name) != "").any()]


def learn_semantics(
    data: Dataset,
    settings: SaidSettings,
    most_epochs: int | None,
    model: str,
    tokens: int,
    device: torch.device,
    reporter: Reporter,
) -> Semantics:
    """From the cache if it can be, and then without the language model."""
    texts, numbers, names = list[str](), [], attributes(data, settings)
    for name in names:
        cells = _cells(data, name)
        codes, distinct = pd.factorize(cells.mask(cells == ""), sort=True)
        numbers.append(np.where(codes < 0, NO_TEXT, len(texts) + codes))
        texts += list(distinct)
    # From the words, so that the cache can be asked before there is a tokenizer.
    size = sum(min(1.5 * len(text.split()) + 2, tokens) for text in texts)
    epochs = int(np.clip(_TOKENS_IN_ALL // size, 3, 30))
    epochs = epochs if settings.epochs is None else settings.epochs
    epochs = 0 if settings.vectors == "random" else min(epochs, most_epochs or epochs)
    model = pinned(model)
    path = cache_path("said", model, [tokens, epochs, settings.lr, settings.vectors, texts])

    def learn(checkpoint: Checkpoint | None) -> dict[str, Tensor]:
        with seeded(0, device):
            projector = Projector(Writer(model, device), texts, tokens)
            if settings.vectors == "random":
                nn.init.normal_(projector.vectors)
            before = projector.judge()
            train(projector, projector.stages(epochs, settings.lr), 0, checkpoint, reporter)
        losses = torch.tensor([before, projector.judge(), projector.judge(shuffled=True)])
        vectors = projector.vectors.detach() * projector.unit
        return {"vectors": vectors.cpu(), "tokens": projector.ids.int().cpu(), "losses": losses}

    with _our_turn(path, reporter) as checkpoint:
        learned = cached(path, partial(learn, checkpoint))
    return Semantics(**learned, text=np.stack(numbers, axis=1), attributes=names)


@contextmanager
def _our_turn(path: Path, reporter: Reporter) -> Iterator[Checkpoint | None]:
    """Wait for any process that learns the same. A read-only cache has no checkpoint."""
    lock = FileLock(path.with_suffix(".lock"))
    try:
        lock.acquire(blocking=False)
    except Timeout:
        reporter.say("waiting for another process, which is learning the same SAID vectors")
        lock.acquire()
    except OSError:
        pass
    checkpoint = Checkpoint(path.with_suffix(".checkpoint"), {}) if lock.is_locked else None
    try:
        yield checkpoint
        if checkpoint:
            checkpoint.path.unlink(missing_ok=True)
    finally:
        lock.release()


def _cells(data: Dataset, column: str) -> pd.Series:
    return data.items[column].astype("str").fillna("").str.strip().str.replace("|", ", ")
