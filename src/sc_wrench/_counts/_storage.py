"""Rows of a matrix in memory or on disk, read as raw CSR arrays."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import Any

import h5py
import numpy as np
import scipy.sparse as sp
import zarr
from anndata.abc import CSCDataset, CSRDataset

from .._jit import kernel
from .._threads import run_edges
from ._block import CorruptMatrixError, as_float, wrap_csr
from ._damage import reading

RawRows = tuple[np.ndarray, np.ndarray, np.ndarray]

BLOCK_ENTRIES = 2**19  # a block stays in the processor's cache from its check to its kernel
DISK_BLOCK_ENTRIES = 2**22
MARKS_PER_BLOCK = 2
GENES_FETCHED_AHEAD = 32
ENTRIES_PER_CACHE_LINE = 16
MAX_CSC_ENTRIES_ON_DISK = 2**28
MAX_DENSE_BAND = 2**28


def is_lazy(matrix: Any) -> bool:
    """Tell a Dask array, without importing Dask."""
    return hasattr(matrix, "__dask_graph__")


def is_on_disk(matrix: Any) -> bool:
    """Tell a backed sparse matrix, or an HDF5 or zarr array."""
    return isinstance(matrix, CSRDataset | CSCDataset | h5py.Dataset | zarr.Array)


class Reader(ABC):
    """A matrix that is not lazy."""

    block_entries = BLOCK_ENTRIES

    def __init__(self, matrix: Any) -> None:
        self.matrix = matrix
        if is_on_disk(matrix):
            self.block_entries = DISK_BLOCK_ENTRIES

    def blocks(self, rows: np.ndarray, least_entries: int = 0) -> np.ndarray:
        """Cut increasing `rows` into runs that cost about the same to read, and return the runs' edges."""
        return run_edges(self.entries_before(rows), max(self.block_entries, least_entries))

    @abstractmethod
    def entries_before(self, rows: np.ndarray) -> np.ndarray:
        """Count the entries that reading touches before it reaches each of the `rows`."""

    @abstractmethod
    def read(self, rows: np.ndarray) -> RawRows:
        """Read increasing `rows`."""


class BandReader(Reader):
    """A matrix of which only consecutive rows can be read."""

    def read(self, rows: np.ndarray) -> RawRows:
        return _csr_rows(self.band(int(rows[0]), int(rows[-1]) + 1), rows - rows[0])

    @abstractmethod
    def band(self, start: int, stop: int) -> Any:
        """Read consecutive rows into a scipy CSR matrix."""


class CsrReader(Reader):
    """CSR in memory, where any rows can be reached at no cost for the others."""

    def __init__(self, matrix: Any) -> None:
        super().__init__(matrix)
        _check_indptr(matrix.indptr, matrix.shape[0], min(len(matrix.indices), len(matrix.data)))

    def entries_before(self, rows: np.ndarray) -> np.ndarray:
        lengths = self.matrix.indptr[rows + 1] - self.matrix.indptr[rows]
        return np.cumsum(lengths, dtype=np.int64) - lengths

    def read(self, rows: np.ndarray) -> RawRows:
        return _csr_rows(self.matrix, rows)


class BackedCsrReader(BandReader):
    """CSR in an HDF5 file or a zarr store."""

    def __init__(self, matrix: Any) -> None:
        super().__init__(matrix)
        with reading():
            self.indptr = matrix.group["indptr"][...].astype(np.int64)
            self.indices, self.data = matrix.group["indices"], matrix.group["data"]
        _check_indptr(self.indptr, matrix.shape[0], min(self.indices.shape[0], self.data.shape[0]))

    def entries_before(self, rows: np.ndarray) -> np.ndarray:
        return self.indptr[rows]

    def band(self, start: int, stop: int) -> Any:
        first, last = int(self.indptr[start]), int(self.indptr[stop])
        with reading():
            indices, data = self.indices[first:last], self.data[first:last]
        return wrap_csr(self.indptr[start : stop + 1] - first, indices, as_float(data), self.matrix.shape[1])


class CscReader(Reader):
    """CSC in memory, transposed one band of rows at a time.

    `marks[gene, k]` is where the gene's column reaches row `k * stride`, so that no band has to search for its entries.
    """

    def __init__(self, matrix: Any) -> None:
        n_cells, n_genes = matrix.shape
        _check_indptr(matrix.indptr, n_genes, min(len(matrix.indices), len(matrix.data)))
        super().__init__(matrix.astype(np.float64) if matrix.dtype.itemsize > 8 else matrix)
        self.block_entries = max(BLOCK_ENTRIES, 64 * n_genes)  # each band visits every column
        self.stride = max(self.block_entries // (matrix.nnz // max(n_cells, 1) + 1) // MARKS_PER_BLOCK, 1)
        if not self._survey():
            self.matrix = sp.csc_array((self.matrix.data, matrix.indices, matrix.indptr), matrix.shape).sorted_indices()
            if not self._survey():
                raise CorruptMatrixError(f"it holds an index outside its {n_cells:,} rows")

    def _survey(self) -> bool:
        n_cells, n_genes = self.matrix.shape
        self.lengths = np.zeros(n_cells, np.int64)
        self.marks = np.empty((n_genes, -(-n_cells // self.stride) + 1), self.matrix.indptr.dtype)
        return _survey_columns(self.matrix.indptr, self.matrix.indices, self.stride, self.lengths, self.marks)

    def entries_before(self, rows: np.ndarray) -> np.ndarray:
        return rows // (MARKS_PER_BLOCK * self.stride) * self.block_entries

    def read(self, rows: np.ndarray) -> RawRows:
        low, high = int(rows[0]) // self.stride, int(rows[-1]) // self.stride + 1
        first, indptr = low * self.stride, np.append(0, np.cumsum(self.lengths[rows]))
        # Rows that were not asked for all write to one spare entry, which costs less than a test for them.
        cursors = np.full((high - low) * self.stride, indptr[-1], np.uint64)
        wanted = np.zeros(len(cursors), np.uint8)
        cursors[rows - first], wanted[rows - first] = indptr[:-1], 1
        # With gene and value side by side, scattering an entry touches one cache line.
        entries = np.empty(indptr[-1] + 1, np.dtype([("gene", np.int32), ("value", self.matrix.dtype)], align=True))
        spans = self.marks[:, low].astype(np.uint64), self.marks[:, high].astype(np.uint64)
        _transpose(*spans, self.matrix.indices, self.matrix.data, first, cursors, wanted, entries)
        indices, data = np.empty(indptr[-1], np.int32), np.empty(indptr[-1], self.matrix.dtype)
        _split(entries, indices, data)
        return indptr, indices, data


class DenseReader(BandReader):
    """An array in memory."""

    def entries_before(self, rows: np.ndarray) -> np.ndarray:
        return rows * self.matrix.shape[1]

    def band(self, start: int, stop: int) -> Any:
        return _to_csr(self.matrix[start:stop])


class BackedDenseReader(DenseReader):
    """An HDF5 or zarr array, read in whole chunks so that each is decoded once, and compressed a tile at a time."""

    def __init__(self, matrix: Any) -> None:
        super().__init__(matrix)
        n_genes = matrix.shape[1]
        height, width = matrix.chunks or (1, n_genes)
        height = min(height, MAX_DENSE_BAND // n_genes)
        height *= max(DISK_BLOCK_ENTRIES // (height * n_genes), 1)
        self.block_entries = height * n_genes
        self.tile_width = width * max(DISK_BLOCK_ENTRIES // (height * width), 1)

    def band(self, start: int, stop: int) -> Any:
        def tile(left: int) -> Any:
            with reading():
                return self.matrix[start:stop, left : left + self.tile_width]

        return side_by_side([_to_csr(tile(left)) for left in range(0, self.matrix.shape[1], self.tile_width)])


def reader_for(matrix: Any) -> Reader:
    """Choose the reader for a storage."""
    if isinstance(matrix, CSRDataset):
        return BackedCsrReader(matrix)
    if isinstance(matrix, CSCDataset):
        if matrix.group["data"].shape[0] > MAX_CSC_ENTRIES_ON_DISK:
            raise ValueError(
                f"The counts are stored by gene (CSC) and have over {MAX_CSC_ENTRIES_ON_DISK:,} entries, so they "
                "cannot be streamed by cell. Load them with `adata.to_memory()`, or write them once as CSR."
            )
        with reading():
            matrix = matrix.to_memory()
    if sp.issparse(matrix):
        return CscReader(matrix) if matrix.format == "csc" else CsrReader(matrix.tocsr())
    if is_on_disk(matrix):
        return BackedDenseReader(matrix)
    if hasattr(matrix, "__array__"):
        return DenseReader(matrix)
    kind = f"{type(matrix).__module__}.{type(matrix).__name__}"
    raise TypeError(f"Counts cannot be read from a {kind}. Convert them to a NumPy array or a SciPy sparse matrix.")


def side_by_side(tiles: list[Any]) -> Any:
    """Join CSR matrices that hold consecutive genes of the same rows."""
    return tiles[0] if len(tiles) == 1 else sp.hstack(tiles, format="csr")


def _to_csr(rows: Any) -> sp.csr_array:
    dense = np.require(as_float(np.asarray(rows)), requirements=["C", "W"])
    indptr = np.zeros(len(dense) + 1, np.int32)
    indices, data = np.empty(dense.size, np.int32), np.empty(dense.size, dense.dtype)
    _compress(dense, indptr, indices, data)
    return sp.csr_array((data[: indptr[-1]], indices[: indptr[-1]], indptr), shape=dense.shape)


def _check_indptr(indptr: np.ndarray, n_lines: int, n_entries: int) -> None:
    if len(indptr) != n_lines + 1 or indptr[0] != 0 or indptr[-1] > n_entries or (indptr[1:] < indptr[:-1]).any():
        raise CorruptMatrixError("its `indptr` does not rise from 0 to the number of stored values")


def _csr_rows(matrix: Any, rows: np.ndarray) -> RawRows:
    starts, stops = matrix.indptr[rows], matrix.indptr[rows + 1]
    if not np.array_equal(starts[1:], stops[:-1]):
        picked = matrix[rows]
        return picked.indptr, picked.indices, picked.data
    entries = slice(starts[0], stops[-1])
    return np.append(starts, stops[-1]) - starts[0], matrix.indices[entries], matrix.data[entries]


@kernel
def _compress(dense: np.ndarray, indptr: np.ndarray, indices: np.ndarray, data: np.ndarray) -> None:
    size = np.uint64(0)
    for row in range(len(dense)):
        for gene in range(dense.shape[1]):
            indices[size], data[size] = gene, dense[row, gene]
            size += np.uint64(dense[row, gene] != 0)
        indptr[row + 1] = size


@kernel
def _survey_columns(indptr: np.ndarray, cells: np.ndarray, stride: int, lengths: np.ndarray, marks: np.ndarray) -> bool:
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
    wanted: np.ndarray,
    entries: np.ndarray,
) -> float:
    """Scatter a band's entries to their rows. The sum is returned only so that the compiler keeps its reads."""
    touched = 0.0
    for gene in range(len(starts)):
        if gene % GENES_FETCHED_AHEAD == 0:
            # Each column's part lies elsewhere in memory: touching many at once overlaps the waits.
            for ahead in range(gene, min(gene + GENES_FETCHED_AHEAD, len(starts))):
                for k in range(starts[ahead], stops[ahead], np.uint64(ENTRIES_PER_CACHE_LINE)):
                    touched += cells[k] + values[k]
        for k in range(starts[gene], stops[gene]):
            row, value = np.uint64(cells[k] - first), values[k]
            at = cursors[row]
            cursors[row] = at + np.uint64(wanted[row])
            entry = entries[at]
            entry["gene"], entry["value"] = gene, value
    return touched


@kernel
def _split(entries: np.ndarray, indices: np.ndarray, data: np.ndarray) -> None:
    for k in range(len(indices)):
        indices[k], data[k] = entries[k]["gene"], entries[k]["value"]
