"""Sparse products that keep each row's largest entries, and so never hold the whole result."""

from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import reduce
from itertools import pairwise, starmap
from operator import add, matmul

import numpy as np
import torch
from scipy import sparse
from scipy.sparse import csr_array as Csr

_PRODUCTS_AT_ONCE = 2**21


def in_threads[In, Out](function: Callable[[In], Out], inputs: Iterable[In]) -> list[Out]:
    """`map` on as many threads as torch has. SciPy and NumPy release the interpreter's lock."""
    inputs = list(inputs)
    if len(inputs) < 2:
        return [*map(function, inputs)]
    with ThreadPoolExecutor(torch.get_num_threads()) as pool:
        return [*pool.map(function, inputs)]


def matrix(
    row: np.ndarray, column: np.ndarray, shape: tuple[int, int], value: np.ndarray | float = 1
) -> Csr:
    """A float32 matrix in which the values of a repeated pair are summed."""
    values = np.broadcast_to(np.asarray(value, np.float32), row.shape)
    return Csr((values, (row.astype(np.int32), column.astype(np.int32))), shape)


def empty(rows: int, columns: int) -> Csr:
    """A float32 matrix of that shape with no entries."""
    return Csr((rows, columns), dtype=np.float32)


def rows_of(m: Csr) -> np.ndarray:
    """The row of each entry."""
    return np.repeat(np.arange(m.shape[0]), np.diff(m.indptr))


def with_values(m: Csr, values: np.ndarray) -> Csr:
    """A float32 matrix with the entries of `m`, and `values` in place of `m.data`."""
    # SciPy sorts a matrix's indices in place, so two matrices must not share them.
    return Csr((values.astype(np.float32), m.indices.copy(), m.indptr.copy()), m.shape)


def scaled(m: Csr, rows: np.ndarray | None = None, columns: np.ndarray | None = None) -> Csr:
    """With each entry times the factors of its row and of its column."""
    values = m.data if rows is None else m.data * np.repeat(rows, np.diff(m.indptr))
    return with_values(m, values if columns is None else values * columns[m.indices])


def kept(m: Csr, mask: np.ndarray) -> Csr:
    """With only the entries that the mask marks."""
    entries = np.flatnonzero(mask)
    starts = np.searchsorted(entries, m.indptr).astype(m.indptr.dtype)
    return Csr((m.data[entries], m.indices[entries], starts), m.shape)


def top_mask(m: Csr, k: int) -> np.ndarray:
    """Marks each row's k largest entries, which must not be negative. The earlier wins a tie."""
    sizes = np.diff(m.indptr)
    if sizes.max(initial=0) <= k:
        return np.ones(m.nnz, bool)
    # Floats that are not negative sort like their bits, so one sort orders every row.
    keys = np.repeat(np.arange(len(sizes)) << 32, sizes)
    keys -= m.data.view(np.int32)
    last = (m.indptr[:-1] + np.minimum(sizes, k) - 1).clip(0)
    limit = np.repeat(np.sort(keys)[last], sizes)
    mask, tied = keys < limit, np.flatnonzero(keys == limit)
    room = k - np.diff(np.searchsorted(np.flatnonzero(mask), m.indptr))
    starts = np.searchsorted(tied, m.indptr)
    mask[tied] = np.arange(len(tied)) < np.repeat(starts[:-1] + room, np.diff(starts))
    return mask


def top(m: Csr, k: int) -> Csr:
    """With only each row's k largest entries."""
    return kept(m, top_mask(m, k))


def top_product(first: Csr, *others: Csr, k: int, diagonal: bool = False) -> Csr:
    """The product of the matrices, with each row's k largest entries.

    Args:
        diagonal: whether to keep the entries on the diagonal, which link an item to itself.
    """
    work = np.ones(others[-1].shape[1], np.float32)
    for m in reversed((first, *others)):
        work = with_values(m, np.ones(m.nnz, np.float32)) @ work

    def rows(span: slice) -> Csr:
        product = reduce(matmul, others, first[span])
        if not diagonal:
            product.data[product.indices == rows_of(product) + span.start] = 0
        return kept(product, top_mask(product, k) & (product.data > 0))

    return _by_rows(rows, work.clip(max=others[-1].shape[1]))


def top_sum(terms: Sequence[tuple[float, Csr]], k: int) -> Csr:
    """The sum of the matrices, each times its factor, with each row's k largest entries."""
    work = np.sum([np.diff(m.indptr) for _, m in terms], 0)

    def rows(span: slice) -> Csr:
        return top(reduce(add, (factor * m[span] for factor, m in terms)), k)

    return _by_rows(rows, work)


def _by_rows(rows: Callable[[slice], Csr], work: np.ndarray) -> Csr:
    """A matrix made of a few rows at a time. `work` bounds each row's entries on the way."""
    piece = np.cumsum(work, dtype=float) // _PRODUCTS_AT_ONCE
    bounds = [0, *np.flatnonzero(np.diff(piece)) + 1, len(work)]
    return sparse.vstack(in_threads(rows, starmap(slice, pairwise(bounds))), format="csr")


def unit_mass(m: Csr) -> Csr:
    """Scaled so that the rows which have entries sum to 1 on average."""
    rows = np.count_nonzero(np.diff(m.indptr))
    return with_values(m, m.data * (rows / max(m.data.sum(dtype=float), 1e-30)))
