"""U-BERT as a plug-in: `model.text=ubert`."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
import torch
from torch import nn

from hyperrec.console import Reporter
from hyperrec.data import Histories, Part, Split
from hyperrec.digests import digest
from hyperrec.encoders.text import TextEncoder, TextSettings, item_order, text_identity
from hyperrec.encoders.ubert.corpus import Corpus, require_reviews
from hyperrec.encoders.ubert.evidence import Evidence, Pairs
from hyperrec.encoders.ubert.pretraining import PretrainingHeads
from hyperrec.encoders.ubert.rater import Rater
from hyperrec.encoders.ubert.settings import UbertSettings
from hyperrec.encoders.ubert.training import ReviewTraining
from hyperrec.errors import HyperrecError
from hyperrec.models.encoder import Loaded, Rate, RatingEncoder, Setup
from hyperrec.models.features import FeatureEncoder
from hyperrec.plugins import encoder
from hyperrec.settings import Settings
from hyperrec.training import Stage


@encoder("item", name="ubert")
class ReviewVectors(FeatureEncoder, TextEncoder, RatingEncoder):
    """An item's vector î from its reviews, through a small network. A `Rater` learns it first.

    The users' vectors serve only the ratings, so that a ranking needs no more than a history.

    Args:
        dim: the width of the items' features.
        text_model: the language model.
        options: the fields of its `UbertSettings`.
        users, items, domains: how many the `Rater` has.
        states, words: the sizes of the `PretrainingHeads`.
    """

    settings: ClassVar[Mapping[str, type[Settings]]] = {
        "model": TextSettings,
        "ubert": UbertSettings,
    }
    reads_events, reusable, variant = True, False, None

    def __init__(
        self,
        dim: int,
        text_model: str,
        options: dict[str, Any],
        users: int,
        items: int,
        domains: int,
        states: int,
        words: int,
    ) -> None:
        settings = UbertSettings(**options)
        super().__init__(dim, settings.dim)
        self.text_model, self.rater = text_model, Rater(users, items, domains, settings)
        self.heads = PretrainingHeads(states, words, settings.dim)
        self.thawed = nn.ParameterList()
        """The language model's last layer, if it is trained."""

    @classmethod
    def check(cls, split: Split, settings: Any, warm: bool) -> None:
        require_reviews(split, settings.ubert)
        if not settings.model.ids:
            raise HyperrecError("model.text=ubert needs model.ids=true")

    @classmethod
    def load(cls, split: Split, settings: Any, device: torch.device, reporter: Reporter) -> Loaded:
        model, tokens = cls.reading(settings)
        corpus = Corpus(split, settings.ubert, model, tokens, device, reporter)
        identity = text_identity(model, split.data.interactions[["review"]], "the reviews")
        identity["the reviews"] += digest(corpus.labels.cpu().numpy())  # the lexicon's words
        return Loaded((corpus, model), identity)

    @classmethod
    def configure(cls, setup: Setup) -> dict[str, Any]:
        (corpus, model), data = setup.loaded, setup.problem.split.data
        rater = {"users": len(data.users), "items": len(data.items)}
        rater["domains"] = max(len(data.scenarios), 1)
        heads = {"states": corpus.tokens.width, "words": len(corpus.words)}
        options = setup.settings.ubert.model_dump()
        return {"dim": setup.dim, "text_model": model, "options": options} | rater | heads

    def prepare(self, setup: Setup) -> ReviewTraining:
        corpus, problem = setup.loaded[0], setup.problem
        if self.rater.settings.thaw:
            self.thawed = nn.ParameterList(corpus.tokens.layer.parameters())
        order = item_order(len(problem.split.data.items), setup.settings)
        return ReviewTraining(problem, corpus, self.rater, self.heads, order)

    @property
    def frozen(self) -> set[nn.Parameter]:  # type: ignore[override]
        """All but the small network, since its own stages train those."""
        return {*self.parameters()} - {*self.network.parameters()}

    def stages(self, inputs: ReviewTraining, stages: list[Stage], trainer: Any) -> list[Stage]:
        return inputs.stages(trainer.train_settings.epochs) + stages

    def refit_stages(
        self, inputs: ReviewTraining, stages: list[Stage], ran: Counter[str]
    ) -> list[Stage]:
        ratings = inputs.stages(None)[-1]
        return [
            replace(ratings, name="refit ratings", prepare=None, epochs=ran["ratings"]),
            *stages,
        ]

    def rating_errors(self, inputs: ReviewTraining, part: Part, rows: np.ndarray) -> dict[str, Any]:
        histories = Histories.held_out(inputs.problem.split, part, rows)
        return inputs.errors(histories, inputs.evidence(histories))

    def arrays(self, inputs: ReviewTraining, known: Histories) -> dict[str, np.ndarray]:
        return inputs.evidence(known).arrays()

    def rating_function(self, arrays: Mapping[str, np.ndarray]) -> Rate:
        evidence = Evidence.of(arrays)
        users, items = (np.append(np.diff(s.offsets), 0) for s in (evidence.users, evidence.items))

        def rate(user: np.ndarray, item: np.ndarray, scenario: np.ndarray) -> Any:
            # Nodes that an update added come after those that it knows.
            user = np.where(user < len(users) - 1, user, -1)
            item = np.where(item < len(items) - 1, item, -1)
            ratings = self.rater.predict(Pairs(user, user, item, scenario), evidence)
            return ratings, (users[user] == 0) | (items[item] == 0)

        return rate

    def choices(self, inputs: ReviewTraining) -> dict[str, Any]:
        own = {"opinion_words": len(inputs.corpus.words), "bias_shrinkage": inputs.sides.shrinks}
        return super().choices(inputs) | own

    def notes(self, inputs: ReviewTraining) -> list[str]:
        note = (
            "U-BERT: {:,} distinct opinion words to predict; biases shrunk by "
            "{user:g} ratings a user and {item:g} an item"
        )
        return [note.format(len(inputs.corpus.words), **inputs.sides.shrinks)]
