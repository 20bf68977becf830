"""A split's reviews as token states: each as written, and for pretraining with words hidden."""

from collections import Counter
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from hyperrec.console import Reporter
from hyperrec.data import Dataset, Part, Split
from hyperrec.data.dataset import scenario_numbers
from hyperrec.encoders.tokens import TokenStates, special_tokens
from hyperrec.encoders.ubert.opinions import hide_words, read_lexicon
from hyperrec.encoders.ubert.settings import UbertSettings
from hyperrec.errors import HyperrecError

NONE = -1
_LETTERS_A_TOKEN = 16
"""More than any tokenizer gives one, so that cutting a text there loses nothing."""


class Masked(NamedTuple):
    """Reviews to pretrain on."""

    row: np.ndarray
    text: np.ndarray
    """Each one's number in the token states."""


def rows_in(data: Dataset, scenarios: list[str] | str | None) -> np.ndarray:
    """As everywhere, a row of weight 0 is not read."""
    if scenarios is None:
        return data.weights > 0
    return (data.weights > 0) & np.isin(
        data.scenario_num, scenario_numbers(scenarios, data.scenarios)
    )


def require_reviews(split: Split, settings: UbertSettings) -> None:
    """Raise a `HyperrecError` unless the training rows have reviews and ratings."""
    events, train = split.data.interactions, split.rows(Part.TRAIN)
    for name in ("review", "rating"):
        if name not in events:
            raise HyperrecError(
                f"U-BERT needs a `{name}` column in the interactions, and it is missing or empty; "
                f'if it has another name, set {name} = "NAME" in dataset.toml'
            )
        for stage in ["finetune_on", *["pretrain_on"] * (name == "review")]:
            scenarios = getattr(settings, stage)
            values = events[name][train & rows_in(split.data, scenarios)].dropna()
            if (values.astype("str").str.strip() == "").all():
                where = "" if scenarios is None else f" of ubert.{stage}"
                raise HyperrecError(f"U-BERT needs {name}s, and no training row{where} has one")


class Corpus:
    """Held-out reviews are encoded too, for the histories that inference reads, but apart.

    Attributes:
        text: each interaction's number in `tokens`, or `NONE` if fine-tuning reads no review there.
        masked: for the training and the validation rows.
        words: the hidden words of the training rows, which are the classes to predict.
        labels: [texts, tokens], the class of the word behind each mask, or `NONE`.
    """

    def __init__(
        self,
        split: Split,
        settings: UbertSettings,
        model: str,
        most: int,
        device: torch.device,
        reporter: Reporter,
    ) -> None:
        data, (mask, specials) = split.data, special_tokens(model)
        reviews = _plain(data.interactions["review"], specials, most)
        lexicon = read_lexicon(settings.lexicon) if settings.mask_rate else set()
        pretrains = settings.pretrain_epochs > 0 and bool(lexicon or settings.rating_weight)
        read = (reviews != "") & rows_in(data, settings.finetune_on)
        taught = (reviews != "") & rows_in(data, settings.pretrain_on) & pretrains

        self.text, self.masked = np.full(len(reviews), NONE), dict[Part, Masked]()
        texts, hidden, ends = list[str](), dict[int, list[str]](), []
        for part in Part:
            rows = np.flatnonzero(split.rows(part) & read)
            self.text[rows] = len(texts) + np.arange(len(rows))
            texts += list(reviews[rows])
            ends.append(len(texts))
            rows = np.flatnonzero(split.rows(part) & taught & (part != Part.TEST))
            self.masked[part] = Masked(rows, len(texts) + np.arange(len(rows)))
            masked, words = hide_words(reviews[rows], lexicon, mask, settings.mask_rate)
            hidden |= enumerate(words, len(texts))
            texts += masked
            ends.append(len(texts))

        counts = Counter(word for text in self.masked[Part.TRAIN].text for word in hidden[text])
        if pretrains and lexicon and not counts:
            raise HyperrecError(
                f"no training review has a word of {settings.lexicon or 'the English lexicon'}; "
                "name a file of opinion words as ubert.lexicon, or set ubert.mask_rate=0"
            )
        self.words = sorted(counts)
        self.tokens = TokenStates(texts, model, most, device, reporter, ends, not settings.thaw)
        self.labels = self._labels(hidden, mask)

    def _labels(self, hidden: dict[int, list[str]], mask: str) -> Tensor:
        masks = self.tokens.where(mask).cpu().numpy()
        classes, labels = {word: n for n, word in enumerate(self.words)}, np.full(masks.shape, NONE)
        for text, words in hidden.items():
            places = np.flatnonzero(masks[text])  # the last words may have been cut off
            labels[text, places] = [classes.get(word, NONE) for word in words[: len(places)]]
        return torch.as_tensor(labels, device=self.tokens.device)


def _plain(reviews: pd.Series, specials: list[str], tokens: int) -> np.ndarray:
    """A review that spells out `[MASK]` must not pass for a masked one."""
    reviews = reviews.fillna("").str.strip().str[: tokens * _LETTERS_A_TOKEN]
    for special in specials:
        reviews = reviews.str.replace(special, f"{special[0]} {special[1:]}", regex=False)
    return reviews.to_numpy(object)
