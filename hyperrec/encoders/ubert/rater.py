"""The network that rates pairs."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from hyperrec.encoders.ubert.evidence import Evidence, Pairs
from hyperrec.encoders.ubert.layers import CoMatching, ReviewReader, Tokens
from hyperrec.encoders.ubert.settings import UbertSettings
from hyperrec.nn.precision import on_device

_PAIRS_AT_ONCE = 64
_DROPOUT = 0.2


class Rater(nn.Module):
    """A rating is linear in [û ; tᵘ ; î ; tⁱ], on top of the biases.

    Args:
        users, items, domains: how many have an embedding. A pair without a domain gets their
            mixture by `shares`, which are those of the fine-tuning rows.
        settings: the sizes and the switches.
    """

    def __init__(self, users: int, items: int, domains: int, settings: UbertSettings) -> None:
        super().__init__()
        self.settings, dim = settings, settings.dim
        self.user, self.item = ReviewReader(users, dim), ReviewReader(items, dim)
        # Domains start alike, so that what pretraining learns in one holds in the next.
        self.domains = nn.Parameter(torch.randn(dim).repeat(domains, 1))
        self.shares: Tensor
        self.register_buffer("shares", torch.full((domains,), 1 / domains))
        self.matching = CoMatching(dim) if settings.co_matching else None
        self.output = nn.Linear((4 if self.matching else 2) * dim, 1)
        self.centre: Tensor
        self.register_buffer("centre", torch.zeros(self.output.in_features))
        nn.init.zeros_(self.output.weight)
        nn.init.zeros_(self.output.bias)

    def domain(self, numbers: np.ndarray) -> Tensor:
        """[len(numbers), d]: the domains' embeddings, and for -1 their mixture."""
        table = torch.cat([self.domains, (self.shares[:, None] * self.domains).sum(0, True)])
        return F.embedding(self._tensor(numbers % len(table)), table)

    def read(self, node: str, nodes: np.ndarray, domain: np.ndarray, tokens: Tokens) -> Tensor:
        """The û of users, or the î of items."""
        return getattr(self, node)(self._tensor(nodes), self.domain(domain), tokens)

    def features(self, pairs: Pairs, evidence: Evidence) -> Tensor:
        """[pairs, 4d]: what the rating is linear in; without co-matching, [pairs, 2d]."""
        most, join = self.settings.reviews, evidence.reviews.join
        own = join(evidence.users.reviews(pairs.history, pairs.item, most))
        its = join(evidence.items.reviews(pairs.item, pairs.user, most))
        parts = [
            self.read("user", pairs.user, pairs.domain, own),
            self.read("item", pairs.item, pairs.domain, its),
        ]
        if self.matching:
            parts += [self.matching(own, its), self.matching(its, own)]
        return torch.cat(parts, dim=1).float()

    def forward(self, pairs: Pairs, evidence: Evidence) -> Tensor:
        """In standard deviations from the mean."""
        features = F.dropout(self.features(pairs, evidence) - self.centre, _DROPOUT, self.training)
        rest = (features * self.output.weight).sum(1) + self.output.bias
        return rest + self._tensor(evidence.biases(pairs) * self.settings.biases).float()

    @torch.no_grad()
    def predict(self, pairs: Pairs, evidence: Evidence) -> np.ndarray:
        """[pairs]: the ratings, on the data's own scale."""
        rows, standard = np.arange(len(pairs.user)), np.empty(len(pairs.user))
        for start in range(0, len(rows), _PAIRS_AT_ONCE):
            some = rows[start : start + _PAIRS_AT_ONCE]
            standard[some] = self.eval()(pairs.take(some), evidence).cpu().numpy()
        return evidence.ratings(standard)

    def _tensor(self, values: np.ndarray) -> Tensor:
        return on_device(values, self.shares.device)
