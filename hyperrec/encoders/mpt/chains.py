"""Random Markov chains, and the best that a reader of one can do."""

import numpy as np

CONCENTRATION = 0.05
"""Of the Dirichlet distribution. This low, a state has few likely successors."""


def draw_chains(
    count: int, states: int, length: int, rng: np.random.Generator, alpha: float = CONCENTRATION
) -> np.ndarray:
    """[count, length] states. Each chain has a transition matrix of its own."""
    cumulative = rng.dirichlet(np.full(states, alpha), (count, states)).cumsum(-1)[..., :-1]
    draws, chain = rng.random((length, count, 1)), np.arange(count)
    walk = np.empty((length, count), np.int64)
    walk[0] = rng.integers(states, size=count)
    for step in range(1, length):
        walk[step] = (cumulative[chain, walk[step - 1]] <= draws[step]).sum(1)
    return walk.T


def bayes_loss(chains: np.ndarray, states: int, alpha: float = CONCENTRATION) -> float:
    """The cross-entropy of P(j | i) = (c_ij + α) / (c_i + α · states), counted in each prefix."""
    return _counting_loss(chains[:, :-1], chains[:, 1:], states, alpha)


def frequency_loss(chains: np.ndarray, states: int) -> float:
    """The same for a reader who counts states and ignores transitions, at its best smoothing."""
    blind = np.zeros_like(chains[:, 1:])
    return min(_counting_loss(blind, chains[:, 1:], states, a) for a in np.geomspace(0.02, 2, 11))


def _counting_loss(context: np.ndarray, target: np.ndarray, states: int, alpha: float) -> float:
    counts, chain = np.full((len(target), states, states), alpha), np.arange(len(target))
    total = 0.0
    for i, j in zip(context.T, target.T, strict=True):
        total -= np.log(counts[chain, i, j] / counts[chain, i].sum(1)).mean()
        counts[chain, i, j] += 1
    return float(total / target.shape[1])
