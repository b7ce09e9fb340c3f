"""The `ridge` penalty. The design's rows sum to zero, so the coefficients do, and need no centring."""

from __future__ import annotations

from functools import cached_property

import numpy as np
from scipy.sparse.linalg import eigsh

from ._ridge_system import RidgeSystem
from ._vectors import Floats, Point, Solution, weigh

# No strength zeroes a ridge fit, so its path starts where it keeps 1% of the leading singular direction.
_START = 100
# From this size on, the largest eigenvalue is found sooner alone.
_LANCZOS_SIZE = 200
# A strength this far below the total variance needs the eigendecomposition, which drops what is only rounding error.
_WELL_CONDITIONED = 1e-8


class RidgeSolver:
    """Solves in closed form: a path from one eigendecomposition; a lone strength, or a reweighed one, by factoring."""

    point: Point

    def __init__(self, design: Floats, y: Floats) -> None:
        self._design, self._y = design, y
        self._system: RidgeSystem | None = None

    @cached_property
    def _kernel(self) -> Floats:
        return self._design.T @ self._design

    @cached_property
    def _spectrum(self) -> tuple[Floats, Floats]:
        variances, axes = np.linalg.eigh(self._kernel)
        reached = variances > variances[-1] * len(variances) * np.finfo(float).eps
        return variances[reached], axes[:, reached]

    def greatest_strength(self, residual: Floats) -> float:
        gram = self._design @ self._design.T if len(self._design) < len(residual) else self._kernel
        if len(gram) < _LANCZOS_SIZE or not gram.any():
            variance = np.linalg.eigvalsh(gram)[-1]
        else:
            variance = eigsh(gram, 1, v0=np.random.default_rng(0).random(len(gram)), return_eigenvectors=False)[0]
        return _START * variance * (1 if self._system is None else np.mean(self._system.metric[0]))

    def reweigh(self, y: Floats, metric: Floats) -> None:
        self._system = self._system or RidgeSystem(self._design, np.zeros(len(self._design), np.int64))
        self._system.reweigh(metric)
        self._y = y

    def _dual(self, strength: float) -> Floats:
        if self._system is None:
            return np.linalg.solve(self._kernel + strength * np.eye(len(self._y)), self._y)
        self._system.factor(np.array([1 / strength]))
        return self._system.solve(self._y) / strength

    def solve(self, strengths: Floats, tol: float, max_iter: int) -> Solution:
        is_alone = len(strengths) == 1 and "_spectrum" not in self.__dict__
        if self._system is not None or (is_alone and strengths[0] > _WELL_CONDITIONED * self._kernel.trace()):
            duals = np.array([self._dual(strength) for strength in strengths])
        else:
            variances, axes = self._spectrum
            duals = (self._y @ axes / (variances + strengths[:, None])) @ axes.T
        coef = duals @ self._design.T
        errors = residuals = self._y - coef @ self._design
        if self._system is not None:
            residuals = np.array([weigh(self._system.metric, error) for error in errors])
        correlations, penalty = residuals @ self._design.T, np.sum(coef**2, axis=1) / 2
        conjugate = correlations[-1] @ correlations[-1] / (2 * strengths[-1])
        self.point = Point(errors[-1], penalty[-1], residuals[-1], 1.0, conjugate)
        objective = np.sum(errors * residuals, axis=1) / 2 + strengths * penalty
        gap = np.sum((correlations - strengths[:, None] * coef) ** 2, axis=1) / (2 * strengths)
        return Solution(coef, objective, gap, np.ones(len(strengths), np.int64))
