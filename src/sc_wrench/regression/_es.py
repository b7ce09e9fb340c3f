"""The exact path of `es`, whose atoms are the sets of parts that lie above a step in the sorted coefficients."""

from __future__ import annotations

import numpy as np

from .._jit import kernel
from ._active_set import TIE, Atoms, admit, descend, room_for_atoms
from ._vectors import Floats, Integers, Solution, add_scaled, duality_gap


def solve_es(design: Floats, y: Floats, strengths: Floats, tol: float, max_iter: int) -> Solution:
    """Solve least squares with all pairwise differences penalised, for each of the descending `strengths`."""
    p = len(design)
    out, atoms = Solution.blank(len(strengths), p), room_for_atoms(design)
    order, residual, held = np.arange(p), y.copy(), 0
    for k, strength in enumerate(strengths):
        for iteration in range(1, max_iter + 1):
            held, objective = descend(atoms, held, y, strength, residual)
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
            held = admit(atoms, held, best, float(best * (p - best)), best_excess)
        start, best_excess = size, 0.0
    return held
