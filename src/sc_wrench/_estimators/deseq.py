"""The median of ratios to the genes' geometric means (Anders and Huber 2010)."""

from __future__ import annotations

from functools import partial

import numpy as np

from .._counts import Block, Counts
from .._jit import kernel
from .._labels import Groups
from ._estimate import Estimate, on_filled_cells
from ._logs import check_pseudocount, log_count, log_table, mean_logs
from ._order import order_statistics
from ._ratios import median_ratios, zero_free_reference


@on_filled_cells
def estimate(counts: Counts, groups: Groups, rng: np.random.Generator, *, pseudocount: float = 0.0) -> Estimate:
    """Take the median over the genes without a zero or, with a pseudocount, over all genes."""
    pseudocount = check_pseudocount(pseudocount)
    if not pseudocount:
        return Estimate(median_ratios(counts, zero_free_reference(counts, "deseq"), "deseq"))
    log_reference, _ = mean_logs(counts, pseudocount)
    order = np.argsort(-log_reference)
    ranks = np.argsort(order).astype(np.uint32)
    medians = partial(_medians_with_zeros, pseudocount=pseudocount, of_zeros=-log_reference[order], ranks=ranks)
    return Estimate(np.exp(counts.map(medians)))


def _medians_with_zeros(block: Block, pseudocount: float, of_zeros: np.ndarray, ranks: np.ndarray) -> np.ndarray:
    result = np.empty(len(block.depth))
    scratch = np.empty(len(ranks) + 1), np.zeros(len(ranks), np.uint8)
    _median_by_row(*block[:3], log_table(pseudocount), pseudocount, of_zeros, ranks, *scratch, result)
    return result


@kernel
def _median_by_row(
    indptr: np.ndarray,
    indices: np.ndarray,
    data: np.ndarray,
    table: np.ndarray,
    pseudocount: float,
    of_zeros: np.ndarray,
    ranks: np.ndarray,
    candidates: np.ndarray,
    detected: np.ndarray,
    result: np.ndarray,
) -> None:
    """Find medians over all genes in the time that the nonzeros take.

    A zero's log ratio is the same in every cell; `of_zeros` holds them sorted, and `ranks` each gene's place there.
    A count only raises its ratio, so a cell with n counts has its median between the middle of `of_zeros` and
    n places higher. Only ratios in that range are candidates.
    """
    n_genes = len(ranks)
    middle = (n_genes - 1) // 2
    for row in range(len(result)):
        stop = min(middle + 2 + indptr[row + 1] - indptr[row], n_genes)
        ceiling = of_zeros[stop - 1] if stop < n_genes else np.inf
        size, raised = np.uint64(0), 0
        for k in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            rank = ranks[indices[k]]
            ratio = candidates[size] = log_count(data[k], table, pseudocount) + of_zeros[rank]
            size += np.uint64(ratio <= ceiling)
            raised += rank < middle
            detected[rank] = 1
        # The zeros are sorted, so the first `raised + 2` of them are enough.
        enough = size + np.uint64(raised + 2)
        for rank in range(np.uint64(middle), np.uint64(stop)):
            candidates[size] = of_zeros[rank]
            size += np.uint64(detected[rank] == 0)
            if size == enough:
                break
        for k in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            detected[ranks[indices[k]]] = 0
        low, high = order_statistics(candidates[:size], raised)
        result[row] = low if n_genes % 2 else (low + high) / 2
