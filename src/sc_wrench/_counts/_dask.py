"""Passes as Dask graphs. Imported only when the counts are a Dask array."""

from __future__ import annotations

import math
import time
import uuid
from functools import partial, reduce
from itertools import pairwise, starmap
from typing import TYPE_CHECKING, Any

import dask
import dask.array as da
import numpy as np
import scipy.sparse as sp
from dask.callbacks import Callback
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import DataNode, List, Task, TaskRef

from .._report import BAR, QUIET_SECONDS, Bar, progress
from ._block import wrap_csr
from ._damage import UnreadableError, check_chunk, reading
from ._pass import DESCRIPTION, MAX_LANES, Summary
from ._storage import is_lazy, reader_for, side_by_side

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
    return graph.compute(parts, n_jobs, started)


def map_paired_bands(
    function: Callable[..., np.ndarray], a: Any, b: Any, by_cell: Sequence[np.ndarray], n_jobs: int | None
) -> np.ndarray:
    """Stack `function(rows of a, rows of b, slices of by_cell)`, for two matrices of which one at least is lazy."""
    heights = (b if is_lazy(b) else a).chunks[0]
    a, b = (
        m.rechunk({0: heights}) if is_lazy(m) else da.from_array(m, (heights, -1), name=False, asarray=False)
        for m in (a, b)
    )
    graph = _Graph(a, b)
    shared = graph.constant(function)
    parts = [
        graph.call(_pair, shared, graph.band(band), graph.band(band, 1), DataNode(None, [v[at] for v in by_cell]))
        for band, at in enumerate(starmap(slice, pairwise(np.cumsum((0, *heights)))))
        if heights[band]
    ]
    return np.concatenate(graph.compute(parts, n_jobs, time.monotonic()).results)


class _Graph:
    """Arrays' tasks and ours, in one dictionary: `dask.delayed` takes time quadratic in the number of chunks."""

    def __init__(self, *matrices: da.Array) -> None:
        for matrix in matrices:
            _refuse_tall_split_bands(matrix)
        self.matrices = matrices
        self.chunk_keys = [matrix.__dask_keys__() for matrix in matrices]
        merged = HighLevelGraph.merge(*(matrix.__dask_graph__() for matrix in matrices))
        self.tasks = dict(matrices[0].__dask_optimize__(merged, self.chunk_keys))
        self.token = uuid.uuid4().hex

    def constant(self, value: Any) -> TaskRef:
        key = f"wrench-parameters-{self.token}", len(self.tasks)
        self.tasks[key] = DataNode(key, value)
        return TaskRef(key)

    def call(self, function: Callable[..., Any], *arguments: Any) -> TaskRef:
        key = f"wrench-{function.__name__.lstrip('_')}-{self.token}", len(self.tasks)
        self.tasks[key] = Task(key, function, *arguments)
        return TaskRef(key)

    def band(self, number: int, matrix: int = 0) -> TaskRef:
        """Refer to all genes of a band of rows. Dense chunks are compressed one by one, before they meet."""
        keys, widths = self.chunk_keys[matrix][number], self.matrices[matrix].chunks[1]
        chunks = [TaskRef(key) for key, width in zip(keys, widths, strict=True) if width]
        if len(chunks) == 1:
            return chunks[0]
        return self.call(side_by_side, List(*(self.call(_compress, chunk) for chunk in chunks)))

    def compute(self, parts: Sequence[TaskRef], n_jobs: int | None, started: float) -> Summary:
        """Join summaries on the scheduler that the user has set up, or else on threads."""
        get = dask.base.get_scheduler(collections=self.matrices)
        if get is dask.threaded.get and n_jobs not in (None, -1):
            get = dask.local.get_sync if n_jobs == 1 else partial(get, num_workers=n_jobs)
        try:
            with reading(ADVICE):
                return self._join(get, [part.key for part in parts], started)
        except _PassError as error:
            raise error.args[0] from None

    def _join(self, get: Callable[..., Any], keys: list[Any], started: float) -> Summary:
        client = getattr(get, "__self__", None)
        if client is None:
            delay = max(QUIET_SECONDS - (time.monotonic() - started), 0)
            # Not tqdm's own callback, whose import warns in a notebook without widgets.
            bar = Bar(desc=DESCRIPTION, total=len(keys), **(BAR | {"delay": delay}))
            with bar, Callback(posttask=lambda key, *_: bar.update(key in keys)):
                return reduce(Summary.extend, get(self.tasks, keys))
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
            check_chunk(band)
            task.visit(summary, reader_for(band), *place)
    except Exception as error:
        raise _PassError(error) from error
    return summary


def _pair(function: Callable[..., np.ndarray], *arguments: Any) -> Summary:
    try:
        return Summary([], [function(*arguments)], None)
    except Exception as error:
        raise _PassError(error) from error


def _compress(chunk: Any) -> Any:
    check_chunk(chunk)
    return wrap_csr(*reader_for(chunk).read(np.arange(chunk.shape[0])), chunk.shape[1])
