"""Passes and division as Dask graphs. Imported only when the counts are a Dask array."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import dask
import dask.array as da
import numpy as np

from ._divide import divide_rows, result_dtype
from ._pass import Summary
from ._storage import reader_for

if TYPE_CHECKING:
    from collections.abc import Sequence

    from ._pass import Pass


def run_pass(matrix: da.Array, task: Pass, rows: np.ndarray, by_cell: Sequence[np.ndarray]) -> Summary:
    """Run one task for each band of rows, and join their summaries pairwise, in order."""
    bands = matrix.rechunk({1: -1})
    offsets = np.cumsum((0, *bands.chunks[0]))
    edges = np.searchsorted(rows, offsets)
    shared = dask.delayed(task, traverse=False)
    parts = [
        dask.delayed(_run_band)(band, shared, rows[start:stop], [values[start:stop] for values in by_cell], offset)
        for band, offset, start, stop in zip(bands.to_delayed().ravel(), offsets, edges, edges[1:], strict=False)
        if stop > start
    ]
    while len(parts) > 1:
        joined = [dask.delayed(Summary.extend)(a, b) for a, b in zip(parts[::2], parts[1::2], strict=False)]
        parts = joined + parts[2 * len(joined) :]
    return parts[0].compute()


def divide_lazily(matrix: da.Array, divisors: np.ndarray) -> da.Array:
    """Divide each row, chunk by chunk, when the result is computed."""
    column = da.from_array(divisors[:, None], chunks=(matrix.chunks[0], 1))
    meta = matrix._meta.astype(result_dtype(matrix.dtype))
    return da.map_blocks(_divide_chunk, matrix, column, dtype=meta.dtype, meta=meta, chunks=matrix.chunks)


def _run_band(band: Any, task: Pass, rows: np.ndarray, by_cell: Sequence[np.ndarray], offset: int) -> Summary:
    return task.run(reader_for(band), rows, by_cell, offset)


def _divide_chunk(chunk: Any, column: np.ndarray) -> Any:
    return divide_rows(chunk, column[:, 0], n_jobs=1)
