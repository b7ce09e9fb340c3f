"""The group penalties, `cl2` and `dl2`, as smooth problems in one weight for each group.

A norm is the least of ``(|v|² / t + t) / 2`` over t > 0. So the solution is a ridge regression in which the children
of node u have prior variance w[u], at the weights that minimise the convex function

    y' (M^-1 + sum_u w[u] K[u])^-1 y / 2 + strength² h(w) / 2,

where K[u] is the kernel matrix of u's children. The unknowns are x >= 0. For a group that no other encloses (each
one under `cl2`, the root's under `dl2`), w = x, which is also its term of h. For one that is enclosed,
w = w[enclosing] x / (1 + x), and its term is w[enclosing] x.

Throughout, `group` is the innermost group of each coefficient, and `enclosing` is the group around each group, which
comes later, or -1.
"""

from __future__ import annotations

import numpy as np
from scipy.optimize import brentq

from .._jit import kernel
from ._vectors import Floats, Integers, add_scaled


@kernel
def weights(x: Floats, enclosing: Integers) -> tuple[Floats, float]:
    """Return w and h."""
    w, h = np.empty(len(x)), 0.0
    for u in range(len(x) - 1, -1, -1):
        term = x[u] if enclosing[u] < 0 else x[u] * w[enclosing[u]]
        w[u] = term if enclosing[u] < 0 else term / (1 + x[u])
        h += term
    return w, h


@kernel
def _squares_by_group(values: Floats, group: Integers, n_groups: int) -> Floats:
    squares = np.empty(n_groups)
    for u in range(n_groups):
        squares[u] = 0.0
    for v in range(len(values)):
        squares[group[v]] += values[v] ** 2
    return squares


@kernel
def outer_norm(correlation: Floats, group: Integers, enclosing: Integers, strength: float) -> float:
    """Return the largest norm left in an outermost group, once each enclosed group has absorbed `strength` of it.

    The dual norm lies between this and `strength`.
    """
    squares, largest = _squares_by_group(correlation, group, len(enclosing)), 0.0
    for u in range(len(squares)):
        if enclosing[u] < 0:
            largest = largest if squares[u] <= largest else squares[u]
        elif squares[u] > strength**2:
            squares[enclosing[u]] += (np.sqrt(squares[u]) - strength) ** 2
    return np.sqrt(largest)


def group_dual_norm(correlation: Floats, group: Integers, enclosing: Integers) -> float:
    """Return the least strength at which the groups absorb all of `correlation`."""
    bound = outer_norm(correlation, group, enclosing, 0.0)
    if bound == 0:
        return 0.0
    return bound * brentq(lambda t: outer_norm(correlation, group, enclosing, t * bound) / bound - t, 0, 1, xtol=1e-15)


@kernel
def slopes(correlation: Floats, group: Integers, enclosing: Integers, strength: float, x: Floats, w: Floats) -> Floats:
    """Return how fast the objective falls as each weight grows, and those that it encloses in proportion.

    Where x has no effect, because the enclosing weight is zero, it is set to its best value, so that a whole subtree
    can enter at once.
    """
    slope = _squares_by_group(correlation, group, len(x))
    for u in range(len(x)):
        above = enclosing[u]
        if above < 0:
            slope[u] -= strength**2
        else:
            if w[above] == 0:
                x[u] = np.sqrt(slope[u]) / strength - 1 if slope[u] > strength**2 else 0.0
            slope[u] -= (strength * (1 + x[u])) ** 2
            slope[above] += (strength * x[u]) ** 2 + slope[u] * x[u] / (1 + x[u])
        slope[u] /= 2
    return slope


@kernel
def linearize(
    design: Floats,
    correlation: Floats,
    group: Integers,
    enclosing: Integers,
    strength: float,
    x: Floats,
    w: Floats,
    slope: Floats,
) -> tuple[Integers, Floats, Floats, Floats]:
    """Describe Newton's step in the weights of the groups that are in the model or would enter it.

    Returns those groups and, for each: the change in the fit and the curvature of h, per unit of weight, and a bolder
    slope. That one solves for the reciprocal of an outermost group's norm, which is nearly linear in its weight,
    and saves a fifth of the steps.
    """
    row, rows, n = np.empty(len(x), np.int64), 0, design.shape[1]
    for u in range(len(x) - 1, -1, -1):
        row[u] = -1
        if (x[u] > 0 or slope[u] > 0) and (enclosing[u] < 0 or row[enclosing[u]] >= 0):
            row[u] = rows
            rows += 1
    fits = np.empty((rows, n))
    for i in range(rows):
        for j in range(n):
            fits[i, j] = 0.0
    for v in range(len(design)):
        i, factor = row[group[v]], correlation[v]
        if i >= 0:
            for j in range(n):
                fits[i, j] += factor * design[v, j]
    for u in range(len(x)):
        if row[u] >= 0 and enclosing[u] >= 0:
            add_scaled(fits[row[enclosing[u]]], x[u] / (1 + x[u]), fits[row[u]])

    moving, curvature, bold = np.empty(rows, np.int64), np.empty(rows), np.empty(rows)
    i = 0
    for u in range(len(x) - 1, -1, -1):
        above = enclosing[u]
        if row[u] < 0 or (above >= 0 and w[above] == 0):
            continue
        if above < 0:
            square = abs(1 + 2 * slope[u] / strength**2)
            curvature[i], bold[i] = 0.0, slope[u] * 2 * square / (1 + np.sqrt(square))
        else:
            curvature[i], bold[i] = strength**2 * (1 + x[u]) ** 3 / w[above], slope[u]
        if i < row[u]:
            for j in range(n):
                fits[i, j] = fits[row[u], j]
        moving[i] = u
        i += 1
    return moving[:i], fits[:i], curvature[:i], bold[:i]


@kernel
def move(x: Floats, w: Floats, enclosing: Integers, moving: Integers, change: Floats) -> Floats:
    """Return x after a `change` to each moving weight, beyond its proportional share of the enclosing one's.

    The step is straight in w, in which the objective is convex, as far as a weight stays below the enclosing one. A
    group that was sent to zero gets there exactly, unless the enclosing weight grows much.
    """
    moved, grown, i = np.empty(len(x)), np.empty(len(x)), 0
    for u in range(len(x) - 1, -1, -1):
        above, moved[u] = enclosing[u], x[u]
        if i < len(moving) and moving[i] == u:
            if change[i] <= -w[u] * (1 - 1e-12) and (above < 0 or grown[above] < 1.1 * w[above]):
                moved[u] = 0.0
            elif above < 0:
                moved[u] += change[i]
            elif grown[above] > 0:
                # The share of the way to the enclosing weight that the step covers.
                share = change[i] * (1 + x[u]) / grown[above]
                moved[u] = (1 + x[u]) / (1 - share if share < 0.75 else 0.25) - 1
                moved[u] = moved[u] if moved[u] > 0 else 0.0
            i += 1
        grown[u] = moved[u] if above < 0 else grown[above] * moved[u] / (1 + moved[u])
    return moved


@kernel
def evaluate(
    design: Floats,
    y: Floats,
    dual: Floats,
    w: Floats,
    group: Integers,
    enclosing: Integers,
    coef: Floats,
) -> tuple[Floats, Floats, float]:
    """Add to `coef` what `dual` implies; return its correlations, and the coefficients' own error and penalty."""
    correlation, error = np.empty(len(design)), np.empty(len(y))
    for j in range(len(y)):
        error[j] = y[j]
    for v in range(len(design)):
        total = 0.0
        for j in range(len(y)):
            total += design[v, j] * dual[j]
        correlation[v] = total
        coef[v] = factor = coef[v] + w[group[v]] * total
        if factor != 0:
            for j in range(len(y)):
                error[j] -= factor * design[v, j]
    squares, penalty = _squares_by_group(coef, group, len(enclosing)), 0.0
    for u in range(len(enclosing)):
        penalty += np.sqrt(squares[u])
        if enclosing[u] >= 0:
            squares[enclosing[u]] += squares[u]
    return correlation, error, penalty
