"""The counted part of the vectors: what the hyperedges say outright, with nothing trained.

A trained vector smooths over the few exact links that decide a top ten. Here each item has a code,
a user is the sum of the history's codes, and a candidate the sum of its co-members' codes in a
task. Their product counts the hyperedges that join the history to the candidate.
"""

from collections import ChainMap
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property, partial

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from hyperrec.encoders import spectral_features
from hyperrec.encoders.features import centred
from hyperrec.encoders.spectral import audience_codes, audience_scale
from hyperrec.hypergraph import Hypergraph, TypedHypergraph
from hyperrec.hypergraph.sparse import Pattern, SparseMatrix, in_slabs, marked
from hyperrec.nn.dense import products
from hyperrec.recipes.fused.plan import Plan
from hyperrec.recipes.placing import place
from hyperrec.recipes.snapshot import padded
from hyperrec.tasks.memberships import SOURCE, TARGET

_BAND = 0.4
"""The width of a band of popularity, on the scale of its logarithm."""
_NEIGHBOURS = 10
_MOST_TEXTS = 100_000
"""Finding each item's nearest texts compares all pairs."""


@dataclass(frozen=True)
class Codes:
    """The users' side of the counted part."""

    sent: Tensor
    scenarios: np.ndarray
    single_items: bool

    def users(self, histories: SparseMatrix) -> Tensor:
        sums = histories @ self.sent
        if not self.single_items:
            sums = F.normalize(sums)
        else:  # the length of one item's code says nothing of how much that item tells
            events = histories.pattern.row_sums(histories.values.square())[:, None].sqrt()
            sums = sums / (events * self._length).clamp(min=1e-12)
        return F.pad(F.pad(sums, (0, len(self.scenarios))), (0, 1), value=1)

    def shifts(self, scenario: np.ndarray, before: int = 0) -> Tensor:
        """What to add to the users, for each one's scenario, after so many other columns."""
        marks = torch.as_tensor(scenario[:, None] == self.scenarios).to(self.sent)
        return F.pad(marks, (before + self.sent.shape[1], 1))

    @cached_property
    def _length(self) -> Tensor:
        return _typical_length(self.sent)


class CountedPart:
    """`plan.spectral` columns: the codes, then one for each scenario, and last popularity.

    Args:
        shares: [items, scenarios], as `scenario_shares` gives them.
        sent: the codes of a trained run, whose items come first.
    """

    def __init__(
        self,
        graphs: TypedHypergraph,
        text: Tensor | None,
        plan: Plan,
        scenarios: np.ndarray,
        shares: Tensor,
        sent: Tensor | None = None,
    ) -> None:
        interactions, tasks = (
            graphs.interactions("item", keep=False),
            graphs.over("item", keep=False),
        )
        self.single_items, self.warm, self.shares = plan.single_items, interactions.covered, shares
        self.given = [tasks[name] for name in tasks if name not in graphs.from_events]
        tasks = ChainMap[str, Hypergraph]({}, tasks)  # type: ignore[arg-type]
        users = torch.bincount(interactions.node, minlength=len(self.warm)).float()[:, None]
        self.width, self._after_codes = plan.spectral, len(scenarios) + 1
        width = plan.spectral - self._after_codes
        if text is not None and len(text) <= _MOST_TEXTS:
            tasks["similar text"] = _nearest(centred(text.to(users)))
        scale = torch.ones_like(users) if plan.random_codes else audience_scale(interactions)
        if plan.single_items:
            # No two items share a user. The few columns go to the items that matter: popular ones.
            tasks["equal popularity"], scale = _bands(users[:, 0]), (users + 1) ** 0.25
        if sent is not None:  # an item without events has a code only where codes come from tasks
            is_old, codes = torch.arange(len(users)) < len(sent), padded(sent, len(users)) * scale
            codes = place(codes, is_old, self.given)[0] if plan.single_items else codes
        elif plan.single_items:
            codes = spectral_features(list(tasks.values()), width, importance=scale)
        elif plan.random_codes:
            codes = spectral_features(interactions, width, passes=0)
        else:
            codes = audience_codes(interactions, width)
        self.codes, received = Codes(codes / scale, scenarios, plan.single_items), codes * scale

        self.terms: dict[str, Callable[[], Tensor]] = {
            "popularity": lambda: F.pad(self._placed(users.log1p()), (plan.spectral - 1, 0)),
            "history": lambda: self._term(received),
        }
        """The items' vectors for each. Each is as large as the result, so few are kept whole."""
        if len(scenarios):
            placed = place(shares.to(users), self.warm, self.given)[0]
            self.terms["scenario"] = lambda: F.pad(placed.log(), (width, 1))

        @cache
        def of_task(name: str) -> Tensor:
            graph = tasks[name] if name in tasks else graphs.graph(name, keep=False)
            x = in_slabs(_Votes(graph, plan.random_codes), received, graph.num_hyperedges)
            return self._term(self._placed(x) if name in graphs.from_events else x).half()

        self.terms |= {name: partial(of_task, name) for name in ("item.interactions", *tasks)}

    def _term(self, x: Tensor) -> Tensor:
        return F.pad(x / _typical_length(x).clamp(min=1e-12), (0, self._after_codes))

    def _placed(self, x: Tensor) -> Tensor:
        """A new item has had no chance of any event, so it is taken to be like its co-members."""
        return x if self.single_items else place(x, self.warm, self.given)[0]


class _Votes:
    """Each link adds noise to a vector of limited width, so weights are squared: weak links say
    little. A node with many links is scaled down, but one with few is not scaled up."""

    def __init__(self, graph: Hypergraph, random_codes: bool) -> None:
        def side(taking_part: Tensor) -> tuple[Pattern, Tensor]:
            node, hyperedge, weight = (
                marked(x, taking_part) for x in (graph.node, graph.hyperedge, graph.weight)
            )
            pattern = Pattern(node, hyperedge, (graph.num_nodes, graph.num_hyperedges))
            return pattern, weight / graph.weight.max()

        senders, weight = side(graph.role != TARGET)
        if random_codes:  # the noise in their sum grows with the root of a hyperedge's size
            size = senders.transposed.row_sums(weight.square()).clamp(min=1e-30)
            weight = weight / size[senders.column].sqrt()
        self.send = senders.matrix(weight).transposed
        receivers, weight = side(graph.role != SOURCE)
        strength = receivers.row_sums(weight**4)
        scale = (strength + strength.mean()).sqrt().clamp(min=1e-15)
        self.receive = receivers.matrix(weight**2 / scale[receivers.row])

    def __call__(self, codes: Tensor) -> Tensor:
        return self.receive @ (self.send @ codes)


def _nearest(x: Tensor) -> Hypergraph:
    """A directed hyperedge from each item to those whose unit vectors are most like its own."""
    items, count, found = torch.arange(len(x), device=x.device), min(_NEIGHBOURS, len(x)), []
    for some in items.split(256):
        cosines = products(x, x[some]).T.contiguous()
        cosines[some - some[0], some] = 0
        found.append(cosines.topk(count))
    weight, targets = (torch.cat(parts).flatten() for parts in zip(*found, strict=True))
    return Hypergraph(
        torch.cat([items, targets]),
        torch.cat([items, items.repeat_interleave(count)]),
        len(x),
        len(x),
        F.pad(weight.clamp(min=0), (len(x), 0), value=1),
        F.pad(torch.full_like(targets, TARGET), (len(x), 0), value=SOURCE),
    )


def _bands(users: Tensor) -> Hypergraph:
    """Items with about as many users: all that single events say of an item's audience.

    Each item is shared between the two nearest bands.
    """
    level = users.log1p() / _BAND
    lower, items = level.floor(), torch.arange(len(users), device=users.device)
    band = torch.cat([lower, lower + 1]).long()
    weight = torch.cat([lower + 1 - level, level - lower])
    return Hypergraph(items.repeat(2), band, len(users), int(band.max()) + 1, weight)


def _typical_length(x: Tensor) -> Tensor:
    return x.norm() / len(x) ** 0.5
