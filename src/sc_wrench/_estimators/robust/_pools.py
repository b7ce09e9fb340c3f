"""Pools of cells, and each gene's log ratio between two of them."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np


class Pools(NamedTuple):
    """Weighted means of the cells' shares, with one over the number of reads, and of cells, that each is worth."""

    shares: np.ndarray  # pools × genes
    per_read: np.ndarray
    per_cell: np.ndarray

    @classmethod
    def of(cls, weights: np.ndarray, shares: np.ndarray, size: np.ndarray, correction: np.ndarray | int = 1) -> Pools:
        """Pool by cells × pools `weights`. The `shares` are of `size`, which is to be multiplied by `correction`."""
        weights = weights / (weights.sum(axis=0) + 1e-300)
        pooled = (weights.T / correction).astype(np.float32) @ shares
        return cls(pooled, 1 / (size * correction) @ weights**2 + 1e-30, np.square(weights).sum(axis=0))

    def log_ratios(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """Return pairs × genes (5)."""
        return np.log(self.padded(first) / self.padded(second))

    def padded(self, pools: np.ndarray) -> np.ndarray:
        """Add half a read to the shares, which takes the bias out of a small count's logarithm."""
        return self.shares[pools] + (self.per_read[pools, None] / 2).astype(np.float32)


def sides(values: np.ndarray, cell_weight: np.ndarray) -> np.ndarray:
    """Weigh cells by how far they lie above the mean of each column, and then by how far below."""
    centred = values - cell_weight @ values
    weights = np.maximum(np.hstack([centred, -centred]), 0) * cell_weight[:, None]
    return weights / (weights.sum(axis=0) + 1e-300)
