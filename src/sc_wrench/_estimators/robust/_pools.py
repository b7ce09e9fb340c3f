"""Pools of cells, and each gene's log ratio between two of them."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import scipy.sparse as sp

if TYPE_CHECKING:
    from ._shares import Shares


class Pools(NamedTuple):
    """Weighted means of the cells' shares, with one over the number of reads, and of cells, that each is worth."""

    shares: np.ndarray  # pools × genes
    per_read: np.ndarray
    per_cell: np.ndarray

    @classmethod
    def of(cls, weights: np.ndarray, shares: Shares) -> Pools:
        """Pool by cells × pools `weights`."""
        weights = weights / (weights.sum(axis=0) + 1e-300)
        return cls(shares.pool(weights), 1 / shares.size @ weights**2 + 1e-30, np.square(weights).sum(axis=0))

    @classmethod
    def of_groups(cls, codes: np.ndarray, weight: np.ndarray, shares: Shares) -> Pools:
        """Pool each cell into its own group."""
        weight = weight / np.bincount(codes, weight)[codes]
        per_read, per_cell = np.bincount(codes, weight**2 / shares.size) + 1e-30, np.bincount(codes, weight**2)
        return cls(shares.pool_groups(codes, weight), per_read, per_cell)

    def log_ratios(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """Return pairs × genes (5)."""
        return np.log(self.padded(first) / self.padded(second))

    def padded(self, pools: np.ndarray) -> np.ndarray:
        """Add half a read to the shares, which takes the bias out of a small count's logarithm."""
        return self.shares[pools] + (self.per_read[pools, None] / 2).astype(np.float32)


def averaging(codes: np.ndarray, weight: np.ndarray) -> sp.csr_array:
    """Return groups × cells, which multiplies the cells' values into each group's weighted mean."""
    return sp.csr_array((weight / np.bincount(codes, weight)[codes], (codes, np.arange(len(codes)))))


def sides(values: np.ndarray, cell_weight: np.ndarray) -> np.ndarray:
    """Weigh cells by how far they lie above the mean of each column, and then by how far below."""
    centred = values - cell_weight @ values
    weights = np.maximum(np.hstack([centred, -centred]), 0) * cell_weight[:, None]
    return weights / (weights.sum(axis=0) + 1e-300)
