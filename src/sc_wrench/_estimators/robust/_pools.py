"""Pools of cells, and each gene's log fold change between two of them."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import scipy.sparse as sp

from ..._counts import add_rows

if TYPE_CHECKING:
    from ._sums import Shares


class Pools(NamedTuple):
    """Weighted mean shares, with each pool's effective numbers of reads and cells, and its mean depth over size."""

    shares: np.ndarray  # pools × genes
    n_reads: np.ndarray
    n_cells: np.ndarray
    depth_per_size: np.ndarray

    @classmethod
    def of(cls, weights: np.ndarray | sp.csc_array, shares: Shares) -> Pools:
        """Pool by cells × pools `weights`. Sparse ones, from `averaging`, hold each cell once."""
        if isinstance(weights, np.ndarray):
            weights = weights / (weights.sum(axis=0) + 1e-300)
            pooled = shares.pool(weights)
        else:
            pooled, by_cell = np.zeros((weights.shape[1], shares.n_genes), np.float32), weights.tocsr()
            add_rows(shares.capped, pooled, by_cell.indices.astype(np.int64), by_cell.data / shares.size)
        per_read, per_cell = np.array([1 / shares.size, np.ones_like(shares.size)]) @ weights**2 + 1e-30
        return cls(pooled, 1 / per_read, 1 / per_cell, shares.capped.depth / shares.size @ weights + 1e-30)

    def log_changes(self, first: int, second: int) -> tuple[np.ndarray, np.ndarray]:
        """Return each gene's log fold change, and the inverse of its counting variance if it did not change."""
        pair = [first, second]
        n_reads, shares = self.n_reads[pair], self.shares[pair].astype(np.float64)
        logs = np.log(shares + 0.5 / n_reads[:, None])
        return logs[0] - logs[1], n_reads @ shares / n_reads.sum() / (1 / n_reads).sum() + 1e-30


def averaging(codes: np.ndarray, weight: np.ndarray) -> sp.csr_array:
    """Return groups × cells, which multiplies the cells' values into each group's weighted mean."""
    return sp.csr_array((weight / np.bincount(codes, weight)[codes], (codes, np.arange(len(codes)))))


def sides(values: np.ndarray, cell_weight: np.ndarray) -> np.ndarray:
    """Weigh cells by how far they lie above the mean of each column, and then by how far below."""
    centred = values - cell_weight @ values
    weights = np.maximum(np.hstack([centred, -centred]), 0) * cell_weight[:, None]
    return weights / (weights.sum(axis=0) + 1e-300)
