"""Rows of a CSC matrix, without transposing all of it."""

from __future__ import annotations

from typing import Any

import numpy as np
import scipy.sparse as sp

from .._jit import kernel, prefetch
from .._threads import over_lines
from ._block import CorruptMatrixError

MIN_SURVEY_ENTRIES = 2**22  # in one task
GENES_AHEAD, ENTRIES_AHEAD = 8, 128
CACHE_LINE = 16  # entries


class MarkedColumns:
    """`marks[gene, k]` is where a column reaches row `k * stride`, so that no band searches for its entries."""

    def __init__(self, matrix: Any, stride: int, n_jobs: int | None) -> None:
        self.stride = stride
        values = matrix.data.astype(np.float64) if matrix.dtype.itemsize > 8 else matrix.data
        columns = sp.csc_array(matrix.shape, dtype=values.dtype)
        columns.indptr, columns.indices, columns.data = matrix.indptr, matrix.indices, values
        if not (self._survey(columns, n_jobs) or self._survey(columns.sorted_indices(), n_jobs)):
            raise CorruptMatrixError(f"it holds an index outside its {matrix.shape[0]:,} rows")

    def _survey(self, matrix: Any, n_jobs: int | None) -> bool:
        (n_cells, n_genes), indptr = matrix.shape, matrix.indptr
        self.cells, self.values, self.lengths = matrix.indices, matrix.data, np.zeros(n_cells, np.int64)
        self.marks = np.empty((n_genes, -(-n_cells // self.stride) + 1), indptr.dtype)

        def survey(genes: slice, edges: np.ndarray) -> np.ndarray | None:
            lengths = np.zeros(n_cells, np.uint32)
            return lengths if _survey(edges, self.cells, self.stride, lengths, self.marks[genes]) else None

        for lengths in over_lines(survey, indptr, max(MIN_SURVEY_ENTRIES, 64 * n_cells), n_jobs):
            if lengths is None:
                return False
            self.lengths += lengths
        return True

    def read(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the CSR arrays of increasing `rows`."""
        low, high = int(rows[0]) // self.stride, int(rows[-1]) // self.stride + 1
        first, indptr = low * self.stride, np.append(0, np.cumsum(self.lengths[rows]))
        cursors = np.full((high - low) * self.stride, -1)
        cursors[rows - first] = indptr[:-1]
        indices, data = np.empty(indptr[-1], np.int32), np.empty(indptr[-1], self.values.dtype)
        starts, stops = self.marks[:, low].astype(np.uint64), self.marks[:, high].astype(np.uint64)
        _transpose(starts, stops, self.cells, self.values, first, cursors, indices, data)
        return indptr, indices, data


@kernel
def _survey(indptr: np.ndarray, cells: np.ndarray, stride: int, lengths: np.ndarray, marks: np.ndarray) -> bool:
    """Count each row's entries and set the marks. Give up at a column that is out of order or out of range."""
    for gene in range(len(marks)):
        column = cells[indptr[gene] : indptr[gene + 1]]
        unsorted = np.uint32(0)
        for k in range(len(column) - 1):
            unsorted |= np.uint32(column[k + 1] < column[k])
        if unsorted or (len(column) and (column[0] < 0 or column[-1] >= len(lengths))):
            return False
        at, end = np.uint64(0), np.uint64(len(column))
        for mark in range(marks.shape[1]):
            while at < end and column[at] < mark * stride:
                lengths[np.uint64(column[at])] += 1
                at += np.uint64(1)
            marks[gene, mark] = indptr[gene] + np.int64(at)
    return True


@kernel
def _transpose(
    starts: np.ndarray,
    stops: np.ndarray,
    cells: np.ndarray,
    values: np.ndarray,
    first: int,
    cursors: np.ndarray,
    indices: np.ndarray,
    data: np.ndarray,
) -> None:
    """Scatter a band's entries to those of its rows that have a cursor.

    Each column's part and each row's end lie elsewhere in memory. So they are fetched ahead.
    """
    for gene in range(len(starts)):
        ahead = min(gene + GENES_AHEAD, len(starts) - 1)
        end = min(stops[ahead] + np.uint64(CACHE_LINE - 1), starts[ahead] + np.uint64(ENTRIES_AHEAD))
        for k in range(starts[ahead], end, np.uint64(CACHE_LINE)):
            prefetch(cells, k)
            prefetch(values, k)
        stop = stops[gene]
        for k in range(starts[gene], stop):
            prefetch(values, min(k + np.uint64(ENTRIES_AHEAD), stop))
            row = np.uint64(cells[k] - first)
            at = cursors[row]
            if at >= 0:
                value = values[k]
                cursors[row], indices[np.uint64(at)], data[np.uint64(at)] = at + 1, gene, value
                prefetch(indices, at + CACHE_LINE // 4)
                prefetch(data, at + CACHE_LINE // 4)
