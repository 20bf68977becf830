"""U-BERT's stages, and what the trained model says of ratings, users and items."""

from functools import cache, cached_property, partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim import AdamW, Optimizer

from hyperrec.data import Histories, Part
from hyperrec.encoders.ubert.corpus import Corpus, rows_in
from hyperrec.encoders.ubert.evidence import Evidence, ReviewStates
from hyperrec.encoders.ubert.pretraining import Pretraining, PretrainingHeads
from hyperrec.encoders.ubert.rater import Rater
from hyperrec.encoders.ubert.sides import Sides
from hyperrec.models.features import LENGTH, centre_of, centred
from hyperrec.models.problem import Problem
from hyperrec.nn.pieces import in_pieces
from hyperrec.nn.precision import mixed_precision
from hyperrec.ranking.metrics import rating_errors
from hyperrec.training.stage import Stage, warm_up_and_decay

_BATCH = 64
_NODES_AT_ONCE = 128
_REVIEWS_OF_A_VECTOR = 32
"""With no co-matching to pay for, more can be read."""


class ReviewTraining:
    """U-BERT's data and stages. Called with a fold, it gives the items' features, as a `ByFold`.

    Whatever is cached here is first asked for after the stages that could change it.

    Args:
        problem: the rows.
        corpus: their reviews.
        rater, heads: the weights to train.
        order: the row whose features each item gets.
    """

    def __init__(
        self,
        problem: Problem,
        corpus: Corpus,
        rater: Rater,
        heads: PretrainingHeads,
        order: np.ndarray,
    ) -> None:
        self.problem, self.corpus, self.rater, self.order = problem, corpus, rater, order
        self.settings = settings = rater.settings
        self._vectors, self._features = cache(self._read_items), cache(self._standard)
        data = problem.split.data
        used = rows_in(data, settings.finetune_on)
        # A low rating is no target of a ranking, but it is one here.
        judged = problem.split.scorable if problem.judged is None else problem.judged
        self.valid = Histories.held_out(problem.split, Part.VALID, judged)
        earlier = problem.earlier.get("bias_shrinkage")
        self.sides = Sides(problem.split, used, corpus.text, self.valid, earlier)
        domains = self.sides.pairs(self.sides.taught).domain
        shares = np.bincount(domains, minlength=len(data.scenarios)) / len(domains)
        rater.shares.copy_(torch.tensor(shares))
        self.pretraining = Pretraining(heads, corpus, self.sides, settings)

    def __call__(self, fold: int | None) -> Tensor:
        """[items, dim]: centred and of one length, or zeros for an item without a review."""
        return self._features(fold)

    def _standard(self, fold: int | None) -> Tensor:
        return (LENGTH * centred(self._vectors(fold), centre_of(self._vectors(None))))[self.order]

    def stages(self, most_epochs: int | None) -> list[Stage]:
        """Pretraining, if any review has something to predict, and then the ratings."""
        settings, rater, masked = self.settings, self.rater, self.corpus.masked
        stage = partial(Stage, schedule=warm_up_and_decay, patience=3, lower_is_better=True)
        rates = dict.fromkeys(
            [*self.pretraining.heads.parameters(), *rater.user.parameters(), rater.domains], 3e-3
        )
        # These two have enough weights to memorise the reviews.
        rates |= {
            rater.user.embeddings: 3e-4,
            self.pretraining.heads.projection: 1e-3,
        }
        rates |= dict.fromkeys(self.corpus.tokens.layer.parameters() if settings.thaw else (), 1e-4)
        lr = settings.lr or (1e-4 if settings.biases else 1e-3)
        later = dict.fromkeys(rater.parameters(), lr) | dict.fromkeys(
            rater.output.parameters(), 5 * lr
        )
        pretrain = stage(
            "pretrain",
            self._pretraining_batches,
            lambda some, _: self.pretraining.losses(rater, Part.TRAIN, some),
            partial(_optimizers, rates),
            min(settings.pretrain_epochs, most_epochs or settings.pretrain_epochs),
            self._pretraining_loss if len(masked[Part.VALID].row) else None,
            "validation loss",
        )
        ratings = stage(
            "ratings",
            partial(_batches, self.sides.taught),
            self._rating_loss,
            partial(_optimizers, later),
            min(settings.epochs, most_epochs or settings.epochs),
            self._validation_mse if len(self.sides.asked(self.valid)[1]) else None,
            "mse",
            prepare=self._centre,
        )
        return [pretrain, ratings] if len(masked[Part.TRAIN].row) else [ratings]

    def _pretraining_batches(self, rng: np.random.Generator) -> list[np.ndarray]:
        self.corpus.tokens.refresh()
        return _batches(np.arange(len(self.corpus.masked[Part.TRAIN].row)), rng)

    def _pretraining_loss(self) -> float:
        self.corpus.tokens.refresh()
        reviews = np.arange(len(self.corpus.masked[Part.VALID].row))
        steps = np.array_split(reviews, -(-len(reviews) // _NODES_AT_ONCE))
        losses = [self.pretraining.losses(self.rater, Part.VALID, some) for some in steps]
        return float(np.mean([float(sum(terms.values())) for terms in losses]))

    @torch.no_grad()
    def _centre(self) -> None:
        """What all pairs share is large, and every step would shift all ratings by way of it."""
        steps = _batches(self.sides.taught, np.random.default_rng(0))[:8]
        features = [
            self.rater.features(self.sides.pairs(r), self._training_evidence) for r in steps
        ]
        self.rater.centre.copy_(torch.cat(features).mean(0))

    def _rating_loss(self, rows: np.ndarray, _: np.random.Generator) -> dict[str, Tensor]:
        evidence = self._training_evidence
        with mixed_precision(self.problem.device):
            found = self.rater(self.sides.pairs(rows), evidence)
        return {
            "rating": (found - torch.as_tensor(self.sides.standard[rows]).to(found)).square().mean()
        }

    def _validation_mse(self) -> float:
        evidence = self.evidence(self.valid)
        with mixed_precision(self.problem.device):
            return self.errors(self.valid, evidence)["model"]["mse"]

    @cached_property
    def _reviews(self) -> ReviewStates:
        with torch.autocast(self.problem.device.type, enabled=False):
            return self.pretraining.states()

    @cached_property
    def _training_evidence(self) -> Evidence:
        sides = self.sides
        users, items = sides.of_users(sides.train), sides.of_items(sides.train)
        return Evidence(users, items, self._reviews, sides.scale)

    def evidence(self, histories: Histories) -> Evidence:
        """Users are read from their histories, and items from the training rows."""
        users, items = self.sides.of_histories(histories), self._training_evidence.items
        return Evidence(users, items, self._reviews, self.sides.scale)

    def errors(self, histories: Histories, evidence: Evidence) -> dict[str, Any]:
        """The model's and the biases' own, on the targets that have a rating."""
        (pairs, rows), data = self.sides.asked(histories), self.problem.split.data
        if not len(rows):
            return {}
        truth = data.interactions["rating"].to_numpy(float, na_value=np.nan)[rows]
        found = {
            "model": self.rater.predict(pairs, evidence),
            "biases": evidence.ratings(evidence.biases(pairs)),
        }
        groups = data.scenario_num[rows], data.scenarios
        return {name: rating_errors(ratings, truth, *groups) for name, ratings in found.items()}

    @torch.no_grad()
    def _read_items(self, fold: int | None) -> Tensor:
        """The î from the rows that a fold may see, in no one domain; zeros without a review."""
        folds, count = self.problem.folds, len(self.order)
        visible = self.sides.train if folds is None or fold is None else folds.visible(fold, "item")
        side = self.sides.of_items(visible)

        def of(items: np.ndarray) -> list[Tensor]:
            tokens = self._reviews.join(side.reviews(items, None, _REVIEWS_OF_A_VECTOR))
            read = self.rater.read("item", items, np.full(len(items), -1), tokens)
            return [read * tokens.mask.any(1, keepdim=True)]

        with torch.autocast(self.problem.device.type, enabled=False):
            return in_pieces(of, np.array_split(np.arange(count), -(-count // _NODES_AT_ONCE)))[0]


def _batches(rows: np.ndarray, rng: np.random.Generator) -> list[np.ndarray]:
    return np.array_split(rng.permutation(rows), -(-len(rows) // _BATCH))


def _optimizers(rates: dict[nn.Parameter, float]) -> list[Optimizer]:
    groups = [
        {"params": [parameter for parameter, its in rates.items() if its == rate], "lr": rate}
        for rate in dict.fromkeys(rates.values())
    ]
    return [AdamW(groups, fused=True)]
