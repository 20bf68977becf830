"""The network that rates pairs, and all that it needs to do so from a saved run."""

from collections.abc import Mapping
from dataclasses import dataclass, fields

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from hyperrec.encoders.reviews import CoMatching, ReviewReader, Tokens
from hyperrec.mappings import under
from hyperrec.nn.precision import on_device
from hyperrec.recipes.ubert.evidence import Pairs, ReviewStates, Side
from hyperrec.recipes.ubert.settings import UbertSettings

_PAIRS_AT_ONCE = 64
_DROPOUT = 0.2


@dataclass(frozen=True)
class Evidence:
    users: Side
    items: Side
    reviews: ReviewStates
    scale: np.ndarray
    """The training ratings' mean, standard deviation, lowest and highest."""

    def biases(self, pairs: Pairs) -> np.ndarray:
        return self.users.bias(pairs.history, pairs.item) + self.items.bias(pairs.item, pairs.user)

    def ratings(self, standard: np.ndarray) -> np.ndarray:
        mean, unit, lowest, highest = self.scale
        return (mean + unit * standard).clip(lowest, highest)


class Rater(nn.Module):
    """A rating is linear in [û ; tᵘ ; î ; tⁱ], on top of the biases.

    Args:
        shares: of the fine-tuning rows in each domain. A pair without one gets that mixture.
    """

    def __init__(self, users: int, items: int, shares: Tensor, settings: UbertSettings) -> None:
        super().__init__()
        self.settings, dim = settings, settings.dim
        self.user, self.item = ReviewReader(users, dim), ReviewReader(items, dim)
        # Domains start alike, so that what pretraining learns in one holds in the next.
        self.domains = nn.Parameter(torch.randn(dim).repeat(len(shares), 1))
        self.shares: Tensor
        self.register_buffer("shares", shares)
        self.matching = CoMatching(dim) if settings.co_matching else None
        self.output = nn.Linear((4 if self.matching else 2) * dim, 1)
        self.centre: Tensor
        self.register_buffer("centre", torch.zeros(self.output.in_features))
        nn.init.zeros_(self.output.weight)
        nn.init.zeros_(self.output.bias)

    def domain(self, numbers: np.ndarray) -> Tensor:
        table = torch.cat([self.domains, (self.shares[:, None] * self.domains).sum(0, True)])
        return F.embedding(self._tensor(numbers % len(table)), table)

    def read(self, node: str, nodes: np.ndarray, domain: np.ndarray, tokens: Tokens) -> Tensor:
        """The û of users, or the î of items."""
        return getattr(self, node)(self._tensor(nodes), self.domain(domain), tokens)

    def features(self, pairs: Pairs, evidence: Evidence) -> Tensor:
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
        rows, standard = np.arange(len(pairs.user)), np.empty(len(pairs.user))
        for start in range(0, len(rows), _PAIRS_AT_ONCE):
            some = rows[start : start + _PAIRS_AT_ONCE]
            standard[some] = self.eval()(pairs.take(some), evidence).cpu().numpy()
        return evidence.ratings(standard)

    def _tensor(self, values: np.ndarray) -> Tensor:
        return on_device(values, self.shares.device)


def to_arrays(rater: Rater, evidence: Evidence) -> dict[str, np.ndarray]:
    sides = {"users": evidence.users, "items": evidence.items}
    return {
        **{f"weights/{name}": x.cpu().numpy() for name, x in rater.state_dict().items()},
        **{
            f"{n}/{f.name}": getattr(side, f.name)
            for n, side in sides.items()
            for f in fields(side)
        },
        "states": evidence.reviews.states.half().cpu().numpy(),
        "lengths": evidence.reviews.lengths,
        "scale": evidence.scale,
    }


def from_arrays(
    arrays: Mapping[str, np.ndarray], settings: UbertSettings
) -> tuple[Rater, Evidence]:
    users, items = (
        Side(*(arrays[f"{name}/{f.name}"] for f in fields(Side))) for name in ("users", "items")
    )
    weights = {name: torch.tensor(x) for name, x in under("weights", arrays).items()}
    with torch.device("meta"):  # so that the caller's random numbers stay as they are
        rater = Rater(len(users.offsets) - 1, len(items.offsets) - 1, weights["shares"], settings)
    rater.load_state_dict(weights, assign=True)
    reviews = ReviewStates(torch.tensor(arrays["states"]).float(), arrays["lengths"])
    return rater, Evidence(users, items, reviews, arrays["scale"])
