"""Paths for the group penalties, `cl2` and `dl2`, by Newton's method on the weights of the groups."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dposv, dpotrs

from .._jit import kernel
from ._group_weights import evaluate, group_dual_norm, linearize, move, outer_norm, slopes, weights
from ._ridge_system import RidgeSystem
from ._vectors import Floats, Integers, Point, Solution, duality_gap, weigh

# A relative rise in the objective that may be rounding error.
_NOISE = 1e-7


@kernel
def _advance(left: Floats, direction: Floats, hessian: Floats, slope: Floats) -> bool:
    """Move `left` along `direction` until it hits zero, and take what does out of the system. Tell if anything did."""
    length = 1.0
    for i in range(len(left)):
        if left[i] + length * direction[i] < 0:
            length = -left[i] / direction[i]
    for i in range(len(left)):
        slope[i] *= 1 - length
        if direction[i] < 0 and left[i] <= -length * direction[i] * (1 + 1e-12):
            for j in range(len(left)):
                hessian[i, j] = hessian[j, i] = 0.0
            left[i], slope[i], hessian[i, i] = 0.0, 0.0, 1e300
        else:
            left[i] += length * direction[i]
    return length < 1


def _bounded_descent(hessian: Floats, slope: Floats, start: Floats) -> tuple[Floats, Floats]:
    """Descend a quadratic from `start`, fixing each variable that reaches zero; also return the last factorization."""
    hessian, slope, end = hessian.copy(), slope.copy(), start.copy()
    while True:
        cholesky, direction, singular = dposv(hessian.T, slope, lower=True)
        if singular:
            diagonal = hessian.reshape(-1)[:: len(slope) + 1]
            diagonal[singular - 1] += abs(diagonal[singular - 1]) + 1e-100
        elif not _advance(end, direction, hessian, slope):
            return end, cholesky


class _Step(NamedTuple):
    """Newton's step from x."""

    x: Floats
    w: Floats
    moving: Integers
    change: Floats  # in each moving weight
    gain: float  # the fall in the objective, to first order
    residual: Floats  # after the step, to first order
    fits: Floats  # the change in the fit for a unit of each moving weight
    cholesky: Floats  # of the Hessian


class GroupSolver:
    """Least squares with the sum of the groups' norms penalised."""

    point: Point

    def __init__(self, design: Floats, y: Floats, group: Integers, enclosing: Integers) -> None:
        self.design, self.y, self.groups = design, y, (group, enclosing)
        self.system = RidgeSystem(design, group)
        self.x, self.value = np.zeros(len(enclosing)), np.inf
        self.strength, self.earlier_strength, self.earlier_x = np.inf, np.inf, self.x

    def greatest_strength(self, residual: Floats) -> float:
        return group_dual_norm(self.design @ residual, *self.groups)

    def reweigh(self, y: Floats, metric: Floats) -> None:
        self.y, self.value = y, np.inf
        self.system.reweigh(metric)

    def solve(self, strengths: Floats, tol: float, max_iter: int) -> Solution:
        out = Solution.blank(len(strengths), len(self.design))
        for k, strength in enumerate(strengths):
            guess = self.x
            if strength < self.strength:
                if self.earlier_strength < np.inf:
                    # For groups of one, x is piecewise linear in the reciprocal of the strength.
                    reach = (self.strength / strength - 1) / (1 - self.strength / self.earlier_strength)
                    guess = np.maximum(self.x + (self.x - self.earlier_x) * min(reach, 2), 0)
                self.strength, self.earlier_strength, self.earlier_x = strength, self.strength, self.x
            out.coef[k], out.objective[k], out.gap[k], out.n_iter[k] = self._minimize(guess, strength, tol, max_iter)
        return out

    def _minimize(self, guess: Floats, strength: float, tol: float, max_iter: int) -> tuple[Floats, float, float, int]:
        """Return the coefficients, objective, gap and iterations, starting at `guess` if it beats the last solution."""
        enclosing, x, lowest, length, stalls = self.groups[1], guess, self.value, 1.0, 0
        step: _Step | None = None
        for iteration in range(1, max_iter + 1):
            w, h = weights(x, enclosing)
            self.system.factor(w)
            residual = self.system.solve(self.y)
            value = float(self.y @ residual + strength**2 * h) / 2
            if value > lowest * (1 + _NOISE) and iteration < max_iter:
                length /= 2
                if step is None:
                    x, lowest = self.x, np.inf
                else:
                    x = move(step.x, step.w, enclosing, step.moving, step.change * length)
                continue
            step, lowest, length = self._step(x, w, residual, strength), value, 1.0
            x = move(x, w, enclosing, step.moving, step.change)
            if step.gain > 1000 * tol * value and iteration < max_iter:
                continue
            stalls += step.gain < min(tol, _NOISE) * value
            coef, objective, gap = self._certify(x, step, strength, tol, refine=stalls > 1)
            if gap <= tol * objective or stalls > 10:
                break
        self.x, self.value = x, value
        return coef, objective, gap, iteration

    def _step(self, x: Floats, w: Floats, residual: Floats, strength: float) -> _Step:
        correlation = self.design @ residual
        slope = slopes(correlation, *self.groups, strength, x, w)
        moving, fits, curvature, bold = linearize(self.design, correlation, *self.groups, strength, x, w, slope)
        if not len(moving):
            return _Step(x, w, moving, bold, 0.0, residual, fits, fits)
        hessian = self.system.inner_products(fits)
        diagonal = hessian.reshape(-1)[:: len(moving) + 1]
        diagonal += curvature + 1e-10 * diagonal
        start, slope = w[moving], slope[moving]
        for aim in (bold, slope):
            end, cholesky = _bounded_descent(hessian, aim, start)
            change = end - start
            if (gain := float(change @ slope)) > 0:
                break
        return _Step(x, w, moving, change, gain, residual - self.system.solve(change @ fits), fits, cholesky)

    def _certify(
        self, x: Floats, step: _Step, strength: float, tol: float, *, refine: bool
    ) -> tuple[Floats, float, float]:
        """Return the coefficients after a step, with their objective and duality gap."""
        design, y, (group, enclosing), dual = self.design, self.y, self.groups, step.residual
        coef, w, metric = np.zeros(len(design)), weights(x, enclosing)[0], self.system.metric
        correlation, error, penalty = evaluate(design, y, dual, w, group, enclosing, coef)
        if refine:  # very large weights magnify the rounding error of the correlations
            miss = error - (dual / metric[0] if len(metric) else dual)
            _, error, penalty = evaluate(design, y, self.system.solve(miss), w, group, enclosing, coef)
        objective = float(error @ weigh(metric, error)) / 2 + strength * penalty
        excess = outer_norm(correlation, group, enclosing, strength) / strength
        gap = duality_gap(objective, y, metric, dual, excess)
        if gap > tol * objective and len(step.moving):
            # Drawing the dual point back to the ball's surface cubes its error without factoring again, so one step is
            # usually enough to prove convergence.
            slope = slopes(correlation, group, enclosing, strength, x, w)
            dual = dual - self.system.solve(dpotrs(step.cholesky, slope[step.moving], lower=True)[0] @ step.fits)
            excess = outer_norm(design @ dual, group, enclosing, strength) / strength
            gap = duality_gap(objective, y, metric, dual, excess)
        self.point = Point(error, penalty, dual, excess)
        return coef, objective, gap
