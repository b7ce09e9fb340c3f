"""Logistic loss under any penalty, by Newton's method: each step is a weighted least squares for that penalty's solver.

A sample's margin is its log odds, signed so that it is positive where they favour its own class.
"""

from __future__ import annotations

import math

import numpy as np

from .._jit import kernel
from ._vectors import Floats, Solution, Solver, dot, weigh

# Each label is this far from 0 or 1, so that the minimum is finite even where unpenalised columns separate the classes.
_DOUBT = 1e-12
# If the unpenalised columns leave no residual larger than this, the parts have nothing to explain.
_DECIDED = 1e-6
_MAX_NULL_STEPS = 60


@kernel
def _log1p(x: float) -> float:
    """Take a third of the library's time, and keep twelve digits."""
    return np.log(1 + x) if abs(x) > 1e-4 else x * (1 - x / 2 + x * x / 3)


@kernel
def _loss(log_odds: Floats, sign: Floats) -> float:
    total = 0.0
    for j in range(len(sign)):
        margin = sign[j] * log_odds[j]
        total += _log1p(np.exp(-abs(margin))) + margin * (_DOUBT - (margin < 0))
    return total


@kernel
def _approximate(log_odds: Floats, sign: Floats, free: Floats) -> tuple[Floats, Floats, float]:
    """Return the outcome and metric of the least squares that matches the loss at `log_odds`, and its value there."""
    y, metric, value = np.empty(len(sign)), np.empty((len(free) + 1, len(sign))), 0.0
    for j in range(len(sign)):
        miss = 1 / (1 + np.exp(sign[j] * log_odds[j]))
        # The floors keep the outcome within reach for a sample far on either side.
        metric[0, j] = miss * (1 - miss if miss < 0.999 else 0.001) + _DOUBT / 10
        step = (miss - _DOUBT) / metric[0, j]
        y[j], value = log_odds[j] + sign[j] * step, value + metric[0, j] * step**2 / 2
    for k in range(len(free)):
        weighed = weigh(metric[: k + 1], free[k])
        for j in range(len(sign)):
            metric[k + 1, j] = weighed[j] / metric[0, j]
        weighed = weigh(metric[: k + 1], metric[k + 1])  # projected twice, since weights span so many decades
        scale = 1 / np.sqrt(dot(weighed, metric[k + 1]))
        for j in range(len(sign)):
            metric[k + 1, j] = weighed[j] * scale
    return y, metric, value


@kernel
def _fitted(y: Floats, metric: Floats, error: Floats) -> Floats:
    """Return the log odds of a least-squares fit, with the unpenalised columns' part."""
    log_odds = weigh(metric, error)
    for j in range(len(y)):
        log_odds[j] = y[j] - log_odds[j] / metric[0, j]
    return log_odds


@kernel
def _dual_value(dual: Floats, excess: float, sign: Floats, log_odds: Floats) -> float:
    """Sum the entropies of the chances that `dual` implies. One outside [0, 1] costs more than it could have gained."""
    total, shrink = 0.0, 1 / excess if excess > 1 else 1.0
    for j in range(len(sign)):
        miss = _DOUBT + shrink * sign[j] * dual[j]
        if 0 < miss < 1:
            total -= miss * np.log(miss) + (1 - miss) * _log1p(-miss)
        else:
            total += (miss if miss <= 0 else 1 - miss) * (50 + 2 * abs(log_odds[j]))
    return total


@kernel
def _assess(
    y: Floats, metric: Floats, error: Floats, dual: Floats, excess: float, sign: Floats, free: Floats, on_free: Floats
) -> tuple[Floats, float, float]:
    """Return a least-squares fit's log odds, loss and dual value, and write the coefficients of `free`."""
    log_odds = _fitted(y, metric, error)
    for k in range(len(free)):
        on_free[k] = dot(free[k], log_odds) - dot(free[k], y) + dot(free[k], error)
    return log_odds, _loss(log_odds, sign), _dual_value(dual, excess, sign, log_odds)


class LogisticSolver:
    """Minimises the summed logistic loss plus strength × penalty. The orthonormal rows of `free` are not penalised.

    A solution's coefficients are those of the design, and then those of `free`.
    """

    def __init__(self, solver: Solver, is_second: Floats, free: Floats, n_coefficients: int) -> None:
        self._solver, self._sign, self._free = solver, 2 * is_second - 1, free
        self._width = n_coefficients + len(free)
        self._log_odds, self._penalty = np.zeros(len(is_second)), 0.0
        self._loss = _loss(self._log_odds, self._sign)
        for _ in range(_MAX_NULL_STEPS):
            y, metric, _ = _approximate(self._log_odds, self._sign, free)
            before, proposal = self._loss, _fitted(y, metric, y)
            self._move_toward(proposal, _loss(proposal, self._sign), 0.0, 0.0)
            if before - self._loss <= 1e-13 * before:
                break
        y, metric, _ = _approximate(self._log_odds, self._sign, free)
        solver.reweigh(y, metric)
        self.null_log_odds, self._null_residual = self._log_odds, weigh(metric, y)
        self._solved: list[tuple[float, Floats]] = []

    def greatest_strength(self) -> float:
        """Return where the path starts, or zero if there is nothing to explain."""
        is_decided = np.abs(self._null_residual).max() < _DECIDED
        return 0.0 if is_decided else self._solver.greatest_strength(self._null_residual) * (1 + 1e-9)

    def solve(self, strengths: Floats, tol: float, max_iter: int) -> Solution:
        """Minimise at each of the descending `strengths`, going on from the last call."""
        out, solver, sign = Solution.blank(len(strengths), self._width), self._solver, self._sign
        free, penalised, on_free = (
            self._free,
            out.coef[:, : -len(self._free)],
            np.empty((len(strengths), len(self._free))),
        )
        for k, strength in enumerate(strengths.tolist()):
            around, stalls = self._guess(strength), 0
            for iteration in range(1, max_iter + 1):  # noqa: B007
                y, metric, value = _approximate(around, sign, free)
                term = strength * self._penalty
                solver.reweigh(y, metric)
                step = solver.solve(strengths[k : k + 1], tol / 2 * (self._loss + term) / (value + term), max_iter)
                error, penalty, dual, excess, conjugate = solver.point
                log_odds, loss, bound = _assess(y, metric, error, dual, excess, sign, free, on_free[k])
                objective = loss + strength * penalty
                gap = objective - bound + conjugate
                stalls += not self._move_toward(log_odds, loss, penalty, strength)
                if gap <= tol * objective or stalls > 10:
                    break
                around = self._log_odds
            self._solved = [*self._solved[-1:], (math.log(strength), self._log_odds)]
            penalised[k] = step.coef[0]
            out.objective[k], out.gap[k], out.n_iter[k] = objective, max(gap, 0), iteration
        out.coef[:, -len(free) :] = on_free
        return out

    def _guess(self, strength: float) -> Floats:
        """Extrapolate the log odds along the path, so that one step from them is usually enough."""
        if len(self._solved) < 2:
            return self._log_odds
        (before, earlier), (last, later) = self._solved
        reach = (math.log(strength) - last) / (last - before) if last < before else 0
        return later + (later - earlier) * min(reach, 2)

    def _move_toward(self, log_odds: Floats, loss: float, penalty: float, strength: float) -> bool:
        """Go as much of the way as lowers the objective, if any. On the way, convexity bounds the penalty."""
        objective = self._loss + strength * self._penalty
        for _ in range(30):
            if loss + strength * penalty < objective:
                self._log_odds, self._loss, self._penalty = log_odds, loss, penalty
                return True
            if loss + strength * penalty <= objective * (1 + 1e-12):
                break
            log_odds, penalty = (self._log_odds + log_odds) / 2, (self._penalty + penalty) / 2
            loss = _loss(log_odds, self._sign)
        return False
