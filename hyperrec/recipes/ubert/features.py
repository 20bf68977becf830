"""U-BERT's vectors as node features, and the model that trains them before it is trained itself."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from hyperrec.data import Histories, Part
from hyperrec.encoders.features import LENGTH
from hyperrec.mappings import within
from hyperrec.recipes.base import Extension, Model
from hyperrec.recipes.ubert.rater import to_arrays
from hyperrec.recipes.ubert.training import UBert
from hyperrec.training import Stage


class ReviewFeatures:
    """Centred and of one length, or zeros for a node without a review.

    With `shuffle`, as a control, each node gets another's.
    """

    def __init__(self, ubert: UBert, shuffle: bool) -> None:
        self.ubert, self.shuffle, self.width = ubert, shuffle, ubert.settings.dim
        self._raw, self._features = cache(self._read), cache(self._of_fold)

    def of_fold(self, node: str, fold: int | None) -> Tensor:
        return self._features(node, fold)

    def of_histories(self, histories: Histories) -> Tensor:
        if self.shuffle:
            return self.of_fold("user", None)[histories.user]
        side = self.ubert.sides.of_histories(histories)
        return self._standard("user", self.ubert.vectors("user", side, histories.user))

    def _of_fold(self, node: str, fold: int | None) -> Tensor:
        features = self._standard(node, self._raw(node, fold))
        if self.shuffle:
            return features[torch.from_numpy(np.random.default_rng(0).permutation(len(features)))]
        return features

    def _read(self, node: str, fold: int | None) -> Tensor:
        sides, folds = self.ubert.sides, self.ubert.problem.folds
        visible = sides.train if folds is None or fold is None else folds.visible(fold, node)
        side = sides.of_users(visible) if node == "user" else sides.of_items(visible)
        return self.ubert.vectors(node, side, np.arange(len(side.offsets) - 1))

    @torch.no_grad()
    def _standard(self, node: str, vectors: Tensor) -> Tensor:
        trained = self._raw(node, None)
        centre = trained.sum(0) / trained.any(1).sum()
        return LENGTH * F.normalize((vectors - centre) * vectors.any(1, keepdim=True))


class ReviewModel(Extension):
    def __init__(self, inner: Model, ubert: UBert, stages: list[Stage]) -> None:
        super().__init__(inner)
        self.ubert, self._stages = ubert, stages

    def stages(self) -> list[Stage]:
        return self._stages + self.inner.stages()

    def refit_stages(self, ran: Counter[str]) -> list[Stage]:
        ratings = replace(self._stages[-1], name="refit ratings", prepare=None)
        return [replace(ratings, epochs=ran["ratings"]), *self.inner.refit_stages(ran)]

    def rating_errors(self, part: Part, rows: np.ndarray) -> dict[str, Any]:
        histories = Histories.held_out(self.problem.split, part, rows)
        return self.ubert.errors(histories, self.ubert.evidence(histories))

    def kept(self, histories: Mapping[str, Histories]) -> dict[str, np.ndarray]:
        arrays = to_arrays(self.ubert.rater, self.ubert.evidence(histories["known"]))
        return within("ratings", arrays)

    def choices(self) -> dict[str, Any]:
        words, shrinks = len(self.ubert.corpus.words), self.ubert.sides.shrinks
        return self.inner.choices() | {"opinion_words": words, "bias_shrinkage": shrinks}

    def notes(self) -> list[str]:
        chosen = self.choices()
        note = (
            "U-BERT: {opinion_words:,} distinct opinion words to predict; biases shrunk by "
            "{user:g} ratings a user and {item:g} an item"
        )
        return [note.format(**chosen, **chosen["bias_shrinkage"]), *self.inner.notes()]
