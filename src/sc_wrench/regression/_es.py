"""The exact path of `es`, whose atoms are the sets of parts that lie above a step in the sorted coefficients."""

from __future__ import annotations

import numpy as np

from .._jit import kernel
from ._active_set import TIE, ActiveSet, Atoms, admit, descend
from ._vectors import Floats, Integers, Point, Solution, add_scaled, duality_gap, weigh

_ROUGH_GAP, _MAX_ROUGH_STEPS = 1e-5, 50


class EsSolver(ActiveSet):
    """Least squares with all pairwise differences penalised."""

    def __init__(self, design: Floats, y: Floats) -> None:
        super().__init__(design, y)
        self._order, self._rough_design = np.arange(len(design)), design.astype(np.float32)

    def greatest_strength(self, residual: Floats) -> float:
        correlation = self._design @ residual
        return _dual_norm(correlation, np.argsort(-correlation))

    def solve(self, strengths: Floats, tol: float, max_iter: int) -> Solution:
        design, y, metric, atoms, held = self._design, self._y, self._metric, self._atoms, self._held
        out = Solution.blank(len(strengths), len(design))
        for k, strength in enumerate(strengths):
            for iteration in range(1, max_iter + 1):
                held, penalty = descend(atoms, held, y, metric, strength, self._error)
                residual = weigh(metric, self._error)
                objective = self._error @ residual / 2 + strength * penalty
                # Reading the design is most of the work, and single precision shows the way until the gap is small.
                is_far = iteration < min(max_iter, _MAX_ROUGH_STEPS)
                for rows in (self._rough_design, design) if is_far else (design,):
                    correlation = (rows @ residual.astype(rows.dtype)).astype(np.float64)
                    descending = np.argsort(-correlation)
                    excess = _dual_norm(correlation, descending) / strength
                    gap = duality_gap(objective, y, metric, residual, excess)
                    if gap > max(tol, _ROUGH_GAP) * objective:
                        break
                if gap <= tol * objective or iteration == max_iter:
                    break
                held = _split_clusters(design, metric, correlation, descending, strength, self._order, atoms, held)
            steps = np.bincount(atoms.name[:held] - 1, atoms.weight[:held], minlength=len(design))
            out.coef[k, self._order] = np.cumsum(steps[::-1])[::-1]
            out.objective[k], out.gap[k], out.n_iter[k] = objective, gap, iteration
        self._held, self.point = held, Point(self._error, penalty, residual, excess)
        return out


def _dual_norm(correlation: Floats, descending: Integers) -> float:
    """Return the largest ratio of a set's summed correlation to its price."""
    sizes = np.arange(1, len(correlation))
    return float(np.max(np.cumsum(correlation[descending[:-1]]) / (sizes * sizes[::-1])))


@kernel
def _split_clusters(
    design: Floats,
    metric: Floats,
    correlation: Floats,
    descending: Integers,
    strength: float,
    order: Integers,
    atoms: Atoms,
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
            excess = total - strength * size * (p - size) * (1 + TIE)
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
            held = admit(atoms, held, metric, best, float(best * (p - best)), best_excess)
        start, best_excess = size, 0.0
    return held
