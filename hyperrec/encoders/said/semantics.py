"""SAID's item vectors: which texts they stand for, and keeping them in the cache."""

import re
from collections.abc import Iterator, Mapping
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
from hyperrec.encoders.said.projector import Projector
from hyperrec.encoders.said.writer import Writer
from hyperrec.encoders.text_models import cache_path, cached, pinned
from hyperrec.errors import HyperrecError, listing
from hyperrec.mappings import under, within
from hyperrec.models.features import centre_of, centred
from hyperrec.settings import Settings, listed
from hyperrec.training import Checkpoint, train
from hyperrec.training.devices import seeded

NO_TEXT = -1
_TOKENS_IN_ALL = 1_000_000
"""A larger catalogue gets fewer epochs."""
_WORD = re.compile(r"[^\W\d_]{3}|(?=[\u0900-\u0eff\u3040-\ud7ff\U00020000-\U0003ffff])[^\W\d_]")
"""Three letters, or one of the Asian scripts in which a letter is a syllable or a word."""


class SaidSettings(Settings):
    """The settings under `said`."""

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
    epochs: int
    shared: dict[str, Tensor]
    """From `Projector.shared`."""

    def arrays(self) -> dict[str, np.ndarray]:
        """What decoding and `features_of_new` need."""
        tensors = {"vectors": self.vectors, "tokens": self.tokens} | within("shared", self.shared)
        return {name: x.numpy() for name, x in tensors.items()} | {"text": self.text}

    def facts(self) -> dict[str, Any]:
        """For the run's manifest."""
        losses = zip(("start", "learned", "shuffled"), self.losses.tolist(), strict=True)
        return {"attributes": self.attributes, "text_loss": dict(losses)}

    def describe(self) -> str:
        """The same as a line for the user."""
        start, learned, shuffled = self.losses.tolist()
        return (
            f"SAID's vectors of {listing(self.attributes)}: text loss {learned:.2f}, from "
            f"{start:.2f} at the start; {shuffled:.2f} with another text's vector"
        )

    def features(self) -> Tensor:
        """For each item, the mean over its attributes, which count alike."""
        return _features(self.vectors, self.text, self.text)


def _features(vectors: Tensor, text: np.ndarray, trained: np.ndarray) -> Tensor:
    """Of the items of `text`. Each attribute is centred on the `trained` items' vectors."""

    def of(rows: np.ndarray) -> Tensor:
        return vectors[rows] * torch.from_numpy(rows != NO_TEXT)[:, None]

    pairs = zip(text.T, trained.T, strict=True)
    return torch.stack([centred(of(rows), centre_of(of(old))) for rows, old in pairs]).sum(0)


def features_of_new(
    cells: pd.DataFrame, arrays: Mapping[str, np.ndarray], writer: Writer, epochs: int, lr: float
) -> Tensor:
    """[items, width] for the attributes of items that training never saw.

    A text that it knew keeps its vector. Any other's is learned as those were, from the same map.

    Args:
        cells: the new items' attributes.
        arrays: from `Semantics.arrays`.
        writer: the language model.
        epochs, lr: those of the first training.
    """
    texts, text = _numbered(cells)
    known, vectors = arrays["tokens"], torch.tensor(arrays["vectors"])
    ids = writer.tokenize(texts, known.shape[1]) if texts else known[:0]
    number = {row.tobytes(): n for n, row in enumerate(known.astype(ids.dtype))}
    rows = np.array([*(number.get(row.tobytes(), NO_TEXT) for row in ids), NO_TEXT])
    if len(new := np.flatnonzero(rows[:-1] == NO_TEXT)):
        shared = {name: torch.tensor(x) for name, x in under("shared", arrays).items()}
        with seeded(0, vectors.device), torch.enable_grad():
            projector = Projector(writer, ids[new], shared)
            train(projector, projector.stages(epochs, lr)[1:], 0)
        rows[new] = len(vectors) + np.arange(len(new))
        vectors = torch.cat([vectors, projector.vectors.detach() * projector.unit])
    return _features(vectors, rows[text], arrays["text"])


def _numbered(cells: pd.DataFrame) -> tuple[list[str], np.ndarray]:
    """Each attribute's distinct texts, and [items, attributes] of their numbers or `NO_TEXT`."""
    texts, numbers = list[str](), []
    for _, column in cells.items():
        codes, distinct = pd.factorize((its := _text(column)).mask(its == ""), sort=True)
        numbers.append(np.where(codes < 0, NO_TEXT, len(texts) + codes))
        texts += list(distinct)
    return texts, np.stack(numbers, axis=1)


def attributes(data: Dataset, settings: SaidSettings) -> list[str]:
    """The items' columns that get vectors."""
    kinds = {c.name: c.kind for c in data.columns if c.node == "item" and c.name != "label"}
    if (names := settings.columns) is None:
        worded = (name for name, kind in kinds.items() if kind in ("text", "category", "list"))
        # Codes such as `12` or `g3` mean nothing to a language model.
        return [n for n in worded if any(map(_WORD.search, _text(data.items[n]).unique()))]
    names = listed(names, kinds)
    if unknown := [name for name in names if name not in kinds]:
        raise HyperrecError(
            f"said.columns: the items have no {unknown[0]!r}, only {listing(kinds)}"
        )
    return [name for name in dict.fromkeys(names) if (_text(data.items[name]) != "").any()]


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
    names = attributes(data, settings)
    texts, text = _numbered(data.items[names])
    # From the words, so that the cache can be asked before there is a tokenizer.
    size = sum(min(1.5 * len(text.split()) + 2, tokens) for text in texts)
    epochs = int(np.clip(_TOKENS_IN_ALL // size, 3, 30))
    epochs = epochs if settings.epochs is None else settings.epochs
    epochs = 0 if settings.vectors == "random" else min(epochs, most_epochs or epochs)
    model = pinned(model)
    path = cache_path("semantics", model, [tokens, epochs, settings.lr, settings.vectors, texts])

    def learn(checkpoint: Checkpoint | None) -> dict[str, Tensor]:
        with seeded(0, device):
            writer = Writer(model, device)
            projector = Projector(writer, writer.tokenize(texts, tokens))
            if settings.vectors == "random":
                nn.init.normal_(projector.vectors)
            before = projector.judge()
            train(projector, projector.stages(epochs, settings.lr), 0, checkpoint, reporter)
        losses = torch.tensor([before, projector.judge(), projector.judge(shuffled=True)])
        vectors = projector.vectors.detach() * projector.unit
        own = {"vectors": vectors.cpu(), "tokens": projector.ids.int().cpu(), "losses": losses}
        return own | within("shared", projector.shared())

    with _our_turn(path, reporter) as checkpoint:
        learned = cached(path, partial(learn, checkpoint))
    vectors, ids, losses = (learned[name] for name in ("vectors", "tokens", "losses"))
    return Semantics(vectors, ids, losses, text, names, epochs, under("shared", learned))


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


def _text(cells: pd.Series) -> pd.Series:
    return cells.astype("str").fillna("").str.strip().str.replace("|", ", ")
