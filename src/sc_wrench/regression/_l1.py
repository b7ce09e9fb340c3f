"""The exact path of `l1`, whose atoms are the signed nodes of the tree."""

from __future__ import annotations

import numpy as np

from .._jit import kernel
from ._active_set import TIE, ActiveSet, Atoms, admit, descend
from ._vectors import Floats, Integers, Point, Solution, dot, duality_gap, weigh


class L1Solver(ActiveSet):
    """The lasso on the rows of the design."""

    def __init__(self, design: Floats, y: Floats) -> None:
        super().__init__(design, y)
        self._plain_atoms = self._atoms[:]  # numba takes longer to accept a named tuple than to solve a small step
        # The rows' norms, and bounds on their correlations with the residual that was last scanned.
        self._bounds = np.sqrt(np.einsum("ij,ij->i", design, design)), np.full(len(design), np.inf), np.zeros(len(y))

    def greatest_strength(self, residual: Floats) -> float:
        return np.abs(self._design @ residual).max()

    def solve(self, strengths: Floats, tol: float, max_iter: int) -> Solution:
        out, problem = Solution.blank(len(strengths), len(self._design)), (self._design, self._y, self._metric)
        self._held, penalty, excess = _l1_path(
            *problem, strengths, tol, max_iter, self._plain_atoms, self._held, self._error, *self._bounds, out[:]
        )
        self.point = Point(self._error, penalty, self._bounds[-1], excess)
        return out


@kernel
def _l1_path(
    design: Floats,
    y: Floats,
    metric: Floats,
    strengths: Floats,
    tol: float,
    max_iter: int,
    plain_atoms: tuple[Floats, Floats, Floats, Floats, Integers, Floats],
    held: int,
    error: Floats,
    norm: Floats,
    correlation: Floats,
    scanned: Floats,
    plain_out: tuple[Floats, Floats, Floats, Integers],
) -> tuple[int, float, float]:
    (nodes, n), atoms, out = design.shape, Atoms(*plain_atoms), Solution(*plain_out)
    violators, penalty, excess = np.empty(nodes, np.int64), 0.0, 0.0
    for k in range(len(strengths)):
        strength = strengths[k]
        for iteration in range(max_iter):
            held, penalty = descend(atoms, held, y, metric, strength, error)
            residual = weigh(metric, error)
            objective = dot(error, residual) / 2 + strength * penalty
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
            out.objective[k], out.n_iter[k], excess = objective, iteration + 1, largest / strength
            out.gap[k] = duality_gap(objective, y, metric, residual, excess)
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
                held = admit(atoms, held, metric, v, 1.0, abs(correlation[v]) - strength)
        for i in range(held):
            v = atoms.name[i]
            out.coef[k, v] += atoms.weight[i] if dot(atoms.columns[i], design[v]) > 0 else -atoms.weight[i]
    return held, penalty, excess
