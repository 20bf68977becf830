"""Answers for given pairs: U-BERT's ratings, or else the score that ranks them."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from hyperrec.data import Histories
from hyperrec.ranking.outputs import Outputs, Vectors

_PAIRS_AT_ONCE = 4096
Rate = Callable[[np.ndarray, np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]]
"""From the numbers of users, items and scenarios, with -1 for an unknown one, to the ratings and a
mask of the pairs of which one side has no rows."""


def users_of(outputs: Outputs, known: Histories) -> np.ndarray | sparse.csr_array:
    """A row for each known user: its vector, or its votes."""
    return outputs.users["known"] if isinstance(outputs, Vectors) else outputs.voters(known)


def scores(
    outputs: Outputs, users: np.ndarray | sparse.csr_array, user: np.ndarray, item: np.ndarray
) -> np.ndarray:
    """What `recommend` gives each pair, or would if the item were not masked.

    `user` names rows of `users`.
    """
    if isinstance(outputs, Vectors):
        items, prior = outputs.nodes["item"], 0
    else:
        items, prior = outputs.similarity.T.tocsr(), outputs.prior[item]
    found = np.empty(len(user), np.float32)
    for start in range(0, len(user), _PAIRS_AT_ONCE):
        some = slice(start, start + _PAIRS_AT_ONCE)
        found[some] = (users[user[some]] * items[item[some]]).sum(1)
    return found + prior


def rating_function(arrays: dict[str, np.ndarray], settings: dict[str, Any]) -> Rate:
    from hyperrec.recipes.ubert.evidence import Pairs
    from hyperrec.recipes.ubert.rater import from_arrays
    from hyperrec.recipes.ubert.settings import UbertSettings

    rater, evidence = from_arrays(arrays, UbertSettings(**settings))

    def rate(
        user: np.ndarray, item: np.ndarray, scenario: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        users, items = (
            np.append(np.diff(side.offsets), 0) for side in (evidence.users, evidence.items)
        )
        # Nodes that an update added come after those that it knows.
        user, item = (
            np.where(user < len(users) - 1, user, -1),
            np.where(item < len(items) - 1, item, -1),
        )
        ratings = rater.predict(Pairs(user, user, item, scenario), evidence)
        return ratings, (users[user] == 0) | (items[item] == 0)

    return rate
