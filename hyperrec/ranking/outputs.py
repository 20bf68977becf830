"""What a trained model leaves behind: enough to rank, with no model code."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse


@dataclass(frozen=True)
class Vectors:
    """Scores are dot products."""

    nodes: dict[str, np.ndarray]
    """By node type. Users are apart, because their vectors depend on the history read."""
    unplaced: dict[str, np.ndarray]
    """By node type, marks the nodes of which nothing is known. They have the average vector."""
    users: dict[str, np.ndarray]
    """By name of a `Histories`, a row for each of its queries."""
    fallback: dict[str, np.ndarray]
    """Likewise, marks the queries of which nothing is known. Their vector ranks by popularity."""


@dataclass(frozen=True)
class Counts:
    """An item's score is its prior plus its similarity to each item of the history."""

    prior: np.ndarray
    similarity: sparse.csr_array
    decay: float | None = None
    """An event counts this much less for each later one. With `None`, each item counts once."""


Outputs = Vectors | Counts
