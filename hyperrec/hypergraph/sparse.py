"""Sparse products, as `embedding_bag` over CSR arrays in the forward and the backward pass."""

import warnings
from collections.abc import Callable
from functools import cached_property
from typing import Any

import torch
from scipy import sparse
from torch import Tensor
from torch.nn import functional as F

_CACHED_NUMBERS = 2**18
_GPU_NUMBERS = 2**26
_WHOLE_NUMBERS = 2**26
_SLAB_BYTES = 256


class Pattern:
    """Where the entries of a sparse matrix are. Their values come with each product."""

    def __init__(self, row: Tensor, column: Tensor, shape: tuple[int, int]) -> None:
        self.row, self.column, self.shape = row, column, shape

    @cached_property
    def transposed(self) -> Pattern:
        """With rows and columns swapped. The entries keep their order."""
        return Pattern(self.column, self.row, (self.shape[1], self.shape[0]))

    @cached_property
    def _csr(self) -> tuple[Tensor | None, Tensor, Tensor]:
        """The order of the entries, unless they are in order; their columns; the rows' offsets."""
        row, column, order = self.row.int(), self.column.int(), None
        if not (row[1:] >= row[:-1]).all():
            row, order = row.sort(stable=True)
            column = column.index_select(0, order)
        rows = torch.arange(self.shape[0] + 1, dtype=torch.int32, device=row.device)
        return order, column, torch.searchsorted(row, rows, out_int32=True)

    def row_sums(self, values: Tensor) -> Tensor:
        """From a value for each entry, [entries], to the sum of each row, [rows]."""
        return values.new_zeros(self.shape[0]).index_add(0, self.row, values)

    def entries(self, rows: Tensor, most: int | None = None) -> tuple[Tensor, Tensor]:
        """The entries of some rows, at a cost that follows them: places in `rows`, and numbers.

        With `most`, a longer row gives so many, evenly spaced from a random start.
        """
        order, _, offsets = self._csr
        starts, sizes = offsets[rows], (offsets[rows + 1] - offsets[rows]).long()
        taken = sizes if most is None else sizes.clamp(max=most)
        row = torch.repeat_interleave(taken)
        within = torch.arange(len(row), device=row.device) - (taken.cumsum(0) - taken)[row]
        if most is not None:
            shift = torch.randint(2**62, sizes.shape, device=row.device) % sizes.clamp(min=1)
            within = (within * sizes[row] + shift[row]) // taken[row]
        entries = starts[row] + within
        return row, entries if order is None else order[entries]

    def matrix(self, values: Tensor) -> SparseMatrix:
        """The matrix that has these `values`, [entries], in the order of `row` and `column`."""
        return SparseMatrix(self, values)

    def dots(self, a: Tensor, b: Tensor) -> Tensor:
        """`a[row] · b[column]` for each entry."""
        return _Dots.apply(a, b, self)


class SparseMatrix:
    """A pattern with values. Keep it, and the transpose for the backward pass is built once."""

    def __init__(self, pattern: Pattern, values: Tensor) -> None:
        self.pattern, self.values = pattern, values
        self._by_row: dict[torch.dtype, Tensor] = {}

    @cached_property
    def transposed(self) -> SparseMatrix:
        """The transpose, which shares this matrix's values."""
        return SparseMatrix(self.pattern.transposed, self.values)

    def _values_by_row(self, dtype: torch.dtype) -> Tensor:
        if dtype not in self._by_row:
            order, values = self.pattern._csr[0], self.values.detach().to(dtype)
            self._by_row[dtype] = values if order is None else values.index_select(0, order)
        return self._by_row[dtype]

    def rows(self, chosen: Tensor) -> SparseMatrix:
        """Those rows alone, at a cost that follows their entries."""
        row, entries = self.pattern.entries(chosen)
        pattern = Pattern(row, self.pattern.column[entries], (len(chosen), self.pattern.shape[1]))
        return pattern.matrix(self.values.index_select(0, entries))

    def compact(self) -> tuple[SparseMatrix, Tensor]:
        """Without its empty columns, and the numbers of the others."""
        columns, column = self.pattern.column.unique(return_inverse=True)
        pattern = Pattern(self.pattern.row, column, (self.pattern.shape[0], len(columns)))
        return pattern.matrix(self.values), columns

    def __matmul__(self, x: Tensor) -> Tensor:
        if len(x) != self.pattern.shape[1]:
            raise ValueError(f"expected {self.pattern.shape[1]} rows of features, got {len(x)}")
        flat = x.flatten(1) if x.dim() > 1 else x[:, None]
        return _Product.apply(flat, self.values, self).reshape(self.pattern.shape[0], *x.shape[1:])

    def _times(self, x: Tensor) -> Tensor:
        _, columns, offsets = self.pattern._csr
        return F.embedding_bag(
            columns,
            x.detach().contiguous(),
            offsets,
            mode="sum",
            per_sample_weights=self._values_by_row(x.dtype),
            include_last_offset=True,
        )


def marked(values: Tensor, mask: Tensor) -> Tensor:
    """`values[mask]`, with no copy if that is all of them."""
    return values if mask.all() else values[mask]


def in_slabs(linear: Callable[[Tensor], Tensor], x: Tensor, between: int) -> Tensor:
    """`linear(x)`, of the same shape. If it passes through very many rows, a few columns a time."""
    if max(between, len(x)) * x.shape[1] <= _WHOLE_NUMBERS:
        return linear(x)
    result, width = torch.empty_like(x), _SLAB_BYTES // x.itemsize
    for slab, its in zip(x.split(width, 1), result.split(width, 1), strict=True):
        its.copy_(linear(slab.contiguous()))
    return result


class _Product(torch.autograd.Function):
    """Autograd's own backward for `embedding_bag` sorts the indices anew at every call."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, values: Tensor, matrix: SparseMatrix) -> Tensor:
        ctx.matrix = matrix
        ctx.save_for_backward(x if values.requires_grad else None)
        return matrix._times(x)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, Tensor | None, None]:
        matrix: SparseMatrix = ctx.matrix
        grad_x = matrix.transposed @ grad if ctx.needs_input_grad[0] else None
        grad_values = (
            matrix.pattern.dots(grad, *ctx.saved_tensors) if ctx.needs_input_grad[1] else None
        )
        return grad_x, grad_values, None


class _Dots(torch.autograd.Function):
    """Neither pass holds a vector for each entry, which is what makes plain indexing slow."""

    @staticmethod
    def forward(ctx: Any, a: Tensor, b: Tensor, pattern: Pattern) -> Tensor:
        ctx.pattern = pattern
        ctx.save_for_backward(a, b)
        if a.is_cpu and a.dtype == b.dtype == torch.float32 and len(pattern.row) <= len(a) * len(b):
            order, columns, offsets = pattern._csr
            with warnings.catch_warnings(action="ignore"):  # torch calls its CSR tensors a beta
                where = torch.sparse_csr_tensor(
                    offsets,
                    columns,
                    a.new_zeros(len(columns)),
                    pattern.shape,
                    check_invariants=False,
                )
                dots = torch.sparse.sampled_addmm(where, a, b.T, beta=0).values()
            return (
                dots.clone()
                if order is None
                else torch.empty_like(dots).index_copy_(0, order, dots)
            )
        size = max((_CACHED_NUMBERS if a.is_cpu else _GPU_NUMBERS) // a.shape[1], 1)
        chunks = zip(pattern.row.split(size), pattern.column.split(size), strict=True)
        return torch.cat(
            [a.index_select(0, i).mul_(b.index_select(0, j)).sum(1) for i, j in chunks]
        )

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, Tensor | None, None]:
        (a, b), matrix, needs = ctx.saved_tensors, ctx.pattern.matrix(grad), ctx.needs_input_grad
        return matrix @ b if needs[0] else None, matrix.transposed @ a if needs[1] else None, None


def as_matrix(matrix: sparse.sparray, device: torch.device) -> SparseMatrix:
    """A SciPy matrix on a device, in float32."""
    entries = matrix.tocoo()
    row, column = (torch.as_tensor(x, device=device).long() for x in entries.coords)
    values = torch.as_tensor(entries.data, dtype=torch.float32, device=device)
    return Pattern(row, column, entries.shape).matrix(values)
