"""Rows of a matrix in memory or on disk, read as raw CSR arrays."""

from __future__ import annotations

import copy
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
from ._columns import MarkedColumns
from ._damage import reading

RawRows = tuple[np.ndarray, np.ndarray, np.ndarray]

BLOCK_ENTRIES = 2**19  # a block stays in the processor's cache from its check to its kernel
DISK_BLOCK_ENTRIES = 2**22
MARKS_PER_BLOCK = 2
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
    """CSC in memory, transposed one band of rows at a time."""

    def __init__(self, matrix: Any, n_jobs: int | None = 1) -> None:
        super().__init__(matrix)
        n_cells, n_genes = matrix.shape
        _check_indptr(matrix.indptr, n_genes, min(len(matrix.indices), len(matrix.data)))
        self.block_entries = max(BLOCK_ENTRIES, 128 * n_genes)  # each band visits every column
        stride = max(self.block_entries // (matrix.nnz // max(n_cells, 1) + 1) // MARKS_PER_BLOCK, 1)
        self.columns = MarkedColumns(matrix, stride, n_jobs)

    def entries_before(self, rows: np.ndarray) -> np.ndarray:
        """Count in whole strides. Stepping over a row's entries costs far less than copying them."""
        strides = rows // self.columns.stride
        copied = np.searchsorted(strides, strides)
        skipped = strides * self.columns.stride - copied
        return (copied + skipped // 16) * self.block_entries // (MARKS_PER_BLOCK * self.columns.stride)

    def read(self, rows: np.ndarray) -> RawRows:
        return self.columns.read(rows)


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


def reader_for(matrix: Any, n_jobs: int | None = 1) -> Reader:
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
        matrix = sliceable(matrix)
        return CscReader(matrix, n_jobs) if matrix.format == "csc" else CsrReader(matrix.tocsr())
    if is_on_disk(matrix):
        return BackedDenseReader(matrix)
    if hasattr(matrix, "__array__"):
        return DenseReader(matrix)
    kind = f"{type(matrix).__module__}.{type(matrix).__name__}"
    raise TypeError(f"Counts cannot be read from a {kind}. Convert them to a NumPy array or a SciPy sparse matrix.")


def sliceable(matrix: Any) -> Any:
    """Convert float16 and big-endian values, which a SciPy matrix can hold but not slice."""
    if sp.issparse(matrix) and (matrix.dtype == np.float16 or not matrix.dtype.isnative):
        matrix = copy.copy(matrix)
        matrix.data = as_float(matrix.data)
    return matrix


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
