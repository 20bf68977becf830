"""A sparse linear model as a link: SLIM with feature selection (Ning and Karypis 2011), as a ridge.

A sum of cosines counts a cause twice if two items of a history share it. A regression does not.
"""

import numpy as np

from hyperrec.rerank.matrices import (
    Csr,
    in_threads,
    kept,
    rows_of,
    scaled,
    top,
    top_product,
    with_values,
)

_PREDICTORS = 20
_PENALTY = 1
_COSINES = 200
"""Of each item, so many are known. Any other counts as 0."""
_ITEMS_AT_ONCE = 4_096


def regression_links(members: Csr) -> Csr:
    """Regress each item's column on those of its nearest items, all scaled to length 1.

    Args:
        members: [users, items], with an entry for each item of a user.

    Returns:
        [items, items]. Column c has the positive weights of the items that predict c. They are
        scaled back to the columns' own lengths, but for a slight damping of a popular c.
    """
    length = np.sqrt(members.power(2).sum(0)).clip(1e-9)
    units = scaled(members, None, 1 / length)
    cosines = top_product(units.T.tocsr(), units, k=_COSINES)
    nearest = top(cosines, _PREDICTORS)
    cosines = cosines.maximum(cosines.T).tocsr()
    cosines.sum_duplicates()  # which sorts the indices, so that a look-up is a binary search
    weights = in_threads(
        lambda start: _solve(nearest[start : start + _ITEMS_AT_ONCE], cosines),
        range(0, nearest.shape[0], _ITEMS_AT_ONCE),
    )
    links = scaled(with_values(nearest, np.concatenate(weights)), length**0.8, 1 / length)
    return kept(links, links.data > 0).T.tocsr()


def _solve(nearest: Csr, cosines: Csr) -> np.ndarray:
    """A weight for each entry of [targets, predictors], whose values are those pairs' cosines."""
    row, shape = rows_of(nearest), (nearest.shape[0], _PREDICTORS)
    place = np.arange(nearest.nnz) - nearest.indptr[row]
    item, wanted = np.full(shape, -1, np.int32), np.zeros(shape, np.float32)
    item[row, place], wanted[row, place] = nearest.indices, nearest.data
    one, other = np.triu_indices(_PREDICTORS, 1)
    target, pair = np.nonzero(item[:, other] >= 0)
    one, other = one[pair], other[pair]
    gram = np.tile((1 + _PENALTY) * np.eye(_PREDICTORS, dtype=np.float32), (len(item), 1, 1))
    if len(target):  # for no pairs, SciPy gives a matrix and not an array
        found = cosines[item[target, one], item[target, other]]
        gram[target, one, other] = gram[target, other, one] = found
    return np.linalg.solve(gram, wanted[..., None])[row, place, 0]
