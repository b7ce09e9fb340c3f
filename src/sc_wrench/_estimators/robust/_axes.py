"""The main axes along which the cells' compositions differ."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ._constants import ABOVE_NOISE
from ._lanes import LANES
from ._shares import WIDTH, Shares
from ._steady import moderated

N_AXES = LANES - 1
POWER_STEPS = 3


class Axes(NamedTuple):
    """Uncorrelated scores of variance 1, which are `(shares - mean) @ projection`, and what is known of the genes."""

    mean: np.ndarray
    projection: np.ndarray  # genes × axes
    scores: np.ndarray  # cells × axes
    loadings: np.ndarray  # genes × axes: the relative change of a share for a unit of score
    strength: np.ndarray  # eigenvalues, or about how many genes move along each axis
    reality: np.ndarray  # 0 for an axis of noise, 1 for one well above it
    dispersion: np.ndarray  # of each gene, beyond the axes and sampling


def find_axes(shares: Shares, cell_weight: np.ndarray) -> Axes:
    """Take the weighted principal components of the shares, each gene scaled by its spread (3)."""
    mean, squares = shares.moments(cell_weight)
    mean += 1e-30
    variance = np.maximum(squares - mean**2, 0)
    sampling = mean * (cell_weight @ (1 / shares.size))
    precision = 1 / (np.maximum(variance, sampling) + sampling + 1e-6 * mean**2)

    def covariances(scores: np.ndarray) -> np.ndarray:
        weighted = scores * cell_weight[:, None]
        return shares.pool(weighted).T - np.outer(mean, weighted.sum(axis=0))

    def project(directions: np.ndarray) -> np.ndarray:
        return shares.project(directions) - mean @ directions

    # Subspace iteration, from a start that is as good as random, yet follows the genes when they are reordered.
    # scikit-learn's `randomized_svd` does not, needs a dense table, and takes twice as long on blood cells.
    root = np.sqrt(precision)[:, None]
    basis = np.cos(np.outer(100 * np.log(mean), np.arange(1, WIDTH + 1)))
    for _ in range(POWER_STEPS):
        basis = np.linalg.qr(root * covariances(project(root * basis)))[0]
    scores = project(root * basis)
    strength, turn = np.linalg.eigh((scores.T * cell_weight) @ scores)
    kept = np.flatnonzero(strength > 1e-4)[::-1][:N_AXES]
    strength, turn = strength[kept], turn[:, kept] / np.sqrt(strength[kept])
    scores = scores @ turn

    n_cells = 1 / (cell_weight @ cell_weight)
    left = max(variance @ precision - strength.sum(), 0) * n_cells / (max(n_cells - N_AXES, 0) + 1)
    noise_edge = left * (n_cells**-0.5 + len(mean) ** -0.5) ** 2  # Marchenko and Pastur's
    reality = 1 / (1 + (ABOVE_NOISE * noise_edge / strength) ** 8)
    loadings = covariances(scores) / mean[:, None]
    residual = np.maximum((variance - sampling) / mean**2 - loadings**2 @ reality, 0)
    dispersion = moderated(residual, mean, cell_weight, own=0.5)
    return Axes(mean, root * basis @ turn, scores, loadings, strength, reality, dispersion)
