"""Solve with ``inverse(metric) + design.T @ diag(w) @ design`` again and again, as weights of groups of rows change."""

from __future__ import annotations

import numpy as np
from scipy.linalg.lapack import dpotrf, dtrtrs

from ._vectors import IDENTITY, Floats, Integers, weigh


class RidgeSystem:
    """Factors the system on its shorter side: over the rows in use while they are few, and then over the samples."""

    def __init__(self, design: Floats, group_of_row: Integers) -> None:
        rows, n = design.shape
        self._design, self._group_of_row, self.metric = design, group_of_row, IDENTITY
        # Rows in the order of their first use, with their Gram matrix, until there are too many to be the shorter side.
        self._room = min(rows, n * 3 // 2)
        self._met, self._rows_met = np.empty(0, np.int64), np.empty((self._room, n))
        self._gram, self._unmet = np.empty((self._room, self._room)), np.ones(rows, bool)
        self._over_samples = False

    def reweigh(self, metric: Floats) -> None:
        """Replace the metric."""
        self.metric, met = metric, len(self._met)
        # A Gram matrix that must be computed anew each time stops paying sooner.
        self._room = min(self._room, metric.shape[1] * 4 // 5)
        if not self._over_samples:
            # Projecting first, where subtracting afterwards would cancel, keeps the result positive semidefinite.
            scaled = self._weigh_rows(self._rows_met[:met])
            scaled /= np.sqrt(metric[0])
            self._gram[:met, :met] = scaled @ scaled.T

    def factor(self, weights: Floats) -> None:
        """Prepare to solve with one weight for each group."""
        row_weights, metric = weights[self._group_of_row], self.metric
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
        is_weighted = self._over_samples and len(metric)
        matrix.reshape(-1)[:: len(matrix) + 1] += 1 / metric[0] if is_weighted else 1
        self._cholesky = dpotrf(matrix.T, lower=True, overwrite_a=True, clean=False)[0] if len(matrix) else matrix
        if is_weighted:
            free = self._forward(metric[1:] / metric[0])
            self._free = free / np.sqrt(free[0] @ free[0]) if len(free) == 1 else np.linalg.qr(free.T)[0].T

    def solve(self, vector: Floats) -> Floats:
        """Apply the inverse to a vector."""
        if self._over_samples:
            return dtrtrs(self._cholesky, self._whiten(vector), lower=True, trans=1)[0]
        if len(self._met):
            rows = self._rows_met[: len(self._met)]
            half = self._forward(rows @ weigh(self.metric, vector) * self._scale)
            vector = vector - (dtrtrs(self._cholesky, half, lower=True, trans=1)[0] * self._scale) @ rows
        return weigh(self.metric, vector)

    def inner_products(self, vectors: Floats) -> Floats:
        """Return ``vectors @ inverse @ vectors.T``."""
        if self._over_samples:
            half = self._whiten(vectors)
            return half @ half.T
        weighed = self._weigh_rows(vectors)
        if not len(self._met):
            return vectors @ weighed.T
        half = self._forward(weighed @ self._rows_met[: len(self._met)].T * self._scale)
        return vectors @ weighed.T - half @ half.T

    def _forward(self, vectors: Floats) -> Floats:
        return dtrtrs(self._cholesky, vectors.T, lower=True)[0].T

    def _whiten(self, vectors: Floats) -> Floats:
        half = self._forward(vectors)
        return half - (half @ self._free.T) @ self._free if len(self.metric) else half

    def _weigh_rows(self, rows: Floats) -> Floats:
        metric = self.metric
        return rows * metric[0] - (rows @ metric[1:].T) @ metric[1:] if len(metric) else rows

    def _meet(self, new: Integers) -> None:
        start, end = len(self._met), len(self._met) + len(new)
        if end > self._room:
            self._turn_to_samples()
        elif len(new):
            self._met, self._unmet[new] = np.concatenate([self._met, new]), False
            self._rows_met[start:end] = self._design[new]
            block = self._weigh_rows(self._rows_met[start:end]) @ self._rows_met[:end].T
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
