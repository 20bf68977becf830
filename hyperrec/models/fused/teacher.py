"""The teacher of the distillation: the network's logits, plus what the tasks say outright."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F
from torch.optim import LBFGS

from hyperrec.data import Histories
from hyperrec.hypergraph.sparse import Pattern, as_matrix
from hyperrec.ranking.outputs import Counts
from hyperrec.ranking.top_k import NO_ITEM, Ranker
from hyperrec.rerank.matrices import Csr, kept, scaled, top, top_mask, with_values

NETWORK, SIMILAR, POPULARITY, SCENARIO = "network", "similar items", "popularity", "scenario"
_LINKS = 40
"""Of each item, in each table and in their sum."""
_WEAK = 0.02
"""A link that has this share of its item's weight counts log 2."""
_GROUPS = 32
"""How many of a task's largest hyperedges count as groups. The links stand for its small ones."""
_BAND = 0.4
"""The width of a band of popularity, on the scale of its logarithm."""
_CANDIDATES = 100
_RIDGE = 1.0
"""The precision of a belief that each term's effect stays within a logit of its start."""
_NETWORK_START, _LINKS_START, _SCENARIO_START = 0.6, 3.0, 1.0
"""The weights until validation has its say. The tables share the second, and all else is 0."""


class Asked(NamedTuple):
    """Some queries, as the teacher reads them."""

    users: Tensor
    """[queries, d]: the network's vectors, in no scenario."""
    history: Csr
    """[queries, items]: the weight of each item of a query's history."""
    scenario: np.ndarray
    """[queries]: each one's column of `Teacher.scenarios`, or -1."""


@dataclass(frozen=True)
class Teacher:
    """For a history whose items i have the weights w, and a candidate c:

        logit(c) = a · user · item(c) + b · log(1 + users of c) + s · log P(scenario | c)
                 + Σ_t a_t · Σ_i w_i · R_t[i, c]              a sparse table of links
                 + Σ_g a_g · Σ_i w_i · G_g[i] · G_g[c]        a few dense columns

    Args:
        items: [items, d], the network's vectors, on the CPU.
        tables: the R_t by name, each as [items, items].
        groups: the G_g by name, each as [items, columns]. One is `items` itself.
        popularity: [items, 1], the logarithms.
        scenarios: [items, scenarios], likewise. It has no column unless there are several.
        weights: a, b and s under `NETWORK`, `POPULARITY` and `SCENARIO`, and the others by name.
    """

    items: Tensor
    tables: Mapping[str, Csr]
    groups: Mapping[str, Tensor]
    popularity: Tensor
    scenarios: Tensor
    weights: Mapping[str, float]

    @classmethod
    def of(
        cls,
        items: Tensor,
        links: Mapping[str, Csr],
        memberships: Mapping[str, Csr],
        users: np.ndarray,
        events: np.ndarray,
    ) -> Teacher:
        """With the starting weights.

        Args:
            items: [items, d], the network's vectors.
            links: by name, [items, items] tables of the exact links.
            memberships: by task, [items, hyperedges], for those whose pairs are too many to list.
            users: [items], how many each one has.
            events: [items, scenarios], how many each one has in each.
        """
        popularity = torch.from_numpy(np.log1p(users))[:, None]
        groups = {SIMILAR: items.cpu(), "equal popularity": _bands(popularity)}
        groups |= {task: _largest_hyperedges(its) for task, its in memberships.items()}
        weights = {NETWORK: _NETWORK_START} | dict.fromkeys([POPULARITY, *groups], 0.0)
        weights |= dict.fromkeys(links, _LINKS_START / len(links))
        weights |= {SCENARIO: _SCENARIO_START} if events.size else {}
        tables = {name: _strengths(table) for name, table in links.items()}
        smoothed = torch.from_numpy(events + events.sum(0) / max(events.sum(), 1)).float()
        scenarios = F.normalize(smoothed, p=1).clamp(min=1e-6).log()
        return cls(items.cpu(), tables, groups, popularity, scenarios, weights)

    def with_weights(self, weights: Mapping[str, float]) -> Teacher:
        """With these. A term that they lack gets 0."""
        return replace(self, weights={name: weights.get(name, 0) for name in self.weights})

    def following(self, earlier: Mapping[str, float], trust: float) -> Teacher:
        """With its weights moved so much of the way to an earlier teacher's."""
        moved = {n: round(w + trust * (earlier.get(n, w) - w), 4) for n, w in self.weights.items()}
        return self.with_weights(moved)

    @cached_property
    def links(self) -> Csr:
        """[items, items]: the largest entries of Σ_t a_t · R_t."""
        terms = [self.weights[name] * table for name, table in self.tables.items()]
        return largest(sum(terms[1:], terms[0]), _LINKS)

    def factors(self, asked: Asked, items: Tensor) -> tuple[Tensor, Tensor]:
        """Vectors whose products are the logits without the links.

        Args:
            asked: the queries.
            items: the numbers of the candidates.

        Returns:
            [queries, width] and [len(items), width], on the device of the queries.
        """
        sides, users = self._sides(asked), asked.users
        similar = self.weights[SIMILAR] * sides.pop(SIMILAR)[0]  # it shares the network's columns
        left = [self.weights[name] * x for name, (x, _) in sides.items()]
        right = [x.index_select(0, items.cpu()) for _, x in sides.values()]
        left[0] = left[0] + similar
        return torch.cat(left, 1).to(users), torch.cat(right, 1).to(users)

    def fitted(self, asked: Asked, valid: Histories, hidden: Csr | None) -> Teacher:
        """With the weights under which a softmax makes some queries' targets most likely.

        Args:
            asked: the queries, on the CPU.
            valid: the same, for their targets.
            hidden: [queries, items], with an entry for each item that a query is not offered.
        """
        listed, history = self._candidates(asked, hidden), asked.history
        query, item = np.repeat(np.arange(len(listed)), listed.shape[1]), listed.clip(0).ravel()
        # As in the metrics, every query counts alike, however many targets it has.
        labels = scaled(valid.targets, 1 / np.diff(valid.targets.indptr))[query, item]
        labels = torch.from_numpy(labels.reshape(listed.shape) * (listed != NO_ITEM))
        if not (useful := labels.any(1)).any():
            return self
        pairs = Pattern(torch.tensor(query), torch.tensor(item), history.shape)
        terms = {name: pairs.dots(*sides) for name, sides in self._sides(asked).items()}
        for name, table in self.tables.items():
            terms[name] = torch.from_numpy((history @ table)[query, item]).float()
        x = torch.stack([term.view(listed.shape)[useful] for term in terms.values()], -1)
        start, is_listed = x.new_tensor([*map(self.weights.get, terms)]), listed != NO_ITEM
        found = _softmax_regression(x, torch.from_numpy(is_listed)[useful], labels[useful], start)
        return self.with_weights({n: round(x, 4) for n, x in zip(terms, found, strict=True)})

    def _sides(self, asked: Asked) -> dict[str, tuple[Tensor, Tensor]]:
        """For each dense term, the queries' vectors and all items', on the CPU."""
        users = asked.users.cpu()
        bags = as_matrix(asked.history, users.device)
        sides = {
            NETWORK: (users, self.items),
            POPULARITY: (users.new_ones(len(users), 1), self.popularity),
        }
        if SCENARIO in self.weights:
            marks = asked.scenario[:, None] == np.arange(self.scenarios.shape[1])
            sides[SCENARIO] = torch.from_numpy(marks).float(), self.scenarios
        return sides | {name: (bags @ x, x) for name, x in self.groups.items()}

    def _candidates(self, asked: Asked, hidden: Csr | None) -> np.ndarray:
        """[queries, any number]: the best by the network, by the links, and by all groups alike."""
        users, history, _ = asked
        tables, count = [*self.tables.values()], min(_CANDIDATES, len(self.items))
        links = top(sum(tables[1:], tables[0]), _LINKS)
        groups = self.with_weights(dict.fromkeys(self.groups, 2) | {POPULARITY: 1, SCENARIO: 1})
        by_groups = groups.factors(asked, torch.arange(len(self.items)))
        found = [
            Ranker(self.items.numpy())(users.numpy(), count, hidden)[0],
            Ranker(by_groups[1].numpy())(by_groups[0].numpy(), count, hidden)[0],
            Ranker(Counts(self.popularity[:, 0].numpy() * 1e-3, links))(history, count, hidden)[0],
        ]
        listed = np.sort(np.hstack(found))
        listed[:, 1:][listed[:, 1:] == listed[:, :-1]] = NO_ITEM
        return listed


def largest(m: Csr, k: int) -> Csr:
    """With only the k entries of each row that are the largest in size."""
    return kept(m, top_mask(with_values(m, np.abs(m.data)), k))


def _strengths(links: Csr) -> Csr:
    """A table of links on the scale of logits. Weights are squared, since weak ones say little."""
    squares = top(with_values(links, links.data.clip(0) ** 2), _LINKS)
    shares = scaled(squares, 1 / squares.sum(1).clip(1e-30))
    return with_values(shares, np.log1p(shares.data / _WEAK))


def _largest_hyperedges(members: Csr) -> Tensor:
    sizes = np.bincount(members.indices, minlength=members.shape[1])
    return torch.from_numpy(
        members[:, np.argsort(-sizes, kind="stable")[:_GROUPS]].toarray()
    ).float()


def _bands(popularity: Tensor) -> Tensor:
    """Items with about as many users. Each is shared between the two nearest bands."""
    level = popularity / _BAND
    return F.normalize((1 - (level - torch.arange(int(level.max()) + 2)).abs()).clamp(min=0))


@torch.enable_grad()
def _softmax_regression(x: Tensor, listed: Tensor, labels: Tensor, start: Tensor) -> list[float]:
    """The weights of [queries, candidates, terms] that predict the labels of those `listed`."""
    x = x - x.mean(1, keepdim=True)
    spread = x.flatten(0, 1).std(0).clamp(min=1e-2)
    logits, x = (x @ start).masked_fill(~listed, -1e4), x / spread
    change = torch.zeros_like(start, requires_grad=True)
    optimizer = LBFGS([change], max_iter=40, line_search_fn="strong_wolfe")

    def loss() -> Tensor:
        optimizer.zero_grad()
        likelihood = ((logits + x @ change).log_softmax(1) * labels).sum()
        value = (_RIDGE * change.square().sum() - likelihood) / labels.sum()
        value.backward()
        return value

    optimizer.step(loss)
    return (start + change.detach() / spread).tolist()
