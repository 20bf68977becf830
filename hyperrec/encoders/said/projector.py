"""SAID's first stage: for each text, a vector from which a frozen language model writes it."""

from collections.abc import Mapping
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.optim import Adam, SparseAdam

from hyperrec.encoders.said.writer import PADDING, Writer
from hyperrec.training import Stage

_TOKENS_A_STEP = 768
_MOST_SHARED_STEPS = 500
_SMALLEST_VOCABULARY = 4096
_TEXTS_TO_JUDGE = 256
_TEXTS_AT_ONCE = 32
_START = 4
"""Long vectors are learned sooner. The model normalises what it reads, so they do no harm."""


class Projector(nn.Module):
    """A table of vectors, in units of the typical entry of a token's embedding.

    A row gets only one gradient an epoch. So all rows first learn together, as one linear map of
    their texts' mean token embeddings, and only then does each go its own way.

    Args:
        writer: the frozen language model.
        ids: [texts, tokens], as its `tokenize` gives them.
        shared: an earlier projector's `shared()`, for texts that come after its own.
    """

    def __init__(
        self, writer: Writer, ids: np.ndarray, shared: Mapping[str, Tensor] | None = None
    ) -> None:
        super().__init__()
        self.writer, embeddings = writer, writer.embeddings.float()
        self.ids = torch.as_tensor(ids, device=embeddings.device)
        known = self.ids != PADDING
        self.unit, self.lengths = embeddings.square().mean().sqrt(), known.sum(1)
        means = F.embedding_bag(self.ids[known], embeddings, self.lengths.cumsum(0) - self.lengths)
        start = {"centre": means.mean(0), "bias": torch.zeros_like(means[0])}
        start["map"] = _START * torch.eye(means.shape[1], device=means.device)
        self.centre, bias, matrix = ((shared or start)[name].clone() for name in start)
        self.words = F.rms_norm(means - self.centre, means.shape[1:], eps=1e-12)
        self.map, self.bias = nn.Parameter(matrix), nn.Parameter(bias)
        self.vectors = nn.Parameter(self._mapped(slice(None)).detach())
        # Where the texts hold many tokens, the others add little but cost to the softmax.
        self.vocabulary = self.ids[known].unique()
        if len(self.vocabulary) < _SMALLEST_VOCABULARY:
            self.vocabulary = torch.arange(len(embeddings), device=embeddings.device)
        self._logits = partial(writer.logits, head=writer.head(self.vocabulary))

    def stages(self, epochs: int, lr: float) -> list[Stage]:
        """One epoch of the shared map, and so many of each text's vector; or with 0 none."""
        shared = Stage(
            "SAID, shared map",
            lambda rng: self._batches(rng)[:_MOST_SHARED_STEPS],
            lambda texts, _: self._loss(self._mapped(texts), texts),
            lambda: [
                Adam([weights], rate, (0.8, 0.95))
                for weights, rate in ((self.map, 0.03), (self.bias, 0.5))
            ],
            epochs=1,
        )
        own = Stage(
            "SAID, each text",
            self._batches,
            lambda texts, _: self._loss(F.embedding(texts, self.vectors, sparse=True), texts),
            lambda: [SparseAdam([self.vectors], lr, (0.5, 0.9), eps=1e-12)],
            epochs,
            schedule=lambda done: 1 - done,
            prepare=self._start_from_the_map,
        )
        return [shared, own] if epochs else []

    def shared(self) -> dict[str, Tensor]:
        """The linear map from which all vectors started."""
        parts = {"centre": self.centre, "bias": self.bias, "map": self.map}
        return {name: x.detach().cpu() for name, x in parts.items()}

    @torch.no_grad()
    def judge(self, shuffled: bool = False) -> float:
        """A token's loss on a sample of the texts; `shuffled` gives each another's vector."""
        order = np.random.default_rng(0).permutation(len(self.ids))
        sample = torch.from_numpy(order[:_TEXTS_TO_JUDGE])
        vectors = self.vectors[sample.roll(int(shuffled))] * self.unit
        chunks = (x.split(_TEXTS_AT_ONCE) for x in (vectors, self.ids[sample]))
        return float(torch.cat([*map(self.writer.loss, *chunks, strict=True)]).mean())

    def _mapped(self, texts: Tensor | slice) -> Tensor:
        return self.words[texts] @ self.map + self.bias

    @torch.no_grad()
    def _start_from_the_map(self) -> None:
        self.vectors.copy_(self._mapped(slice(None)))

    def _batches(self, rng: np.random.Generator) -> list[Tensor]:
        """Texts of about one length go together, so that little is padding."""
        texts = torch.as_tensor(rng.permutation(len(self.ids)), device=self.ids.device)
        lengths, order = self.lengths[texts].sort(stable=True)
        sizes = (lengths.cumsum(0) // _TOKENS_A_STEP).unique_consecutive(return_counts=True)[1]
        batches = texts[order].split(sizes.tolist())
        return [batches[number] for number in rng.permutation(len(batches))]

    def _loss(self, vectors: Tensor, texts: Tensor) -> dict[str, Tensor]:
        ids = self.ids[texts]
        logits = self._logits(vectors * self.unit, ids)
        targets = torch.searchsorted(self.vocabulary, ids[ids != PADDING])
        return {"text": F.cross_entropy(logits, targets)}
