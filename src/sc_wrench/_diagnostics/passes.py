"""The passes over counts that only diagnostics make."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from .._jit import kernel

if TYPE_CHECKING:
    from .._counts import Block, Counts
    from .._labels import Groups


def detection_rate(counts: Counts) -> np.ndarray:
    """Find the share of the genes used that each cell has a count for."""
    return counts.map(_n_detected) / counts.n_genes


def group_sums(counts: Counts, groups: Groups) -> np.ndarray:
    """Sum the counts into groups × genes."""
    return counts.sum(_add_block, (len(groups), counts.n_genes), groups.codes)


def _n_detected(block: Block) -> np.ndarray:
    return np.diff(block.indptr)


def _add_block(block: Block, total: np.ndarray, codes: np.ndarray) -> None:
    _add_rows(block.indptr, block.indices, block.data, codes, total)


@kernel
def _add_rows(indptr: np.ndarray, indices: np.ndarray, data: np.ndarray, codes: np.ndarray, total: np.ndarray) -> None:
    for row in range(len(codes)):
        sums = total[codes[row]]
        for k in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            sums[indices[k]] += data[k]
