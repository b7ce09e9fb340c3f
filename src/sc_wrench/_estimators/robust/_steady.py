"""The steady depth: a cell's total with the genes that swing muted. Everything else corrects it."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ._constants import MUTING, N_GENES, PRIOR_CELLS, UNSTEADY
from ._sums import moments, weighted_total

if TYPE_CHECKING:
    from ..._counts import Block

ROUNDS = 3


class Steady(NamedTuple):
    """Each gene's weight and its mean share of the steady depth, and each cell's steady depth."""

    weights: np.ndarray
    shares: np.ndarray
    size: np.ndarray


def steady_depth(block: Block, n_genes: int, cell_weight: np.ndarray, n_jobs: int | None = None) -> Steady:
    """Alternate between weights and depths, since beside a gene that swings every other gene's share does (2)."""
    size = block.depth
    level = np.exp(cell_weight @ np.log(size))
    for _ in range(ROUNDS):
        shares, squares = moments(block, n_genes, size, cell_weight, n_jobs)
        dispersion = moderated(np.maximum(squares / (shares**2 + 1e-300) - 1, 0), shares, cell_weight)
        weights = 1 / (1 + MUTING * np.sqrt(level) * shares * dispersion)
        weights **= _steadiness(weights * shares, dispersion)
        size = weighted_total(block, weights, n_jobs)
        scale = level / np.exp(cell_weight @ np.log(size))
        weights, size = weights * scale, size * scale
    return Steady(weights, shares, size)


def _steadiness(parts: np.ndarray, dispersion: np.ndarray) -> float:
    """Tend to 0 if the genes that are left swing too, as genera do between people: muting then only moves the noise."""
    variance = np.square(parts / parts.sum()) @ dispersion
    return 1 / (1 + (variance / UNSTEADY**2) ** 2)


def moderated(dispersion: np.ndarray, shares: np.ndarray, cell_weight: np.ndarray, own: float = 1) -> np.ndarray:
    """Draw each gene's dispersion toward the median of the abundant genes, the more so the fewer the cells."""
    typical = np.median(dispersion[abundant(shares, min(N_GENES // 4, int(np.count_nonzero(shares)) // 2 + 1))])
    return typical + (dispersion - typical) * own / (1 + PRIOR_CELLS * (cell_weight @ cell_weight))


def abundant(shares: np.ndarray, number: int) -> np.ndarray:
    """Mark about so many genes with the largest shares. Ties are kept together, so that order does not matter."""
    least = np.partition(shares, -number)[-number] if number < len(shares) else 0
    return shares > least * (1 - 1e-9)
