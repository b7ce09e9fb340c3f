"""What the solvers share.

Each minimises ``|y - design.T @ coef|² / 2 + strength * penalty(coef)``. The design has one contiguous row for each
coefficient, and the strength is alpha times the number of samples.
"""

from __future__ import annotations

from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from .._jit import kernel

Floats: TypeAlias = NDArray[np.float64]
Integers: TypeAlias = NDArray[np.int64]


class Solution(NamedTuple):
    """A solver's result, with one row for each strength."""

    coef: Floats
    objective: Floats
    gap: Floats
    n_iter: Integers

    @classmethod
    def blank(cls, strengths: int, coefficients: int) -> Solution:
        """Return zeros for a solver to fill in."""
        coef = np.zeros((strengths, coefficients))
        return cls(coef, np.zeros(strengths), np.zeros(strengths), np.zeros(strengths, np.int64))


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
def duality_gap(objective: float, y: Floats, residual: Floats, excess: float) -> float:
    """Bound the objective's distance from its minimum, given a `residual` that is `excess` times the dual ball."""
    shrink = 1 / excess if excess > 1 else 1.0
    gap = objective - shrink * dot(y, residual) + shrink**2 * dot(residual, residual) / 2
    return 0.0 if gap < 0 else gap
