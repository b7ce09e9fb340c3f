"""A count matrix that estimators make passes over."""

from __future__ import annotations

import copy
import math
import time
from contextlib import contextmanager
from functools import reduce
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np
import scipy.sparse as sp

from .._report import listed, progress, some
from .._threads import in_threads
from ._block import BadValueError, Block, Checker, wrap_csr
from ._damage import check_store, warn_of_absent_chunks
from ._pass import DESCRIPTION, MAX_LANES, Pass, Summary
from ._storage import CsrReader, RawRows, is_lazy, is_on_disk, reader_for

if TYPE_CHECKING:
    from collections.abc import Callable, Iterator, Sequence

MAX_GENES = 2**27


class Counts:
    """Cells × genes, in any storage, seen through the genes of `mask`.

    Only `map`, `sum`, `load` and `read_depth` make a pass, and each pass checks every value that it reads.
    Under Dask a pass's function is sent to the workers, so make it a plain module-level function, with shared
    parameters bound by `functools.partial`. It must not change its inputs.
    `names` (of cells and genes) and `advice` (what to do about a value that is no count, given whether it is a mere
    fraction) serve error messages.
    """

    def __init__(
        self,
        matrix: Any,
        mask: np.ndarray | None = None,
        *,
        allow_fractional: bool = False,
        n_jobs: int | None = None,
        names: tuple[Any, Any] | None = None,
        advice: Callable[[bool], str] = lambda is_fraction: "",
    ) -> None:
        if np.dtype(matrix.dtype).kind not in "biuf":
            raise TypeError(f"Counts must be real numbers, but their dtype is {matrix.dtype}. Convert them.")
        if matrix.shape[1] > MAX_GENES:
            raise ValueError(f"The matrix has {matrix.shape[1]:,} genes, over the limit of {MAX_GENES:,}. Filter them.")
        self.matrix, self.n_jobs, self.allow_fractional = matrix, n_jobs, allow_fractional
        check_store(matrix)
        warn_of_absent_chunks(matrix)
        self._reader = None if is_lazy(matrix) else reader_for(matrix, n_jobs)
        self._rows = np.arange(matrix.shape[0])
        self._names = names or (self._rows, range(matrix.shape[1]))
        self._advice = advice
        self._started = time.monotonic()
        self._use_genes(np.ones(matrix.shape[1], bool) if mask is None else mask)

    def _use_genes(self, mask: np.ndarray) -> None:
        self.mask, self.n_genes = mask, int(mask.sum())
        position = np.where(mask, np.cumsum(mask) - 1, -1).astype(np.int32)
        self._checker = Checker(position, bool(mask.all()), self.allow_fractional)
        self._depth: np.ndarray | None = None

    @property
    def n_cells(self) -> int:
        """The number of cells."""
        return len(self._rows)

    @property
    def in_memory(self) -> bool:
        """Whether the matrix is neither on disk nor lazy."""
        return not (is_lazy(self.matrix) or is_on_disk(self.matrix))

    @property
    def depth(self) -> np.ndarray:
        """Each cell's total over the genes used, which every pass leaves behind. It never starts one."""
        if self._depth is None:
            raise RuntimeError("No pass has been made over these counts. Call `read_depth` first.")
        return self._depth

    @property
    def rows(self) -> np.ndarray:
        """The positions of these cells in the matrix."""
        return self._rows

    def name_cells(self, cells: np.ndarray) -> str:
        """Quote some cells, given by position or by a mask, for a message."""
        return some(self._names[0][self._rows[cells]])

    def list_cells(self, cells: np.ndarray) -> str:
        """Count them as well."""
        return listed(self._names[0][self._rows[cells]])

    def take(self, cells: np.ndarray) -> Counts:
        """View some cells, given by increasing positions or by a mask. Nothing is read."""
        view = copy.copy(self)
        view._rows, view._depth = self._rows[cells], None if self._depth is None else self._depth[cells]
        return view

    def with_genes(self, mask: np.ndarray) -> Counts:
        """View the same cells through another mask over all of the matrix's genes."""
        view = copy.copy(self)
        view._use_genes(mask)
        return view

    def read_depth(self) -> np.ndarray:
        """Return the depths, with a pass for their sake if there has been no other."""
        if self._depth is None:
            self._run(_nothing, None, ())
        return self.depth

    def map(self, function: Callable[..., np.ndarray], *by_cell: np.ndarray, least_entries: int = 0) -> np.ndarray:
        """Make a pass, and stack the rows that `function(block, *slices of by_cell)` returns."""
        return np.concatenate(self._run(function, None, by_cell, least_entries).results)

    def sum(
        self, function: Callable[..., Any], shape: tuple[int, ...], *by_cell: np.ndarray, least_entries: int = 0
    ) -> np.ndarray:
        """Make a pass in which `function(block, total, *slices of by_cell)` adds into a float64 array of `shape`."""
        total = self._run(function, shape, by_cell, least_entries).total
        assert total is not None
        return total

    def load(self) -> Counts:
        """Make `block` available: free for CSR in memory, else a pass that copies these cells into memory."""
        if isinstance(self._reader, CsrReader):
            return self
        matrix = _stack(self._run(_copy, None, ()).results, self.n_genes)
        names = self._names[0][self._rows], range(self.n_genes)
        return Counts(matrix, allow_fractional=True, n_jobs=self.n_jobs, names=names)

    def block(self, cells: np.ndarray) -> Block:
        """Read any cells of loaded counts, in the order given, as one block."""
        assert isinstance(self._reader, CsrReader)
        rows = self._rows[cells]
        with self._naming_bad_values():
            return self._checker(*self._reader.read(rows), rows)

    def _run(
        self,
        function: Callable[..., Any],
        shape: tuple[int, ...] | None,
        by_cell: Sequence[Any],
        least_entries: int = 0,
    ) -> Summary:
        task = Pass(function, shape, self._checker, least_entries)
        with self._naming_bad_values():
            if self._reader is None:
                from ._dask import run_pass

                summary = run_pass(self.matrix, task, self._rows, by_cell, self.n_jobs, self._started)
            else:
                summary = self._run_in_threads(task, by_cell)
        check_store(self.matrix)
        self._depth = np.concatenate(summary.depths)
        return summary

    def _run_in_threads(self, task: Pass, by_cell: Sequence[Any]) -> Summary:
        """Cut the rows into lanes by the data alone, so that sums do not depend on the number of threads."""
        reader, rows = self._reader, self._rows
        assert reader is not None
        edges = reader.blocks(rows, task.least_entries)
        n_blocks = len(edges) - 1
        # Each lane zeroes and adds a total of its own, which must cost little beside its blocks.
        for_total = math.ceil(16 * math.prod(task.total_shape or (1,)) / max(reader.block_entries, task.least_entries))
        step = max(min(for_total, math.ceil(n_blocks / 2)), n_blocks // MAX_LANES)
        lanes = [slice(*ends) for ends in pairwise([*edges[:-1:step], len(rows)])]

        def run_lane(lane: slice) -> Summary:
            return task.visit(task.start(), reader, rows[lane], [values[lane] for values in by_cell])

        parts = in_threads(run_lane, lanes, self.n_jobs)
        return reduce(Summary.extend, progress(parts, len(lanes), DESCRIPTION, self._started))

    @contextmanager
    def _naming_bad_values(self) -> Iterator[None]:
        try:
            yield
        except BadValueError as error:
            row, gene, value = error.args
            found = f"cell {str(self._names[0][row])!r} has {value:.6g} for gene {str(self._names[1][gene])!r}"
            if not math.isfinite(value):
                message = f"The counts hold NaN or infinity: {found}. Replace such values, or remove their cells."
            elif value < 0:
                message = f"The values are not raw counts: {found}, which is negative. Scaled data are no counts."
            else:
                message = f"The values are not raw counts: {found}, which is not an integer."
            is_fraction = 0 < value < math.inf
            raise ValueError(f"{message} {self._advice(is_fraction)}".strip()) from None


def _nothing(block: Block) -> None:
    return None


def _copy(block: Block) -> RawRows:
    return block.row_lengths(), block.indices.view(np.int32).copy(), block.data.copy()


def _stack(blocks: list[RawRows], n_genes: int) -> sp.csr_array:
    """Empty the list into one matrix, so that each block is freed as soon as it is copied."""
    indptr = np.cumsum(np.concatenate([[0], *(lengths for lengths, _, _ in blocks)]))
    stop = indptr[-1]
    indices, data = np.empty(stop, np.int32), np.empty(stop, np.result_type(*{block[2].dtype for block in blocks}))
    while blocks:
        _, genes, values = blocks.pop()
        start = stop - len(genes)
        indices[start:stop], data[start:stop], stop = genes, values, start
    return wrap_csr(indptr, indices, data, n_genes)
