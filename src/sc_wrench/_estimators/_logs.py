"""Logarithms of counts, with a pseudocount or without, from a table where the count is small."""

from __future__ import annotations

import math
from functools import partial
from numbers import Real

import numpy as np

from .._counts import Block, Counts
from .._jit import kernel

TABULATED_LOGS = 256


def check_pseudocount(pseudocount: float) -> float:
    """Return the option as a float."""
    if not (isinstance(pseudocount, Real) and 0 <= pseudocount < math.inf):
        raise ValueError(f"`pseudocount` must be 0 or a positive number; got {pseudocount!r}.")
    return float(pseudocount)


def log_table(pseudocount: float) -> np.ndarray:
    """Tabulate `log_count` for small whole counts. The first entry is the logarithm of the pseudocount, if any."""
    of_zero = math.log(pseudocount) if pseudocount else 0.0
    return np.append(of_zero, np.log(np.arange(1, TABULATED_LOGS) + pseudocount) - of_zero)


@kernel
def log_count(value: float, table: np.ndarray, pseudocount: float) -> float:
    """Return the logarithm of a positive count or, with a pseudocount, how far log(count + it) lies above log(it)."""
    whole = np.uint32(min(value, TABULATED_LOGS - 1))
    return table[whole] if whole == value else math.log(value + pseudocount) - table[0]


def mean_logs(counts: Counts, pseudocount: float = 0.0) -> tuple[np.ndarray, np.ndarray]:
    """Return each gene's mean of `log_count` over all cells, zeros adding nothing, and the cells that detect it."""
    total = counts.sum(partial(_add_logs, pseudocount=pseudocount), (counts.n_genes, 2))
    return total[:, 0] / counts.n_cells, total[:, 1]


def _add_logs(block: Block, total: np.ndarray, pseudocount: float) -> None:
    _add_logs_by_gene(block.indices, block.data, log_table(pseudocount), pseudocount, total)


@kernel
def _add_logs_by_gene(
    indices: np.ndarray, data: np.ndarray, table: np.ndarray, pseudocount: float, total: np.ndarray
) -> None:
    for k in range(len(data)):
        total[indices[k], 0] += log_count(data[k], table, pseudocount)
        total[indices[k], 1] += 1
