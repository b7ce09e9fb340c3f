"""The median of a cell's ratios to a reference."""

from __future__ import annotations

import math
from functools import partial

import numpy as np

from .._counts import Block, Counts
from .._jit import kernel
from ._estimate import MIN_GENES, UnsuitableDataError, require_genes
from ._logs import log_count, log_table, mean_logs
from ._order import median


def zero_free_reference(counts: Counts, method: str) -> np.ndarray:
    """Return the log geometric mean of each gene that has no zero, and NaN for the others. One pass."""
    means, n_detecting = mean_logs(counts)
    zero_free = n_detecting == counts.n_cells
    if zero_free.sum() < (needed := min(MIN_GENES, counts.n_genes)):
        raise UnsuitableDataError(
            f"Method {method!r} uses only genes or taxa without a zero, and these counts have {zero_free.sum()} (of "
            f"{counts.n_genes:,}), where it needs {needed}. Use `method='robust'`, which is made for sparse counts."
        )
    return np.where(zero_free, means, np.nan)


def median_ratios(counts: Counts, log_reference: np.ndarray, method: str) -> np.ndarray:
    """Return each cell's median ratio to the reference, over its positive counts in genes where that is not NaN.

    The median is taken on the log scale, as in DESeq2. One pass.
    """
    medians, n_genes = counts.map(partial(_median_log_ratios, log_reference=log_reference)).T
    require_genes(counts, n_genes, method)
    return np.exp(medians)


def _median_log_ratios(block: Block, log_reference: np.ndarray) -> np.ndarray:
    result = np.empty((len(block.depth), 2))
    _median_by_row(
        block.indptr, block.indices, block.data, log_table(0.0), log_reference, np.empty(block.longest_row), result
    )
    return result


@kernel
def _median_by_row(
    indptr: np.ndarray,
    indices: np.ndarray,
    data: np.ndarray,
    table: np.ndarray,
    log_reference: np.ndarray,
    ratios: np.ndarray,
    result: np.ndarray,
) -> None:
    for row in range(len(result)):
        size = np.uint64(0)
        for k in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            ratio = ratios[size] = log_count(data[k], table, 0.0) - log_reference[indices[k]]
            size += np.uint64(not math.isnan(ratio))
        result[row, 0], result[row, 1] = median(ratios[:size]), size
