"""Answers for given pairs: an encoder's ratings, or else the score that ranks them."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy import sparse

from hyperrec.data.histories import indicator
from hyperrec.ranking.outputs import Outputs, Vectors

if TYPE_CHECKING:
    from hyperrec.run.reader import Reader

_PAIRS_AT_ONCE = 4096


def predict(reader: Reader, pairs: pd.DataFrame, scenario: int, rerank: bool) -> pd.DataFrame:
    """The rows of `Run.predict`. `scenario` is for the pairs that name none."""
    user, item = (reader.vocabulary(node).nums(pairs[node]) for node in ("user", "item"))
    asked = np.full(len(pairs), scenario)
    if "scenario" in pairs:
        for name, rows in pairs.groupby("scenario").indices.items():
            asked[rows] = reader.scenario(name)
    if reader.rate:
        found, fallback = reader.rate(user, item, asked)
    else:
        reader.nums("item", pairs["item"].unique())  # which refuses unknown ones
        found, fallback = np.empty(len(pairs)), np.empty(len(pairs), bool)
        for number in np.unique(asked):
            rows = asked == number
            found[rows], fallback[rows] = _scored(reader, user[rows], item[rows], number, rerank)
    return pairs[["user", "item"]].assign(prediction=found.astype(np.float32), fallback=fallback)


def _scored(
    reader: Reader, user: np.ndarray, item: np.ndarray, scenario: int, rerank: bool
) -> tuple[np.ndarray, np.ndarray]:
    """The scores of some pairs, and a mask of those whose user is a fallback."""
    rerank, outputs = reader.reranks(rerank), reader.outputs(scenario)
    if user.min() >= 0 and not (rerank and reader.manifest.reranker):  # this needs no torch
        if isinstance(outputs, Vectors):
            return scores(outputs, outputs.users["known"], user, item), outputs.fallback["known"][
                user
            ]
        blank = np.diff(reader.known.liked.indptr) == 0
        return scores(outputs, outputs.voters(reader.known), user, item), blank[user]
    users, query = np.unique(user, return_inverse=True)
    request, shape = reader.requests.of_users(scenario, users), (len(users), reader.known.num_items)
    found, fallback = reader.serving(scenario).score(request, indicator(query, item, shape), rerank)
    return found[np.unique(query * shape[1] + item, return_inverse=True)[1]], fallback[query]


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
