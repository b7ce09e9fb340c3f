"""Stage 2: the principal components along which the cells' compositions differ."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ._gene_weights import moderated
from ._lanes import LANES
from ._sums import Shares, moments

N_COMPONENTS = LANES - 1  # with the weighted total, they fill one vector of the processor
POWER_STEPS = 3  # settle the components that stand out; the others do not matter
ABOVE_NOISE = 2.2  # times the largest eigenvalue of pure noise: such a component counts by half


class Components(NamedTuple):
    """Uncorrelated scores of variance 1, which are `(shares - mean) @ projection`, and what is known of the genes."""

    mean: np.ndarray
    projection: np.ndarray  # genes × components
    scores: np.ndarray  # cells × components
    loadings: np.ndarray  # genes × components: the relative change of a share for a unit of score
    eigenvalues: np.ndarray
    signal: np.ndarray  # 0 for a component of noise, 1 for one well above it
    dispersion: np.ndarray  # of each gene, beyond the components and counting noise


def find_components(shares: Shares, cell_weight: np.ndarray) -> Components:
    """Take the weighted principal components of the shares, each gene scaled by its standard deviation."""
    mean, squares = moments(shares.capped, shares.n_genes, shares.size, cell_weight, less=0)
    mean += 1e-30
    variance = np.maximum(squares - mean**2, 0)
    counting = mean * (cell_weight @ (1 / shares.size))
    scale = (np.maximum(variance, counting) + counting + 1e-6 * mean**2)[:, None] ** -0.5

    def covariances(scores: np.ndarray) -> np.ndarray:
        weighted = scores * cell_weight[:, None]
        return shares.pool(weighted).T - np.outer(mean, weighted.sum(axis=0))

    def project(directions: np.ndarray) -> np.ndarray:
        return shares.project(directions) - mean @ directions

    # Subspace iteration, from a start that is as good as random, yet follows the genes when they are reordered.
    basis = np.cos(np.outer(100 * np.log(mean), np.arange(1, LANES + 1)))
    for _ in range(POWER_STEPS):
        basis = np.linalg.qr(scale * covariances(project(scale * basis)))[0]
    scores = project(scale * basis)
    eigenvalues, rotation = np.linalg.eigh((scores.T * cell_weight) @ scores)
    kept = np.flatnonzero(eigenvalues > 1e-4)[::-1][:N_COMPONENTS]
    eigenvalues, rotation = eigenvalues[kept], rotation[:, kept] / np.sqrt(eigenvalues[kept])
    scores = scores @ rotation

    # Noise of total variance v has eigenvalues up to v (1/√cells + 1/√genes)² (Marchenko and Pastur).
    n_cells = 1 / (cell_weight @ cell_weight)
    noise = max(variance @ scale[:, 0] ** 2 - eigenvalues.sum(), 0) * n_cells / (max(n_cells - N_COMPONENTS, 0) + 1)
    signal = 1 / (1 + (ABOVE_NOISE * noise * (n_cells**-0.5 + len(mean) ** -0.5) ** 2 / eigenvalues) ** 8)
    loadings = covariances(scores) / mean[:, None]
    residual = np.maximum((variance - counting) / mean**2 - loadings**2 @ signal, 0)
    dispersion = moderated(residual, mean, cell_weight)
    return Components(mean, scale * basis @ rotation, scores, loadings, eigenvalues, signal, dispersion)
