"""Exact paths for the piecewise linear penalties, `l1` and `es`.

Under either, a solution is a positive combination of a few atoms, each with a price: a signed node for `l1`, and for
`es` the set of parts that lie above a step in the sorted coefficients. The solver alternates between admitting atoms
whose correlation with the residual exceeds their price, and least squares over the atoms held, as in Lawson and
Hanson's non-negative least squares.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from .._jit import kernel
from ._vectors import Floats, Integers, Solution, add_scaled, dot, duality_gap

# Added to the Gram matrix's diagonal, relatively. A dependent atom (a parent is the sum of its children) then causes
# a long step that evicts another, and steps start from the true gradient, so the solution is not biased.
_JITTER = 1e-12
# An excess over the price that is smaller than this, relatively, is a tie.
_TIE = 1e-10


class _Atoms(NamedTuple):
    """The atoms held, in the leading rows of each array."""

    columns: Floats
    cholesky: Floats  # upper triangular, of the columns' Gram matrix
    weight: Floats
    price: Floats
    name: Integers  # the node, or the number of parts above the step
    pull: Floats  # the excess of each new atom, solved forward through the triangle


def _room_for_atoms(design: Floats) -> _Atoms:
    room = min(design.shape) * 5 // 4 + 16
    columns, cholesky, name = np.empty((room, design.shape[1])), np.empty((room, room)), np.empty(room, np.int64)
    return _Atoms(columns, cholesky, np.empty(room), np.empty(room), name, np.empty(room))


@kernel
def _forward_solve(cholesky: Floats, held: int, vector: Floats) -> None:
    for i in range(held):
        vector[i] /= cholesky[i, i]
        add_scaled(vector[i + 1 : held], -vector[i], cholesky[i, i + 1 : held])


@kernel
def _admit(atoms: _Atoms, held: int, name: int, price: float, excess: float) -> int:
    """Take in the atom whose column is in row `held`, unless other new ones make it redundant; return the new count."""
    columns, cholesky = atoms.columns, atoms.cholesky
    overlap = np.empty(held + 1)
    for i in range(held + 1):
        overlap[i] = dot(columns[i], columns[held])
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
def _evict(atoms: _Atoms, held: int, leaving: int, slope: Floats) -> None:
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
def _descend(atoms: _Atoms, held: int, y: Floats, strength: float, residual: Floats) -> tuple[int, float]:
    """Minimise over the atoms held, evicting those that reach zero; return their number and the objective."""
    columns, cholesky, weight, price, _, pull = atoms
    slope, step = np.empty(held), np.empty(held)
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
        residual[j] = y[j]
    penalty = 0.0
    for i in range(held):
        add_scaled(residual, -weight[i], columns[i])
        penalty += weight[i] * price[i]
    return held, dot(residual, residual) / 2 + strength * penalty


@kernel
def _l1_path(
    design: Floats, y: Floats, strengths: Floats, tol: float, max_iter: int, atoms: _Atoms, out: Solution
) -> None:
    nodes, n = design.shape
    residual, scanned = np.empty(n), np.empty(n)
    norm, correlation, violators = np.empty(nodes), np.empty(nodes), np.empty(nodes, np.int64)
    for j in range(n):
        residual[j] = scanned[j] = y[j]
    for v in range(nodes):
        norm[v], correlation[v] = np.sqrt(dot(design[v], design[v])), np.inf
    held = len(y) * 0  # a literal 0 would have numba compile each callee twice
    for k in range(len(strengths)):
        strength = strengths[k]
        for iteration in range(max_iter):
            held, objective = _descend(atoms, held, y, strength, residual)
            # `correlation` is only a bound on each magnitude, grown by Cauchy-Schwarz, until it nears the strength.
            shrink = dot(residual, scanned) / (dot(scanned, scanned) + 1e-300)
            drift = 0.0
            for j in range(n):
                drift += (residual[j] - shrink * scanned[j]) ** 2
                scanned[j] = residual[j]
            drift, largest, found = np.sqrt(drift), 0.0, 0
            for v in range(nodes):
                correlation[v] = abs(shrink * correlation[v]) + drift * norm[v]
            for i in range(held):
                correlation[atoms.name[i]] = 0.0
                largest = max(largest, abs(dot(atoms.columns[i], residual)))
            for v in range(nodes):
                if not correlation[v] <= strength:
                    correlation[v] = dot(design[v], residual)
                    largest = max(largest, abs(correlation[v]))
                    if abs(correlation[v]) > strength * (1 + _TIE):
                        violators[found] = v
                        found += 1
            for i in range(held):
                correlation[atoms.name[i]] = np.inf
            out.objective[k], out.n_iter[k] = objective, iteration + 1
            out.gap[k] = duality_gap(objective, y, residual, largest / strength)
            if out.gap[k] <= tol * objective or iteration == max_iter - 1:
                break
            for _ in range(min(found, 2 + held // 8, len(atoms.weight) - held)):
                worst = 0
                for i in range(found):
                    if abs(correlation[violators[i]]) > abs(correlation[violators[worst]]):
                        worst = i
                v = violators[worst]
                found -= 1
                violators[worst] = violators[found]
                sign = 1.0 if correlation[v] > 0 else -1.0
                for j in range(n):
                    atoms.columns[held, j] = sign * design[v, j]
                held = _admit(atoms, held, v, 1.0, abs(correlation[v]) - strength)
        for i in range(held):
            v = atoms.name[i]
            out.coef[k, v] += atoms.weight[i] if dot(atoms.columns[i], design[v]) > 0 else -atoms.weight[i]


def solve_l1(design: Floats, y: Floats, strengths: Floats, tol: float, max_iter: int) -> Solution:
    """Solve the lasso on the rows of `design`, for each of the descending `strengths`."""
    out = Solution.blank(len(strengths), len(design))
    _l1_path(design, y, strengths, tol, max_iter, _room_for_atoms(design), out)
    return out


def es_dual_norm(correlation: Floats, descending: Integers) -> float:
    """Return the largest ratio of a set's summed correlation to its price."""
    sizes = np.arange(1, len(correlation))
    return float(np.max(np.cumsum(correlation[descending[:-1]]) / (sizes * sizes[::-1])))


@kernel
def _split_clusters(
    design: Floats,
    correlation: Floats,
    descending: Integers,
    strength: float,
    order: Integers,
    atoms: _Atoms,
    held: int,
) -> int:
    """Admit the best split of each cluster of equal coefficients, and return the number of atoms then held.

    Every atom is a prefix of `order`, which is rearranged only within clusters.
    """
    p, n = design.shape
    atom_of_size, cluster_start, filled = np.empty(p + 1, np.int64), np.empty(p, np.int64), np.empty(p, np.int64)
    for i in range(p + 1):
        atom_of_size[i] = -1
    for i in range(held):
        atom_of_size[atoms.name[i]] = i
    start = 0
    for i in range(p):
        if atom_of_size[i] >= 0:
            start = i
        cluster_start[order[i]], filled[i] = start, i
    for part in descending:
        order[filled[cluster_start[part]]] = part
        filled[cluster_start[part]] += 1

    start, best, best_excess, total = 0, p, 0.0, 0.0
    for size in range(1, p + 1):
        total += correlation[order[size - 1]]
        if size < p and atom_of_size[size] < 0:
            excess = total - strength * size * (p - size) * (1 + _TIE)
            if excess > best_excess:
                best, best_excess = size, excess
            continue
        if best_excess > 0 and held < len(atoms.weight):
            # Build the column from the nearer end of the cluster. The empty set and the whole both have a zero column.
            from_top = best - start <= size - best
            neighbour = atom_of_size[start if from_top else size]
            for j in range(n):
                atoms.columns[held, j] = atoms.columns[neighbour, j] if neighbour >= 0 else 0.0
            for i in range(start if from_top else best, best if from_top else size):
                add_scaled(atoms.columns[held], 1.0 if from_top else -1.0, design[order[i]])
            held = _admit(atoms, held, best, float(best * (p - best)), best_excess)
        start, best_excess = size, 0.0
    return held


def solve_es(design: Floats, y: Floats, strengths: Floats, tol: float, max_iter: int) -> Solution:
    """Solve least squares with all pairwise differences penalised, for each of the descending `strengths`."""
    p = len(design)
    out, atoms = Solution.blank(len(strengths), p), _room_for_atoms(design)
    order, residual, held = np.arange(p), y.copy(), 0
    for k, strength in enumerate(strengths):
        for iteration in range(1, max_iter + 1):
            held, objective = _descend(atoms, held, y, strength, residual)
            correlation = design @ residual
            descending = np.argsort(-correlation)
            gap = duality_gap(objective, y, residual, es_dual_norm(correlation, descending) / strength)
            if gap <= tol * objective or iteration == max_iter:
                break
            held = _split_clusters(design, correlation, descending, strength, order, atoms, held)
        steps = np.bincount(atoms.name[:held] - 1, atoms.weight[:held], minlength=p)
        out.coef[k, order] = np.cumsum(steps[::-1])[::-1]
        out.objective[k], out.gap[k], out.n_iter[k] = objective, gap, iteration
    return out
