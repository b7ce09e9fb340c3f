"""Passes and division as Dask graphs. Imported only when the counts are a Dask array."""

from __future__ import annotations

import math
import time
import uuid
from functools import reduce
from typing import TYPE_CHECKING, Any

import dask
import dask.array as da
import numpy as np
import scipy.sparse as sp
from dask.callbacks import Callback
from dask.task_spec import DataNode, List, Task, TaskRef
from tqdm import tqdm

from .._report import BAR, QUIET_SECONDS, progress
from ._block import wrap_csr
from ._damage import UnreadableError, reading
from ._divide import divide_rows, result_dtype
from ._pass import DESCRIPTION, MAX_LANES, Summary
from ._storage import reader_for, side_by_side

if TYPE_CHECKING:
    from collections.abc import Callable, Sequence

    from ._pass import Pass

MAX_SPLIT_BAND = 2**32  # cells × genes; at the usual density, as many entries as CSC on disk may have
USUAL_DENSITY = 1 / 16
MAX_GATHERED_ENTRIES = 2**24
ADVICE = (
    "If a file is truncated or damaged, copy or write it again and reopen it. If workers ran out of memory, give the "
    "array smaller chunks."
)


class _PassError(UnreadableError):
    """Carries an error of the pass itself past the handler for errors of reading."""


def run_pass(
    matrix: da.Array, task: Pass, rows: np.ndarray, by_cell: Sequence[np.ndarray], n_jobs: int | None, started: float
) -> Summary:
    """Read the bands of chunks that hold `rows`, and join their summaries in order, whichever finishes first."""
    _refuse_tall_split_bands(matrix)
    graph = _Graph(matrix)
    shared = graph.constant(task)
    offsets = np.cumsum((0, *matrix.chunks[0]))
    edges = np.searchsorted(rows, offsets)
    total_size = math.prod(task.total_shape or (0,))
    parts = []
    for bands in _lanes(matrix, np.flatnonzero(np.diff(edges)), total_size):
        cells = [slice(edges[band], edges[band + 1]) for band in bands]
        places = [(rows[at], [v[at] for v in by_cell], offsets[band]) for band, at in zip(bands, cells, strict=True)]
        parts.append(graph.call(_summarize, shared, List(*map(graph.band, bands)), DataNode(None, places)))
    while len(parts) > np.clip(MAX_GATHERED_ENTRIES // max(total_size, 1), 1, MAX_LANES):
        joined = [graph.call(Summary.extend, a, b) for a, b in zip(parts[::2], parts[1::2], strict=False)]
        parts = joined + parts[2 * len(joined) :]
    try:
        with reading(ADVICE):
            return graph.compute(parts, n_jobs, started)
    except _PassError as error:
        raise error.args[0] from None


def divide_lazily(matrix: da.Array, divisors: np.ndarray) -> da.Array:
    """Divide each row, chunk by chunk, when the result is computed."""
    column = da.from_array(divisors[:, None], chunks=(matrix.chunks[0], 1))
    meta = matrix._meta.astype(result_dtype(matrix.dtype))
    return da.map_blocks(_divide_chunk, matrix, column, dtype=meta.dtype, meta=meta, chunks=matrix.chunks)


class _Graph:
    """An array's tasks and ours, in one dictionary: `dask.delayed` takes time quadratic in the number of chunks."""

    def __init__(self, matrix: da.Array) -> None:
        self.matrix = matrix
        self.chunk_keys = matrix.__dask_keys__()
        self.tasks = dict(matrix.__dask_optimize__(matrix.__dask_graph__(), self.chunk_keys))
        self.token = uuid.uuid4().hex

    def constant(self, value: Any) -> TaskRef:
        key = f"wrench-parameters-{self.token}", len(self.tasks)
        self.tasks[key] = DataNode(key, value)
        return TaskRef(key)

    def call(self, function: Callable[..., Any], *arguments: Any) -> TaskRef:
        key = f"wrench-{function.__name__.lstrip('_')}-{self.token}", len(self.tasks)
        self.tasks[key] = Task(key, function, *arguments)
        return TaskRef(key)

    def band(self, number: int) -> TaskRef:
        """Refer to all genes of a band of rows. Dense chunks are compressed one by one, before they meet."""
        chunks = [TaskRef(key) for key, n in zip(self.chunk_keys[number], self.matrix.chunks[1], strict=True) if n]
        if len(chunks) == 1:
            return chunks[0]
        return self.call(side_by_side, List(*(self.call(_compress, chunk) for chunk in chunks)))

    def compute(self, parts: Sequence[TaskRef], n_jobs: int | None, started: float) -> Summary:
        """Join summaries on the scheduler that the user has set up, or else on threads."""
        keys = [part.key for part in parts]
        get = dask.base.get_scheduler(collections=[self.matrix])
        client = getattr(get, "__self__", None)
        if client is None:
            delay = max(QUIET_SECONDS - (time.monotonic() - started), 0)
            # Not tqdm's own callback, whose import warns in a notebook without widgets.
            bar = tqdm(desc=DESCRIPTION, total=len(keys), **(BAR | {"delay": delay}))
            with bar, Callback(posttask=lambda key, *_: bar.update(key in keys)):
                return reduce(Summary.extend, get(self.tasks, keys, num_workers=None if n_jobs == -1 else n_jobs))
        # The graph is large by the cells' positions and labels, about which the user can do nothing.
        with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1 TB"}):
            futures = get(self.tasks, keys, sync=False)
        try:
            results = (future.result() for future in futures)
            return reduce(Summary.extend, progress(results, len(futures), DESCRIPTION, started))
        finally:
            client.cancel(futures)


def _refuse_tall_split_bands(matrix: da.Array) -> None:
    if len(matrix.chunks[1]) > 1 and max(matrix.chunks[0]) * matrix.shape[1] > MAX_SPLIT_BAND:
        raise ValueError(
            f"The chunks split the genes and span up to {max(matrix.chunks[0]):,} cells, as in a matrix stored by gene "
            "(CSC), so the counts cannot be streamed by cell. Write them once as CSR, or in chunks of at most "
            f"{MAX_SPLIT_BAND // matrix.shape[1]:,} cells."
        )


def _lanes(matrix: da.Array, bands: np.ndarray, total_size: int) -> list[np.ndarray]:
    """Give each task one band, or as many as outweigh the total that it must zero and send."""
    density = USUAL_DENSITY if sp.issparse(matrix._meta) or len(matrix.chunks[1]) > 1 else 1
    step = max(int(total_size / (max(matrix.chunks[0]) * matrix.shape[1] * density)), 1)
    return [bands[first : first + step] for first in range(0, len(bands), step)]


def _summarize(task: Pass, bands: Sequence[Any], places: Sequence[tuple[np.ndarray, list[np.ndarray], int]]) -> Summary:
    summary = task.start()
    try:
        for band, place in zip(bands, places, strict=True):
            task.visit(summary, reader_for(band), *place)
    except Exception as error:
        raise _PassError(error) from error
    return summary


def _compress(chunk: Any) -> Any:
    return wrap_csr(*reader_for(chunk).read(np.arange(chunk.shape[0])), chunk.shape[1])


def _divide_chunk(chunk: Any, column: np.ndarray) -> Any:
    return divide_rows(chunk, column[:, 0], n_jobs=1)
