"""Who asks for a ranking: a history, and what else is known of the request."""

from dataclasses import dataclass, replace

import numpy as np

from hyperrec.data import Histories
from hyperrec.rerank.matrices import Csr, empty


@dataclass(frozen=True)
class Queries:
    """Some requests for a ranking, each with its history and the items that it may not get."""

    histories: Histories
    """A `user` of -1 is one that no task knows."""
    hidden: Csr
    """[queries, items], with an entry for each item that its query's list must not hold."""
    in_cart: np.ndarray
    """Marks the queries whose last step is a basket that is still being filled."""
    vectors: np.ndarray | None = None
    """[queries, d], if the model has vectors. A row of zeros stands for none."""

    def __len__(self) -> int:
        return len(self.histories)

    def take(self, some: np.ndarray) -> Queries:
        """The queries with these numbers, in that order."""
        vectors = None if self.vectors is None else self.vectors[some]
        return Queries(self.histories.take(some), self.hidden[some], self.in_cart[some], vectors)

    def with_vectors(self, vectors: np.ndarray, fallback: np.ndarray) -> Queries:
        """A `fallback` vector only says what was popular, which the trends know better."""
        return replace(self, vectors=vectors * ~fallback[:, None] if fallback.any() else vectors)

    @classmethod
    def of(
        cls, histories: Histories, hidden: Csr | None, in_cart: np.ndarray | None = None
    ) -> Queries:
        """Queries with no vectors. `None` means that no item is hidden, or that no cart is open."""
        hidden = empty(len(histories), histories.num_items) if hidden is None else hidden
        return cls(
            histories, hidden, np.zeros(len(histories), bool) if in_cart is None else in_cart
        )
