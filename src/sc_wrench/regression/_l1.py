"""The exact path of `l1`, whose atoms are the signed nodes of the tree."""

from __future__ import annotations

import numpy as np

from .._jit import kernel
from ._active_set import TIE, Atoms, admit, descend, room_for_atoms
from ._vectors import Floats, Solution, dot, duality_gap


def solve_l1(design: Floats, y: Floats, strengths: Floats, tol: float, max_iter: int) -> Solution:
    """Solve the lasso on the rows of `design`, for each of the descending `strengths`."""
    out = Solution.blank(len(strengths), len(design))
    _l1_path(design, y, strengths, tol, max_iter, room_for_atoms(design), out)
    return out


@kernel
def _l1_path(
    design: Floats, y: Floats, strengths: Floats, tol: float, max_iter: int, atoms: Atoms, out: Solution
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
            held, objective = descend(atoms, held, y, strength, residual)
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
                    if abs(correlation[v]) > strength * (1 + TIE):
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
                held = admit(atoms, held, v, 1.0, abs(correlation[v]) - strength)
        for i in range(held):
            v = atoms.name[i]
            out.coef[k, v] += atoms.weight[i] if dot(atoms.columns[i], design[v]) > 0 else -atoms.weight[i]
