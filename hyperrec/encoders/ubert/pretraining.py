"""U-BERT's review encoder, and the two tasks that train it with the encoder of users."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from hyperrec.data import Part
from hyperrec.encoders.ubert.corpus import NONE, Corpus
from hyperrec.encoders.ubert.evidence import ReviewStates
from hyperrec.encoders.ubert.layers import Tokens
from hyperrec.encoders.ubert.rater import Rater
from hyperrec.encoders.ubert.settings import UbertSettings
from hyperrec.encoders.ubert.sides import Sides
from hyperrec.nn.precision import mixed_precision


class PretrainingHeads(nn.Module):
    """A hidden word is predicted from LN(GELU(S_t · W₁ + u · W₂ + b)), and the rating from û.

    Args:
        states: the width of the language model's token states, which it projects to `dim`.
        words: how many opinion words there are.
        dim: the width of S_t, u and û.
    """

    def __init__(self, states: int, words: int, dim: int) -> None:
        super().__init__()
        self.projection = nn.Parameter(torch.zeros(dim, states))
        self.context = nn.Sequential(nn.Linear(2 * dim, dim), nn.GELU(), nn.LayerNorm(dim))
        self.word, self.rating = nn.Linear(dim, max(words, 1)), nn.Linear(dim, 1)
        # From a random start, the reader below is first taught to fit the head's own noise.
        nn.init.zeros_(self.rating.weight)
        nn.init.zeros_(self.rating.bias)

    def project(self, states: Tensor) -> Tensor:
        """From [..., states] to the S_t, as [..., dim]."""
        return F.layer_norm(F.linear(states, self.projection.to(states)), [len(self.projection)])


class Pretraining:
    """The two tasks on a corpus. It sets the heads' projection to a start that suits the corpus."""

    def __init__(
        self, heads: PretrainingHeads, corpus: Corpus, sides: Sides, settings: UbertSettings
    ) -> None:
        self.heads, self.corpus, self.sides, self.settings = heads, corpus, sides, settings
        heads.projection.data.copy_(_main_axes(corpus, settings.dim))

    def losses(self, rater: Rater, part: Part, some: np.ndarray) -> dict[str, Tensor]:
        """Over some of a part's masked reviews."""
        tokens, (rows, texts) = self.corpus.tokens, (x[some] for x in self.corpus.masked[part])
        learn = self.heads.training and any(p.requires_grad for p in tokens.layer.parameters())
        pairs, numbers = self.sides.pairs(rows), torch.as_tensor(texts, device=tokens.device)
        longest = int(tokens.lengths[numbers].max())
        with mixed_precision(tokens.device):
            read = [
                (
                    places,
                    F.pad(self.heads.project(states.float()), (0, 0, 0, longest - mask.shape[1])),
                )
                for places, states, mask in tokens.read(numbers, learn)
            ]
            places, states = (torch.cat(parts) for parts in zip(*read, strict=True))
            states = states.index_select(0, places.argsort())
            mask = torch.arange(longest, device=tokens.device) < tokens.lengths[numbers, None]
            losses = {}
            if self.settings.mask_rate:
                users = rater.user.embed(torch.as_tensor(pairs.user, device=tokens.device))
                losses["opinion words"] = self._words(states, users, self.corpus.labels[numbers])
            if self.settings.rating_weight:
                # An embedding that memorised this rating would give it away in fine-tuning.
                named = np.where(self.sides.rated[rows], -1, pairs.user)
                users = rater.read("user", named, pairs.domain, Tokens(states, mask))
                losses["review's rating"] = self.settings.rating_weight * self._rating(users, rows)
        return losses

    def _words(self, states: Tensor, users: Tensor, labels: Tensor) -> Tensor:
        review, place = (labels != NONE).nonzero().T
        hidden = states.flatten(0, 1).index_select(0, review * states.shape[1] + place)
        logits = self.heads.word(
            self.heads.context(torch.cat([hidden, users.index_select(0, review)], dim=1))
        )
        loss = F.cross_entropy(logits.float(), labels[review, place], reduction="sum")
        return loss / max(len(review), 1)

    def _rating(self, users: Tensor, rows: np.ndarray) -> Tensor:
        ratings = torch.as_tensor(self.sides.standard[rows]).to(users.device, torch.float32)
        errors = self.heads.rating(users)[:, 0].float() - ratings.nan_to_num()
        return (errors.square() * ratings.isfinite()).sum() / ratings.isfinite().sum().clamp(min=1)

    @torch.no_grad()
    def states(self) -> ReviewStates:
        """Of the reviews as written, rounded as a run saves them. Masked ones have no tokens."""
        tokens, text = self.corpus.tokens, self.corpus.text
        tokens.refresh()
        written = torch.as_tensor(np.sort(text[text != NONE]), device=tokens.device)
        lengths = torch.zeros_like(tokens.lengths).index_copy(0, written, tokens.lengths[written])
        states = [self.heads.project(chunk.float()).half() for chunk in tokens.end_to_end(written)]
        return ReviewStates(torch.cat(states).float(), lengths.cpu().numpy())


def _main_axes(corpus: Corpus, dim: int) -> Tensor:
    """Those in which the training reviews differ most, so that an untrained start is of use."""
    means = corpus.tokens.fitted_means.cpu()
    axes = torch.linalg.eigh(means.T @ means).eigenvectors.T.flip(0)
    return axes[torch.arange(dim) % len(axes)]
