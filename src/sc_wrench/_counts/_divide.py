"""Divide each row by its own number, or take its logarithm at the depth that this gives, into new buffers."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from .._jit import kernel
from .._threads import in_threads, over_lines
from ._block import as_float, frozen
from ._logs import log_entries, log_lines, log_tables
from ._storage import is_lazy

ENTRIES_PER_TASK = 2**22
ENTRIES_PER_PAGE = 512

Apart = Sequence[tuple[np.ndarray, np.ndarray]]  # masks over the columns, each with a divisor for every row


class Room(NamedTuple):
    """A sparse result but for its values: the copied indices, and whether they increase within every line."""

    indices: np.ndarray
    data: np.ndarray
    increasing: bool


def result_dtype(dtype: np.dtype) -> np.dtype:
    """float64 stays; all else becomes float32, as in scanpy."""
    return np.dtype(np.float64 if dtype.kind == "f" and dtype.itemsize >= 8 else np.float32)


def make_room(matrix: Any) -> Room | None:
    """Do on one thread what needs no divisors, which is over half of the work."""
    return _room(matrix, 1) if sp.issparse(matrix) and matrix.format in ("csr", "csc") else None


def divide_rows(
    matrix: Any,
    divisors: np.ndarray,
    *,
    apart: Apart = (),
    log: bool = False,
    room: Room | None = None,
    n_jobs: int | None = None,
) -> Any:
    """Divide a checked matrix. The result has its format and shares no buffer with it.

    With `log`, a row keeps one in `divisors` of its reads, and gets the logarithms of `_thinning`.
    The columns that are set `apart` have divisors of their own.
    """
    if is_lazy(matrix):
        return _divide_lazily(matrix, divisors, apart, log)
    if sp.issparse(matrix):
        matrix = matrix if matrix.format == "csc" else matrix.tocsr()
        return _divide_sparse(matrix, 1 / divisors, apart, log, room, n_jobs)
    result = np.empty_like(matrix, result_dtype(matrix.dtype), subok=False)
    step = ENTRIES_PER_TASK // max(matrix.shape[1], 1) + 1

    def divide(start: int) -> None:
        rows = slice(start, start + step)
        band = np.asarray(matrix[rows])
        if log:
            logs, edges = np.empty(band.size, result.dtype), np.arange(len(band) + 1) * band.shape[1]
            _log_lines(edges, as_float(band.ravel()), 1 / divisors[rows], logs)
            result[rows] = logs.reshape(band.shape)
        else:
            np.divide(band, divisors[rows, None].astype(result.dtype), out=result[rows])

    list(in_threads(divide, range(0, len(result), step), n_jobs))
    for columns, own in apart:
        result[:, columns] = divide_rows(matrix[:, columns], own, log=log, n_jobs=n_jobs)
    return result


def _divide_lazily(matrix: Any, divisors: np.ndarray, apart: Apart, log: bool) -> Any:
    import dask.array as da

    by_row = da.from_array(np.column_stack([divisors, *(own for _, own in apart)]), chunks=(matrix.chunks[0], -1))
    masks = np.vstack([np.ones(matrix.shape[1], bool), *(columns for columns, _ in apart)])
    by_column = da.from_array(masks, chunks=(-1, matrix.chunks[1]))
    meta = matrix._meta.astype(result_dtype(matrix.dtype))
    return da.map_blocks(
        _divide_chunk, matrix, by_row, by_column, log, dtype=meta.dtype, meta=meta, chunks=matrix.chunks
    )


def _divide_chunk(chunk: Any, by_row: np.ndarray, by_column: np.ndarray, log: bool) -> Any:
    apart = [(columns, own) for columns, own in zip(by_column[1:], by_row.T[1:], strict=True) if columns.any()]
    return divide_rows(chunk, by_row[:, 0], apart=apart, log=log, n_jobs=1)


def _room(matrix: Any, n_jobs: int | None) -> Room:
    indices, data = np.empty(matrix.nnz, matrix.indices.dtype), np.empty(matrix.nnz, result_dtype(matrix.dtype))

    def fill(lines: slice, edges: np.ndarray) -> bool:
        entries = slice(edges[0], edges[-1])
        data[entries][::ENTRIES_PER_PAGE] = 0  # touching a page can take longer than filling it
        return _copy_indices(edges - edges[0], matrix.indices[entries], indices[entries])

    increasing = list(over_lines(fill, matrix.indptr.astype(np.int64), ENTRIES_PER_TASK, n_jobs))
    return Room(indices, data, all(increasing))


def _divide_sparse(
    matrix: Any, scales: np.ndarray, apart: Apart, log: bool, room: Room | None, n_jobs: int | None
) -> Any:
    indices, data, increasing = room or _room(matrix, n_jobs)
    if not increasing and _repeats_an_index(matrix.indptr, indices, max(matrix.shape)):
        merged = matrix.copy()  # the logarithms of two halves do not add up to that of the whole
        merged.data = merged.data.astype(np.float64)
        merged.has_canonical_format = merged.has_sorted_indices = False
        merged.sum_duplicates()
        return _divide_sparse(merged, scales, apart, log, None, n_jobs).astype(data.dtype, copy=False)
    tables = log_tables(scales, data.dtype) if log and matrix.format == "csc" else None

    def divide(lines: slice, edges: np.ndarray) -> None:
        entries = slice(edges[0], edges[-1])
        values = as_float(matrix.data[entries])
        if matrix.format == "csr":
            (_log_lines if log else _scale_lines)(edges - edges[0], values, scales[lines], data[entries])
        elif tables is None:
            _scale_entries(matrix.indices[entries], values, scales, data[entries])
        else:
            log_entries(matrix.indices[entries], values, scales, tables, data[entries])

    list(over_lines(divide, matrix.indptr.astype(np.int64), ENTRIES_PER_TASK, n_jobs))
    for columns, own in apart:
        at = np.flatnonzero(columns[indices] if matrix.format == "csr" else np.repeat(columns, np.diff(matrix.indptr)))
        part = type(matrix)((as_float(matrix.data[at]), indices[at], np.searchsorted(at, matrix.indptr)), matrix.shape)
        data[at] = divide_rows(part, own, log=log, n_jobs=n_jobs).data
    # The constructor would scan, and perhaps convert, the index arrays.
    kind = getattr(sp, f"{matrix.format}_{'array' if isinstance(matrix, sp.sparray) else 'matrix'}")
    result = kind(matrix.shape, dtype=data.dtype)
    result.indptr, result.indices, result.data = matrix.indptr.copy(), indices, data
    result.has_sorted_indices = result.has_canonical_format = increasing
    return result


def _log_lines(edges: np.ndarray, counts: np.ndarray, kept: np.ndarray, result: np.ndarray) -> None:
    log_lines(edges, frozen(counts)[0], kept, log_tables(kept, result.dtype), result)


@kernel
def _scale_lines(edges: np.ndarray, values: np.ndarray, scales: np.ndarray, result: np.ndarray) -> None:
    for line in range(len(scales)):
        scale = scales[line]
        for k in range(np.uint64(edges[line]), np.uint64(edges[line + 1])):
            result[k] = values[k] * scale


@kernel
def _scale_entries(rows: np.ndarray, values: np.ndarray, scales: np.ndarray, result: np.ndarray) -> None:
    for k in range(len(values)):
        result[k] = values[k] * scales[np.uint64(rows[k])]


@kernel
def _copy_indices(edges: np.ndarray, indices: np.ndarray, result: np.ndarray) -> bool:
    """Copy, and tell whether the indices increase within every line."""
    unsorted = np.uint32(0)
    for line in range(len(edges) - 1):
        source, target = indices[edges[line] : edges[line + 1]], result[edges[line] : edges[line + 1]]
        for k in range(len(source)):
            target[k] = source[k]
        for k in range(len(source) - 1):
            unsorted |= np.uint32(source[k + 1] <= source[k])
    return unsorted == 0


@kernel
def _repeats_an_index(indptr: np.ndarray, indices: np.ndarray, width: int) -> bool:
    last_line = np.full(width, -1)
    for line in range(len(indptr) - 1):
        for index in indices[indptr[line] : indptr[line + 1]]:
            if last_line[index] == line:
                return True
            last_line[index] = line
    return False
