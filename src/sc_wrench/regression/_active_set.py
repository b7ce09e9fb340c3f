"""The active set behind the piecewise linear penalties, `l1` and `es`.

Under either, a solution is a positive combination of a few atoms, each with a price. A solver alternates between
admitting atoms whose correlation with the residual exceeds their price, and least squares over the atoms held, as in
Lawson and Hanson's non-negative least squares.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from .._jit import kernel
from ._vectors import IDENTITY, Floats, Integers, Point, add_scaled, dot, weigh

# Added to the Gram matrix's diagonal, relatively. A dependent atom (a parent is the sum of its children) then causes
# a long step that evicts another, and steps start from the true gradient, so the solution is not biased.
_JITTER = 1e-12
# An excess over the price that is smaller than this, relatively, is a tie.
TIE = 1e-10


class Atoms(NamedTuple):
    """The atoms held, in the leading rows of each array."""

    columns: Floats
    cholesky: Floats  # upper triangular, of the columns' Gram matrix
    weight: Floats
    price: Floats
    name: Integers  # the node, or the number of parts above the step
    pull: Floats  # the excess of each new atom, solved forward through the triangle


class ActiveSet:
    """What a solver keeps from one strength to the next."""

    point: Point

    def __init__(self, design: Floats, y: Floats) -> None:
        room = min(design.shape) * 5 // 4 + 16
        columns, cholesky, name = np.empty((room, len(y))), np.empty((room, room)), np.empty(room, np.int64)
        self._atoms, self._held = Atoms(columns, cholesky, np.empty(room), np.empty(room), name, np.empty(room)), 0
        self._design, self._y, self._metric, self._error = design, y, IDENTITY, y.copy()

    def reweigh(self, y: Floats, metric: Floats) -> None:
        self._error += y - self._y
        self._y, self._metric = y, metric
        if self._held:
            _factor(self._atoms.columns[: self._held], metric, self._atoms.cholesky)


@kernel
def _factor(columns: Floats, metric: Floats, cholesky: Floats) -> None:
    """Factor the Gram matrix as `admit` does: unlike LAPACK, it goes on past a dependent atom."""
    held, weighed = len(columns), np.empty(columns.shape)
    for i in range(held):
        column = weigh(metric, columns[i])
        for j in range(len(column)):
            weighed[i, j] = column[j]
    gram = np.dot(columns, weighed.T)
    for i in range(held):
        row = cholesky[i, i:held]
        for j in range(held - i):
            row[j] = gram[i, i + j]
        for k in range(i):
            add_scaled(row, -cholesky[k, i], cholesky[k, i:held])
        row[0] = np.sqrt(abs(row[0]) + _JITTER * gram[i, i] + 1e-60)
        scale = 1 / row[0]
        for j in range(1, held - i):
            row[j] *= scale


@kernel
def _forward_solve(cholesky: Floats, held: int, vector: Floats) -> None:
    for i in range(held):
        vector[i] /= cholesky[i, i]
        add_scaled(vector[i + 1 : held], -vector[i], cholesky[i, i + 1 : held])


@kernel
def admit(atoms: Atoms, held: int, metric: Floats, name: int, price: float, excess: float) -> int:
    """Take in the atom whose column is in row `held`, unless other new ones make it redundant; return the new count."""
    columns, cholesky = atoms.columns, atoms.cholesky
    overlap, weighed = np.empty(held + 1), weigh(metric, columns[held])
    for i in range(held + 1):
        overlap[i] = dot(columns[i], weighed)
    _forward_solve(cholesky, held, overlap)
    remainder, unexplained = overlap[held], excess
    for i in range(held):
        cholesky[i, held] = overlap[i]
        remainder -= overlap[i] ** 2
        unexplained -= overlap[i] * atoms.pull[i]
    cholesky[held, held] = np.sqrt(abs(remainder) + _JITTER * overlap[held] + 1e-60)
    atoms.weight[held], atoms.price[held], atoms.name[held] = 0.0, price, name
    atoms.pull[held] = unexplained / cholesky[held, held]
    return held + (unexplained > excess / 100)


@kernel
def _evict(atoms: Atoms, held: int, leaving: int, slope: Floats) -> None:
    """Remove an atom, and restore the triangle by Givens rotations."""
    columns, cholesky, weight, price, name, _ = atoms
    for i in range(held):
        row = cholesky[i, max(leaving, i - 1) : held]
        for j in range(len(row) - 1):
            row[j] = row[j + 1]
    for i in range(leaving, held - 1):
        weight[i], price[i], name[i], slope[i] = weight[i + 1], price[i + 1], name[i + 1], slope[i + 1]
        for j in range(columns.shape[1]):
            columns[i, j] = columns[i + 1, j]
        upper, lower = cholesky[i, i : held - 1], cholesky[i + 1, i : held - 1]
        length = np.sqrt(upper[0] ** 2 + lower[0] ** 2)
        cosine, sine = upper[0] / length, lower[0] / length
        for j in range(len(upper)):
            upper[j], lower[j] = cosine * upper[j] + sine * lower[j], cosine * lower[j] - sine * upper[j]


@kernel
def descend(atoms: Atoms, held: int, y: Floats, metric: Floats, strength: float, error: Floats) -> tuple[int, float]:
    """Minimise over the atoms held, evicting any that reach zero; update `error`, and return count and penalty."""
    columns, cholesky, weight, price, _, pull = atoms
    slope, step, residual = np.empty(held), np.empty(held), weigh(metric, error)
    for i in range(held):
        slope[i], pull[i] = dot(columns[i], residual) - strength * price[i], 0.0
    while True:
        for i in range(held):
            step[i] = slope[i]
        _forward_solve(cholesky, held, step)
        length, leaving = 1.0, held
        for i in range(held - 1, -1, -1):
            step[i] = (step[i] - dot(cholesky[i, i + 1 : held], step[i + 1 : held])) / cholesky[i, i]
            if weight[i] + length * step[i] < 0:
                length, leaving = -weight[i] / step[i], i
        for i in range(held):
            weight[i] = max(weight[i] + length * step[i], 0.0)
            slope[i] *= 1 - length
        if leaving == held:
            break
        _evict(atoms, held, leaving, slope)
        held -= 1
    for j in range(len(y)):
        error[j] = y[j]
    penalty = 0.0
    for i in range(held):
        add_scaled(error, -weight[i], columns[i])
        penalty += weight[i] * price[i]
    return held, penalty
