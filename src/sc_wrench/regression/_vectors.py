"""What the solvers share.

Each minimises ``e' M e / 2 + strength * penalty(coef)``, with the error ``e = y - design.T @ coef``. The design has one
contiguous row for each coefficient, the strength is alpha times the number of samples, and ``M e`` is the residual.

The metric M is the identity, stored as no rows, or ``diag(metric[0]) - metric[1:].T @ metric[1:]``: a weight for each
sample, less the directions that are fitted without a penalty.
"""

from __future__ import annotations

from typing import NamedTuple, Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray

from .._jit import kernel

Floats: TypeAlias = NDArray[np.float64]
Integers: TypeAlias = NDArray[np.int64]

IDENTITY: Floats = np.empty((0, 0))


class Solution(NamedTuple):
    """A solver's result, with one row for each strength."""

    coef: Floats
    objective: Floats
    gap: Floats
    n_iter: Integers

    @classmethod
    def blank(cls, strengths: int, coefficients: int) -> Solution:
        """Return room for a solver to fill in, with the coefficients at zero."""
        coef = np.zeros((strengths, coefficients))
        return cls(coef, np.empty(strengths), np.empty(strengths), np.empty(strengths, np.int64))


class Point(NamedTuple):
    """Where a solver stands, and its evidence for being near the minimum."""

    error: Floats
    penalty: float
    dual: Floats  # near the residual
    excess: float  # `dual` is within so many times the dual ball
    conjugate: float = 0.0  # of the penalty term, at `dual`; zero for a norm


class Solver(Protocol):
    """Penalised least squares on one design. Each call goes on from where the last one ended."""

    point: Point

    def greatest_strength(self, residual: Floats) -> float:
        """Return where the path starts, given the residual of zero coefficients."""

    def reweigh(self, y: Floats, metric: Floats) -> None:
        """Replace the outcome and the metric."""

    def solve(self, strengths: Floats, tol: float, max_iter: int) -> Solution:
        """Minimise at each of the descending `strengths`, until the gap is at most `tol` times the objective."""


@kernel
def dot(a: Floats, b: Floats) -> float:
    total = 0.0
    for i in range(len(a)):
        total += a[i] * b[i]
    return total


@kernel
def add_scaled(target: Floats, factor: float, source: Floats) -> None:
    for i in range(len(target)):
        target[i] += factor * source[i]


@kernel
def weigh(metric: Floats, vector: Floats) -> Floats:
    """Multiply by the metric."""
    if not len(metric):
        return vector
    weighed = np.empty(len(vector))
    for j in range(len(vector)):
        weighed[j] = metric[0, j] * vector[j]
    for k in range(1, len(metric)):
        add_scaled(weighed, -dot(metric[k], vector), metric[k])
    return weighed


@kernel
def duality_gap(objective: float, y: Floats, metric: Floats, dual: Floats, excess: float) -> float:
    """Bound the objective's distance from its minimum, given a `dual` point within `excess` times the dual ball."""
    shrink, square = 1 / excess if excess > 1 else 1.0, 0.0
    if len(metric):
        for j in range(len(y)):
            square += dual[j] ** 2 / metric[0, j]
    else:
        square = dot(dual, dual)
    gap = objective - shrink * dot(y, dual) + shrink**2 * square / 2
    return 0.0 if gap < 0 else gap
