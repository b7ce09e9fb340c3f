"""The `ridge` penalty. The design's rows sum to zero, so the coefficients do, and need no centring."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from ._ridge_system import RidgeSystem
from ._vectors import Floats, Point, Solution, weigh

# No strength zeroes a ridge fit, so its path starts where it keeps 1% of the leading singular direction.
_START = 100


class RidgeSolver:
    """Solves in closed form: all strengths from one eigendecomposition or, once reweighed, each by factoring."""

    point: Point

    def __init__(self, design: Floats, y: Floats) -> None:
        self._design, self._y = design, y
        self._system: RidgeSystem | None = None

    @cached_property
    def _spectrum(self) -> tuple[Floats, Floats]:
        return np.linalg.eigh(self._design.T @ self._design)

    def greatest_strength(self, residual: Floats) -> float:
        if self._system is None:
            return _START * self._spectrum[0][-1]
        short = self._design if len(self._design) < len(residual) else self._design.T
        return _START * np.linalg.eigvalsh(short @ short.T)[-1] * np.mean(self._system.metric[0])

    def reweigh(self, y: Floats, metric: Floats) -> None:
        self._system = self._system or RidgeSystem(self._design, np.zeros(len(self._design), np.int64))
        self._system.reweigh(metric)
        self._y = y

    def solve(self, strengths: Floats, tol: float, max_iter: int) -> Solution:
        if self._system is None:
            variances, axes = self._spectrum
            reached = variances > variances[-1] * len(variances) * np.finfo(float).eps
            coef = (self._y @ axes * reached / (variances.clip(0) + strengths[:, None])) @ axes.T @ self._design.T
            errors = residuals = self._y - coef @ self._design
        else:
            coef = np.empty((len(strengths), len(self._design)))
            for k, strength in enumerate(strengths):
                self._system.factor(np.array([1 / strength]))
                coef[k] = self._design @ self._system.solve(self._y) / strength
            errors = self._y - coef @ self._design
            residuals = np.array([weigh(self._system.metric, error) for error in errors])
        correlations, penalty = residuals @ self._design.T, np.sum(coef**2, axis=1) / 2
        conjugate = correlations[-1] @ correlations[-1] / (2 * strengths[-1])
        self.point = Point(errors[-1], penalty[-1], residuals[-1], 1.0, conjugate)
        objective = np.sum(errors * residuals, axis=1) / 2 + strengths * penalty
        gap = np.sum((correlations - strengths[:, None] * coef) ** 2, axis=1) / (2 * strengths)
        return Solution(coef, objective, gap, np.ones(len(strengths), np.int64))
