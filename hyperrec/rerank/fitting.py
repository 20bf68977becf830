"""Training a reranker: first on queries from the training rows, and then on the validation's.

The vectors have seen the training rows, so only validation queries can show their worth.
"""

from collections.abc import Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from hyperrec.rerank.examples import Examples, examples
from hyperrec.rerank.graph import LiveGraph
from hyperrec.rerank.learning import learn, weigh_vectors
from hyperrec.rerank.model import PairScorer
from hyperrec.rerank.moments import Moments
from hyperrec.rerank.queries import Queries
from hyperrec.rerank.reranker import Retriever
from hyperrec.rerank.rounds import rounds
from hyperrec.rerank.settings import RerankSettings
from hyperrec.training.devices import seeded

_MOST_INPUTS = 250_000_000
"""Of each stage's examples, which are held in memory."""
_QUERIES_AT_ONCE = 4_000
_TO_JUDGE = 2_000


@dataclass(frozen=True)
class Fitted:
    """A trained scorer, with the two that it averages, which cross-validate each other."""

    scorer: PairScorer
    """The mean of the two halves' weights."""
    halves: tuple[PairScorer, PairScorer]
    """Each has learned from the validation queries of half of the users."""
    first_half: np.ndarray
    """The users whom the first has learned from."""
    log: list[dict[str, Any]]

    def unbiased(self, user: np.ndarray) -> Iterator[tuple[PairScorer, np.ndarray]]:
        """For validation queries: a scorer, and those of them that it has not learned from."""
        in_first = np.isin(user, self.first_half)
        for scorer, rows in zip(self.halves, (~in_first, in_first), strict=True):
            if rows.any():
                yield scorer, np.flatnonzero(rows)

    def describe(self) -> str:
        """One line on how many queries the reranker learned from."""
        earlier, *halves = (stage["queries"] for stage in self.log)
        return (
            f"the reranker learned from {earlier:,} queries of the training rows, "
            f"and {sum(halves):,} of the validation rows"
        )


def fit_scorer(
    moments: Moments,
    graph: LiveGraph,
    valid: Sequence[tuple[Retriever, Queries]],
    settings: RerankSettings,
    epochs: int | None,
    seed: int,
) -> Fitted:
    """Train a scorer. With few queries, or none, it stays close to its starting weights.

    Args:
        moments: it gives the graph as it stood for each earlier query.
        graph: that of all training rows.
        valid: the validation queries, each group with the retriever of its vectors.
        settings: the sizes.
        epochs: the most of any stage.
        seed: for the weights and the draws.
    """
    rng, retriever = np.random.default_rng(seed), Retriever(graph, moments.signals, None, 1)
    anyone = moments.anyone()
    layout, none = retriever.layout(anyone), examples(retriever, anyone, rng)
    most = min(settings.queries, _MOST_INPUTS // (len(layout.start) * settings.candidates // 2))
    later = Examples.joined([none, *_drawn(valid, most, rng)])
    earlier = Examples.joined([none, *_of_training_rows(moments, settings, most, rng)])

    with seeded(seed, torch.device("cpu")):
        scorer = PairScorer(layout, settings.dim)
        scorer.standardise([earlier.pairs.inputs, later.pairs.inputs])
        if len(earlier):
            scorer.ignore_constants(earlier.pairs.inputs)
        rows = rng.permutation(len(earlier))
        judges = later.take(rng.permutation(len(later))[:_TO_JUDGE]).without_vectors()
        if len(judges) < min(len(rows) // 20, _TO_JUDGE // 4):
            judges, rows = earlier.take(rows[: len(rows) // 8]), rows[len(rows) // 8 :]
        log = [learn(scorer, earlier, rows, judges, epochs, rng)]

        users = rng.permutation(np.unique(later.user))
        first_half, halves = users[::2], (deepcopy(scorer), deepcopy(scorer))
        in_first = np.isin(later.user, first_half)
        # Without some earlier queries it would forget carts, sessions and raw histories.
        both = Examples.joined([later, earlier.take(rows[: len(later) // 2])])
        del earlier
        replayed = np.array_split(np.arange(len(later), len(both)), 2)
        for half, own, again in zip(halves, (in_first, ~in_first), replayed, strict=True):
            judges, rows = later.take(np.flatnonzero(~own)[:_TO_JUDGE]), np.flatnonzero(own)
            weigh_vectors(half, later.take(rows))
            log.append(learn(half, both, np.append(rows, again), judges, epochs, rng, rate=0.5))
            log[-1]["queries"] = min(log[-1]["queries"], len(rows))
    one, other = (half.state_dict() for half in halves)
    scorer.load_state_dict({name: (x + other[name]) / 2 for name, x in one.items()})
    return Fitted(scorer, halves, first_half, log)


def _of_training_rows(
    moments: Moments, settings: RerankSettings, most: int, rng: np.random.Generator
) -> Iterator[Examples]:
    for split, asked in rounds(moments.split, moments.signals, 4 * most, rng):
        if not any(map(len, asked)):
            continue
        retriever = Retriever(moments.graph(split), moments.signals, None, settings.candidates)
        found = [*_drawn([(retriever, queries) for queries in asked], most, rng)]
        del retriever  # before the next round's graph takes as much memory
        yield from found
        most -= (useful := sum(map(len, found)))
        if most <= 0 or (not useful and sum(map(len, asked)) > _QUERIES_AT_ONCE):
            return


def _drawn(
    groups: Sequence[tuple[Retriever, Queries]], most: int, rng: np.random.Generator
) -> Iterator[Examples]:
    """Random queries of all groups alike, until about `most` have a target retrieved."""
    pieces = sum(len(queries) for _, queries in groups) // min(_QUERIES_AT_ONCE, most) + 1
    drawn = [np.array_split(rng.permutation(len(queries)), pieces) for _, queries in groups]
    for piece in zip(*drawn, strict=True):
        for (retriever, queries), some in zip(groups, piece, strict=True):
            if len(some):
                yield (found := examples(retriever, queries.take(np.sort(some)), rng))
                most -= len(found)
        if most <= 0:
            return
