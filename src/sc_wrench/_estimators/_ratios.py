"""Medians and order statistics of a row, and the median of its ratios to a reference."""

from __future__ import annotations

import math
from functools import partial
from numbers import Real
from typing import TYPE_CHECKING

import numpy as np

from .._jit import kernel
from .._report import counted
from ._estimate import UnsuitableDataError

if TYPE_CHECKING:
    from .._counts import Block, Counts

MIN_GENES = 10
TABULATED_LOGS = 256


def require_genes(counts: Counts, n_genes: np.ndarray, method: str, which: str = "detected genes") -> None:
    """Refuse where a cell's factor would rest on a handful of genes, unless they are all that the table has."""
    needed = min(MIN_GENES, counts.n_genes)
    if (few := n_genes < needed).any():
        raise UnsuitableDataError(
            f"Method {method!r} would rest on a handful of genes: it finds fewer than {needed} {which} in "
            f"{counted(int(few.sum()), 'cell')} ({counts.name_cells(few)}). Filter them out, or use `method='robust'`."
        )


def check_pseudocount(pseudocount: float) -> float:
    """Return the option as a float."""
    if not (isinstance(pseudocount, Real) and 0 <= pseudocount < math.inf):
        raise ValueError(f"`pseudocount` must be 0 or a positive number; got {pseudocount!r}.")
    return float(pseudocount)


def mean_logs(counts: Counts, pseudocount: float = 0.0) -> tuple[np.ndarray, np.ndarray]:
    """Return each gene's mean of `log_count` over all cells, zeros adding nothing, and the cells that detect it."""
    total = counts.sum(partial(_add_logs, pseudocount=pseudocount), (counts.n_genes, 2))
    return total[:, 0] / counts.n_cells, total[:, 1]


def zero_free_reference(counts: Counts, method: str) -> np.ndarray:
    """Return the log geometric mean of each gene that has no zero, and NaN for the others. One pass."""
    means, n_detecting = mean_logs(counts)
    zero_free = n_detecting == counts.n_cells
    if zero_free.sum() < (needed := min(MIN_GENES, counts.n_genes)):
        raise UnsuitableDataError(
            f"Method {method!r} uses only genes without a zero, and these counts have {zero_free.sum()} (of "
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


def _add_logs(block: Block, total: np.ndarray, pseudocount: float) -> None:
    _add_logs_by_gene(block.indices, block.data, log_table(pseudocount), pseudocount, total)


def _median_log_ratios(block: Block, log_reference: np.ndarray) -> np.ndarray:
    result = np.empty((len(block.depth), 2))
    _median_by_row(block.indptr, block.indices, block.data, log_table(0.0), log_reference, row_buffer(block), result)
    return result


def row_buffer(block: Block) -> np.ndarray:
    """Make room for the block's longest row."""
    return np.empty(np.diff(block.indptr).max())


def log_table(pseudocount: float) -> np.ndarray:
    """Tabulate `log_count` for small whole counts. The first entry is the logarithm of the pseudocount, if any."""
    of_zero = math.log(pseudocount) if pseudocount else 0.0
    return np.append(of_zero, np.log(np.arange(1, TABULATED_LOGS) + pseudocount) - of_zero)


@kernel
def log_count(value: float, table: np.ndarray, pseudocount: float) -> float:
    """Return the logarithm of a positive count or, with a pseudocount, how far log(count + it) lies above log(it)."""
    whole = np.uint32(min(value, TABULATED_LOGS - 1))
    return table[whole] if whole == value else math.log(value + pseudocount) - table[0]


@kernel
def order_statistics(values: np.ndarray, rank: int) -> tuple[float, float]:
    """Return the values of `rank` (from 0) and of the next rank, or infinity after the last. Overwrites `values`.

    This is quickselect without a branch on the data: a round counts against the pivot, then keeps one side.
    Ties, which counts are full of, only end it sooner. There must be no NaN.
    """
    following = np.inf
    state = np.uint32(1)
    while True:
        size = len(values)
        state = np.uint32(state * np.uint32(1664525) + np.uint32(1013904223))
        third = size // 3
        at = (np.int64(state) * (size - 2 * third)) >> 32
        a, b, c = values[at], values[at + third], values[at + 2 * third]
        pivot = max(min(a, b), min(max(a, b), c))
        below = above = 0
        for k in range(size):
            below += values[k] < pivot
            above += values[k] > pivot
        kept = np.uint64(0)
        if rank < below:
            for k in range(size):
                value = values[kept] = values[k]
                kept += np.uint64(value < pivot)
            values, following = values[:below], pivot
        elif rank >= size - above:
            for k in range(size):
                value = values[kept] = values[k]
                kept += np.uint64(value > pivot)
            values, rank = values[:above], rank - (size - above)
        elif rank + 1 < size - above:
            return pivot, pivot
        else:
            for value in values:
                following = min(following, value if value > pivot else np.inf)
            return pivot, following


@kernel
def median(values: np.ndarray) -> float:
    """Return the median of float64 values, overwriting them; NaN if there are none."""
    if len(values) == 0:
        return np.nan
    low, high = order_statistics(values, (len(values) - 1) // 2)
    return low if len(values) % 2 else (low + high) / 2


@kernel
def _add_logs_by_gene(
    indices: np.ndarray, data: np.ndarray, table: np.ndarray, pseudocount: float, total: np.ndarray
) -> None:
    for k in range(len(data)):
        total[indices[k], 0] += log_count(data[k], table, pseudocount)
        total[indices[k], 1] += 1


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
