"""Ratios of a positive count to the gene's other positive counts (the supplement's equations 16 to 18)."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from ..._counts import Block, Counts
from ..._jit import kernel
from ..._labels import Groups
from .._estimate import require_genes
from .._exp import exp
from .._logs import log_count, log_table
from .._order import order_statistics
from ._model import GeneModel, fit_model


@dataclass(frozen=True)
class LeaveOneOut:
    """The adjusted ratio h̃ = (proportion / reference)^power × (1 + odds of a zero).

    With n positive counts, dividing by the geometric mean of the other n − 1 is dividing by that of all n and raising
    to the power n / (n − 1). The variance of the log ratio grows by the same factor. A gene of one cell has no ratio.
    """

    table: np.ndarray  # for each gene: log reference, power (0 without a ratio), hurdle slope

    @classmethod
    def fit(cls, counts: Counts, groups: Groups, method: str) -> tuple[LeaveOneOut, GeneModel]:
        """Fit the model of genes, in one pass."""
        model = fit_model(counts, groups, method)
        shared = model.moments.n_cells > 1
        n = model.moments.n_cells[shared]
        log_reference = (model.moments.y - model.moments.x)[shared] / n + model.variance[shared] / 2
        table = np.zeros((counts.n_genes, 3))
        table[shared] = np.column_stack([log_reference, n / (n - 1), model.hurdle_slope[shared]])
        return cls(table), model

    def ratios(self, block: Block, log_depth: np.ndarray) -> np.ndarray:
        """Return the ratio of each of the block's counts, or 0 where it has none."""
        ratios, scratch = np.empty(len(block.data)), np.empty((3, block.longest_row))
        _fill_ratios(*block[:3], log_depth, log_table(0.0), self.table, scratch, ratios)
        return ratios

    def log_medians(self, counts: Counts, log_depth: np.ndarray, method: str) -> np.ndarray:
        """Return each cell's median log ratio, in one pass."""
        medians, n_genes = counts.map(self._log_medians, log_depth).T
        require_genes(counts, n_genes, method, "shared with another library")
        return medians

    def _log_medians(self, block: Block, log_depth: np.ndarray) -> np.ndarray:
        result = np.zeros((len(log_depth), 2))
        _log_median_by_row(block.indptr, self.ratios(block, log_depth), result)
        return result


@kernel
def _fill_ratios(
    indptr: np.ndarray,
    indices: np.ndarray,
    data: np.ndarray,
    log_depth: np.ndarray,
    logs: np.ndarray,
    table: np.ndarray,
    scratch: np.ndarray,
    all_ratios: np.ndarray,
) -> None:
    deviation, power, slope = scratch[0], scratch[1], scratch[2]
    for row in range(len(log_depth)):
        start, stop, x = indptr[row], indptr[row + 1], log_depth[row]
        genes, values, ratios = indices[start:stop], data[start:stop], all_ratios[start:stop]
        for k in range(len(genes)):
            gene = genes[k]
            deviation[k] = log_count(values[k], logs, 0.0) - x - table[gene, 0]
            power[k], slope[k] = table[gene, 1], table[gene, 2]
        for k in range(len(genes)):
            ratios[k] = exp(deviation[k] * power[k]) * (1 + exp(slope[k] * x)) * min(power[k], 1.0)


@kernel
def _log_median_by_row(indptr: np.ndarray, all_ratios: np.ndarray, result: np.ndarray) -> None:
    for row in range(len(result)):
        ratios = all_ratios[indptr[row] : indptr[row + 1]]
        size = 0
        for k in range(len(ratios)):
            size += ratios[k] > 0
        if size:
            low, high = order_statistics(ratios, len(ratios) - size + (size - 1) // 2)
            result[row, 0], result[row, 1] = math.log(low if size % 2 else math.sqrt(low * high)), size
