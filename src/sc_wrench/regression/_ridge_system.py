"""Solve with ``I + design.T @ diag(w) @ design`` again and again, as the weights of groups of rows change."""

from __future__ import annotations

import numpy as np
from scipy.linalg.lapack import dpotrf, dpotrs

from ._vectors import Floats, Integers


class RidgeSystem:
    """Factors the system on its shorter side: over the rows in use while they are few, and then over the samples."""

    def __init__(self, design: Floats, group_of_row: Integers) -> None:
        rows, n = design.shape
        self._design, self._group_of_row = design, group_of_row
        # Rows in the order of their first use, with their Gram matrix, until there are too many to be the shorter side.
        room = min(rows, n * 3 // 2)
        self._met, self._rows_met = np.empty(0, np.int64), np.empty((room, n))
        self._gram, self._unmet = np.empty((room, room)), np.ones(rows, bool)
        self._over_samples = False

    def factor(self, weights: Floats) -> None:
        """Prepare to solve with one weight for each group."""
        row_weights = weights[self._group_of_row]
        if not self._over_samples:
            self._meet((self._unmet & (row_weights > 0)).nonzero()[0])
        if self._over_samples:
            small = (self._in_small_group & (row_weights > 0)).nonzero()[0]
            scaled = self._design[small]
            scaled *= np.sqrt(row_weights[small])[:, None]
            matrix = scaled.T @ scaled
            if len(self._large):
                matrix += (weights[self._large] @ self._kernels).reshape(matrix.shape)
        else:
            self._scale = np.sqrt(row_weights[self._met])
            matrix = self._gram[: len(self._met), : len(self._met)] * self._scale
            matrix *= self._scale[:, None]
        matrix.reshape(-1)[:: len(matrix) + 1] += 1
        self._cholesky = dpotrf(matrix.T, lower=True, overwrite_a=True, clean=False)[0] if len(matrix) else matrix

    def solve(self, vectors: Floats) -> Floats:
        """Apply the inverse to a vector, or to each row of a matrix."""
        if self._over_samples:
            return dpotrs(self._cholesky, vectors.T, lower=True)[0].T
        if not len(self._met):
            return vectors
        rows = self._rows_met[: len(self._met)]
        inner = dpotrs(self._cholesky, (vectors @ rows.T * self._scale).T, lower=True, overwrite_b=True)[0].T
        return vectors - (inner * self._scale) @ rows

    def _meet(self, new: Integers) -> None:
        start, end = len(self._met), len(self._met) + len(new)
        if end > len(self._gram):
            self._turn_to_samples()
        elif len(new):
            self._met, self._unmet[new] = np.concatenate([self._met, new]), False
            self._rows_met[start:end] = self._design[new]
            block = self._rows_met[start:end] @ self._rows_met[:end].T
            self._gram[start:end, :end], self._gram[:end, start:end] = block, block.T

    def _turn_to_samples(self) -> None:
        """Keep the kernel matrix of each group for which adding it beats multiplying its rows out."""
        n = self._design.shape[1]
        is_large = np.bincount(self._group_of_row) >= max(24, n // 12)
        self._large, self._in_small_group = is_large.nonzero()[0], ~is_large[self._group_of_row]
        self._kernels = np.empty((len(self._large), n * n))
        for kernel, group in zip(self._kernels, self._large, strict=True):
            rows = self._design[self._group_of_row == group]
            np.matmul(rows.T, rows, out=kernel.reshape(n, n))
        self._over_samples = True
        del self._gram, self._rows_met
