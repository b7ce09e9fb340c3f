"""The geometric mean of a cell's counts: the divisor of Aitchison's centred log-ratio transform."""

from __future__ import annotations

from functools import partial

import numpy as np

from .._counts import Block, Counts
from .._jit import kernel
from .._labels import Groups
from ._estimate import Estimate, on_filled_cells
from ._logs import check_pseudocount, log_count, log_table
from ._ratios import zero_free_reference


@on_filled_cells
def estimate(counts: Counts, groups: Groups, rng: np.random.Generator, *, pseudocount: float = 1.0) -> Estimate:
    """Take the geometric mean of counts plus pseudocount over all genes or, without one, over those with no zero."""
    pseudocount = check_pseudocount(pseudocount)
    used = np.ones(counts.n_genes, bool) if pseudocount else ~np.isnan(zero_free_reference(counts, "clr"))
    return Estimate(np.exp(counts.map(partial(_mean_logs, pseudocount=pseudocount, weights=used / used.sum()))))


def _mean_logs(block: Block, pseudocount: float, weights: np.ndarray) -> np.ndarray:
    result = np.empty(len(block.depth))
    _weigh_logs_by_row(*block[:3], log_table(pseudocount), pseudocount, weights, result)
    return result


@kernel
def _weigh_logs_by_row(
    indptr: np.ndarray,
    indices: np.ndarray,
    data: np.ndarray,
    table: np.ndarray,
    pseudocount: float,
    weights: np.ndarray,
    result: np.ndarray,
) -> None:
    for row in range(len(result)):
        result[row] = 0.0  # a local sum would be vectorized, which takes every logarithm instead of looking it up
        for k in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            result[row] += weights[indices[k]] * log_count(data[k], table, pseudocount)
