"""The network that scores (query, candidate) pairs. It has no ID table."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from hyperrec.nn.ta_layer import Messages, TALayer
from hyperrec.rerank.layout import Layout

_FLOOR = 0.5
"""An item that has a fifth of the latest sales is given a probability of a tenth at least."""


class PairBatch(NamedTuple):
    """All that the scorer reads of some (query, candidate) pairs."""

    inputs: Tensor
    """[pairs, inputs], none of them negative."""
    is_new: Tensor
    """[pairs], true where the candidate has no events."""
    logits: Tensor
    """[pairs], the vectors' log-probability of the candidate."""
    has_vectors: Tensor
    """[pairs], false where the query has none."""
    is_stale: Tensor
    """[pairs], true where all of the candidate's events came after its vector was made."""


class PairScorer(nn.Module):
    """Transitional Attention over pairs, on top of a mixture of the links.

        m     = log Σ_f a_f · x_f
        q     = Linear(z, m, the vectors' logit)
        e_t   = GELU(W_t · z_t + b_t + q)
        score = g · (m + Linear(z) + MLP(TA(q, the e_t))) + β · logit

    x are the inputs, and z their standardised logarithms. The Linear and the MLP start at 0, so an
    untrained scorer ranks by the mixture and the vectors alone.

    Args:
        layout: which inputs belong to which task.
        dim: the width of q and of each e_t.
    """

    scale: Tensor
    mean: Tensor
    precision: Tensor

    def __init__(self, layout: Layout, dim: int) -> None:
        super().__init__()
        self.layout, (context, *widths) = layout, layout.widths.values()
        self.sizes, width = [context, *widths], len(layout.start)
        start = torch.tensor(layout.start)
        self._of_events = torch.tensor(layout.of_events)
        self._mixed = start > 0
        self.mixture = nn.Parameter(start.clamp(min=1e-9).log())
        self.query = nn.Linear(width, dim)
        self.summary = nn.Linear(2, dim, bias=False)
        self.vectors = nn.Linear(2, dim, bias=False)
        self.messages = nn.ModuleList(nn.Linear(its, dim) for its in widths)
        self.ta = TALayer(dim, list(layout.widths)[1:], learn_gamma=True, name="pairs")
        self.hidden, self.out = nn.Linear(dim, 2 * dim), nn.Linear(2 * dim, 1, bias=False)
        self.linear = nn.Linear(width, 1, bias=False)
        self.blend = nn.Parameter(torch.full((2,), 0.5))
        for silent in (self.vectors, self.out, self.linear):
            nn.init.zeros_(silent.weight)
        for name in ("scale", "mean", "precision"):
            self.register_buffer(name, torch.full((width,), float(name == "scale")))

    @torch.no_grad()
    def standardise(self, samples: Sequence[Tensor]) -> None:
        """Set the inputs' scales from some [pairs, inputs]. One that never varies is never read."""
        step = sum(map(len, samples)) // 50_000 + 1
        if not len(inputs := torch.cat([sample[::step] for sample in samples])):
            return
        typical = inputs.masked_fill(inputs <= 0, torch.nan).nanmedian(0).values
        self.scale.copy_(1 / (0.5 * typical).nan_to_num(1).clamp(min=1e-12))
        logs = torch.log1p(inputs * self.scale)
        spread = logs.std(0, correction=0)
        self.mean.copy_(logs.mean(0))
        self.precision.copy_(torch.where(spread > 1e-4, 1 / spread.clamp(min=0.3), 0))

    @torch.no_grad()
    def ignore_constants(self, inputs: Tensor) -> None:
        """Set to 0 the weights that training on these [pairs, inputs] would leave at random."""
        varies = inputs.amax(0) > inputs.amin(0)
        self.query.weight.mul_(varies)
        for layer, its in zip(self.messages, varies.split(self.sizes)[1:], strict=True):
            layer.get_parameter("weight").mul_(its)

    def reached_without_events(self, batch: PairBatch) -> Tensor:
        """[pairs], true where the vectors or a task of attributes link the candidate."""
        return batch.has_vectors | batch.inputs[:, self._mixed & ~self._of_events].any(1)

    def score(self, batch: PairBatch) -> Tensor:
        """[pairs]: the network's log-probability, or the floor that the events set for it.

        A network that has met only weak links and trends cannot know what a sudden best-seller is
        worth. The floor grows with the item's share of the sales, and with its strongest link.
        """
        x, layout = batch.inputs, self.layout
        evidence = x[:, layout.evidence]
        floor = _FLOOR * (evidence[:, 0] * evidence.amax(1)).sqrt() * x[:, layout.affinity]
        return self(batch).maximum(floor.log())

    def forward(self, batch: PairBatch) -> Tensor:
        """[pairs]: each one's log-probability among its query's candidates."""
        x, new = batch.inputs, batch.is_new.nonzero()[:, 0]
        z = (x * self.scale).log1p_().sub_(self.mean).mul_(self.precision).clamp_(-8, 8)
        weights = self.mixture.exp() * self._mixed
        total = x @ weights
        if len(new):
            # What events would say of a new item is unknown, which is not the same as nothing.
            z[new] *= ~self._of_events
            total = total.index_put((new,), x[new] @ (weights * ~self._of_events) + 1e-5)
        m = (total + 1e-9).log() + x[:, self.layout.affinity].log()

        tasks = z.split(self.sizes, 1)[1:]
        logits = torch.where(batch.is_stale, batch.logits.maximum(m), batch.logits)
        has = batch.has_vectors.to(x.dtype)
        q = self.query(z) + self.summary(torch.stack([_centred(m), batch.is_new.to(x.dtype)], 1))
        q = q + self.vectors(torch.stack([has * _centred(logits), has], 1))
        e = torch.stack([layer(its) for layer, its in zip(self.messages, tasks, strict=True)])
        h = self.ta(q, Messages(F.gelu(e + q), torch.ones(e.shape[:2], dtype=torch.bool)))
        links = m + (self.linear(z) + self.out(F.gelu(self.hidden(h))))[:, 0]
        return torch.lerp(links, self.blend[0] * links + self.blend[1] * logits, has)


def _centred(log_probability: Tensor) -> Tensor:
    """A candidate's is about -6, give or take 2."""
    return (log_probability + 6) / 2
