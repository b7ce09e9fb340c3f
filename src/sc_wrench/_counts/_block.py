"""One block of rows, checked and brought to the one form that kernels see."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from .._jit import kernel

MAX_EXACT_FLOAT32 = 2**24


class Block(NamedTuple):
    """Rows in CSR form, over the genes used, in read-only arrays.

    Every value is finite and positive, and no gene occurs twice in a row. A row's genes may be in any order.
    """

    indptr: np.ndarray  # int64, from 0
    indices: np.ndarray  # uint32, which spares kernels numba's test for a negative index
    data: np.ndarray  # float32 or float64
    depth: np.ndarray  # float64 row totals

    def row_lengths(self) -> np.ndarray:
        """Count the genes that each row detects."""
        return np.diff(self.indptr)

    @property
    def longest_row(self) -> int:
        """The room that a kernel needs for any one row."""
        return int(self.row_lengths().max())

    def first(self, n_rows: int) -> Block:
        """View the first rows."""
        end = self.indptr[n_rows]
        return Block(self.indptr[: n_rows + 1], self.indices[:end], self.data[:end], self.depth[:n_rows])

    def to_scipy(self, n_genes: int) -> sp.csr_array:
        """View the block as a scipy array."""
        return wrap_csr(self.indptr, self.indices.view(np.int32), self.data, n_genes)


class BadValueError(Exception):
    """A value that is no count, as `(row, gene, value)`."""


class CorruptMatrixError(ValueError):
    """A sparse matrix whose index arrays contradict its shape."""

    def __str__(self) -> str:
        return f"The sparse matrix is corrupt: {self.args[0]}. Rebuild it, or read it again from its source."


@dataclass(frozen=True)
class Checker:
    """Turns raw CSR arrays into blocks. `position` gives each gene's place among those used, or -1."""

    position: np.ndarray
    keeps_all_genes: bool
    allow_fractional: bool

    def __call__(self, indptr: np.ndarray, indices: np.ndarray, data: np.ndarray, rows: np.ndarray) -> Block:
        """Check the arrays, which hold `rows` of the matrix."""
        n_genes = len(self.position)
        if indices.dtype != np.int32:
            if indices.astype(np.int64, copy=False).view(np.uint64).max(initial=0) >= n_genes:
                raise CorruptMatrixError(f"it holds an index outside its {n_genes:,} columns")
            indices = indices.astype(np.int32)
        indptr, indices, data = frozen(indptr.astype(np.int64), indices.view(np.uint32), as_float(data))
        depth = np.empty(len(rows))
        top_gene, untidy, negative, fractional = _inspect(indptr, indices, data, depth)
        if len(data) and top_gene >= n_genes:
            raise CorruptMatrixError(f"it holds an index outside its {n_genes:,} columns")
        if negative or (fractional and not self.allow_fractional) or not np.isfinite(depth.sum()):
            raise _first_bad_value(indptr, indices, data, rows)
        if untidy or not self.keeps_all_genes:
            edges, genes, values = np.empty_like(indptr), np.empty_like(indices), np.empty_like(data)
            select = _select_and_merge if untidy else _select
            size = select(indptr, indices, data, self.position, edges, genes, values)
            indptr, indices, data = frozen(edges, genes[:size], values[:size])
            _inspect(indptr, indices, data, depth)
        return Block(*frozen(indptr, indices, data, depth))


def wrap_csr(indptr: np.ndarray, indices: np.ndarray, data: np.ndarray, n_genes: int) -> sp.csr_array:
    """Build a matrix around arrays. `indptr` is narrowed where it can be, lest scipy widen `indices` to match it."""
    if indptr[-1] <= np.iinfo(np.int32).max:
        indptr = indptr.astype(np.int32)
    return sp.csr_array((data, indices, indptr), shape=(len(indptr) - 1, n_genes))


def as_float(values: np.ndarray) -> np.ndarray:
    """Convert to one of the two types that kernels are compiled for, losing nothing."""
    if values.dtype in (np.float32, np.float64):
        return values
    narrow = values.dtype.itemsize <= 2 or (values.dtype.kind != "f" and values.max(initial=0) <= MAX_EXACT_FLOAT32)
    return values.astype(np.float32 if narrow else np.float64)


def frozen(*arrays: np.ndarray) -> list[np.ndarray]:
    """Read-only views: users' buffers are safe, and kernels compile once for writable and read-only input."""
    views = [np.ascontiguousarray(array).view() for array in arrays]
    for view in views:
        view.flags.writeable = False
    return views


def _first_bad_value(indptr: np.ndarray, indices: np.ndarray, data: np.ndarray, rows: np.ndarray) -> BadValueError:
    bad = ~np.isfinite(data) | (data < 0)
    at = np.argmax(bad if bad.any() else data != np.floor(data))
    return BadValueError(int(rows[np.searchsorted(indptr, at, side="right") - 1]), int(indices[at]), float(data[at]))


@kernel
def _inspect(
    indptr: np.ndarray, indices: np.ndarray, data: np.ndarray, depth: np.ndarray
) -> tuple[int, bool, bool, bool]:
    top_gene = np.uint32(0)
    untidy = negative = fractional = False
    for row in range(len(depth)):
        genes, values = indices[indptr[row] : indptr[row + 1]], data[indptr[row] : indptr[row + 1]]
        total = 0.0
        irregular = np.uint32(0)
        for k in range(len(values)):
            value = values[k]
            total += value
            irregular |= np.uint32((value <= 0) | (value != np.floor(value)))
        depth[row] = total
        if irregular:
            for value in values:
                untidy |= value == 0
                negative |= value < 0
                fractional |= value != np.floor(value)
        unsorted = np.uint32(0)
        for k in range(len(genes) - 1):
            unsorted |= np.uint32(genes[k + 1] <= genes[k])
        if unsorted:
            untidy = True
            for gene in genes:
                top_gene = max(top_gene, gene)
        elif len(genes):
            top_gene = max(top_gene, genes[-1])
    return int(top_gene), untidy, negative, fractional


@kernel
def _select(
    indptr: np.ndarray,
    indices: np.ndarray,
    data: np.ndarray,
    position: np.ndarray,
    new_indptr: np.ndarray,
    new_indices: np.ndarray,
    new_data: np.ndarray,
) -> int:
    size = np.uint64(0)
    new_indptr[0] = 0
    for row in range(len(indptr) - 1):
        for k in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            gene = position[indices[k]]
            new_indices[size], new_data[size] = gene, data[k]
            size += np.uint64(gene >= 0)
        new_indptr[row + 1] = size
    return int(new_indptr[-1])


@kernel
def _select_and_merge(
    indptr: np.ndarray,
    indices: np.ndarray,
    data: np.ndarray,
    position: np.ndarray,
    new_indptr: np.ndarray,
    new_indices: np.ndarray,
    new_data: np.ndarray,
) -> int:
    written_at = np.full(len(position), -1)
    size = new_indptr[0] = 0
    for row in range(len(indptr) - 1):
        first = size
        for k in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            gene = indices[k]
            if position[gene] < 0 or data[k] == 0:
                continue
            if written_at[gene] >= first:
                new_data[written_at[gene]] += data[k]
            else:
                new_indices[size], new_data[size], written_at[gene] = position[gene], data[k], size
                size += 1
        new_indptr[row + 1] = size
    return size
