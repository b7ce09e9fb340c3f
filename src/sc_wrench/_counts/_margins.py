"""The margins of a table: what each cell holds, and each gene's total."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from .._jit import kernel
from .._labels import Groups
from ._block import Block
from ._counts import Counts


def filled_cells(counts: Counts) -> np.ndarray:
    """Mark the cells that a pass has found a count in, and refuse counts in which none has one."""
    if not counts.depth.any():
        raise ValueError("No cell or sample has a count in the genes or taxa used. Check `layer` and `mask_var`.")
    return counts.depth > 0


def detected_genes(counts: Counts) -> np.ndarray:
    """Count, for each cell, the genes used that it has a count for. One pass."""
    return counts.map(Block.row_lengths)


def gene_totals(counts: Counts, groups: Groups) -> np.ndarray:
    """Sum the counts into groups × genes. One pass."""
    return counts.sum(add_rows, (len(groups), counts.n_genes), groups.codes, np.ones(counts.n_cells))


class Pooling(Counts):
    """The same counts, whose `map` also leaves the `totals` of some groups (-1 for none), to save a pass."""

    totals: np.ndarray

    def __init__(self, counts: Counts, codes: np.ndarray, n_groups: int) -> None:
        vars(self).update(vars(counts))
        self._counts, self._codes, self._shape = counts, codes, (n_groups, counts.n_genes)

    def map(self, function: Callable[..., np.ndarray], *by_cell: np.ndarray, least_entries: int = 0) -> np.ndarray:
        """Make the pass."""
        summary = self._run(partial(_pool_and_call, function), self._shape, (self._codes, *by_cell), least_entries)
        assert summary.total is not None
        self.totals, self._counts._depth = summary.total, self._depth
        return np.concatenate(summary.results)


def _pool_and_call(function: Callable[..., Any], block: Block, total: np.ndarray, codes: np.ndarray, *rest: Any) -> Any:
    add_rows(block, total, np.maximum(codes, 0), (codes >= 0).astype(np.float64))
    return function(block, *rest)


def add_rows(block: Block, total: np.ndarray, codes: np.ndarray, scale: np.ndarray) -> None:
    """Add each cell's counts, times its `scale`, to its group's row of `total`."""
    _add_rows(block.indptr, block.indices, block.data, codes, scale, total)


@kernel
def _add_rows(
    indptr: np.ndarray, indices: np.ndarray, data: np.ndarray, codes: np.ndarray, scale: np.ndarray, total: np.ndarray
) -> None:
    for row in range(len(codes)):
        sums, factor = total[codes[row]], scale[row]
        if factor == 0:
            continue
        for k in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            sums[indices[k]] += factor * data[k]
