"""How many genes a test is expected to call where only depth differs."""

from __future__ import annotations

import numpy as np
from scipy.special import gammaln, ndtr, ndtri

FALSE_DISCOVERY_RATE = 0.05
MEAN_COUNTS = np.geomspace(1e-3, 100, 41)  # beyond these, depth hardly moves ranks
N_SIZES = 32


def expected_discoveries(z: np.ndarray, spread: np.ndarray | float = 1.0) -> int:
    """Count the calls of Benjamini and Hochberg's rule, for normal statistics with these means and deviations."""
    called = float(len(z))
    while called >= 0.5:
        threshold = -ndtri(FALSE_DISCOVERY_RATE * called / len(z) / 2)
        called, before = float((ndtr((z - threshold) / spread) + ndtr((-z - threshold) / spread)).sum()), called
        if before - called < 0.01:
            break
    return round(called)


def wilcoxon_discoveries(mean_count: np.ndarray, first: np.ndarray, second: np.ndarray) -> int:
    """Count the calls of scanpy's rank-sum test among Poisson genes, between cells with two sets of size factors.

    That test does not correct for ties, so the statistic of a gene with many zeros varies less than it assumes.
    """
    n_cells, unit = np.array([len(first), len(second)]), np.append(first, second).mean()
    sizes = [np.quantile(size / unit, (np.arange(N_SIZES) + 0.5) / N_SIZES) for size in (first, second)]
    lead = [_lead(*(_normalized_counts(mean, size) for size in sizes)) for mean in MEAN_COUNTS]
    zeros = [n_cells @ np.exp(-mean * np.array(sizes)).mean(axis=1) / n_cells.sum() for mean in MEAN_COUNTS]
    at, grid = np.log(mean_count), np.log(MEAN_COUNTS)
    z = np.interp(at, grid, lead, left=0, right=0) * np.sqrt(12.0 * n_cells.prod() / (n_cells.sum() + 1))
    return expected_discoveries(z, np.sqrt(1 - np.interp(at, grid, zeros) ** 3))


def _normalized_counts(mean: float, size: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """List the values of count over size factor in order, with their probabilities."""
    rate = mean * size[:, None]
    count = np.maximum(np.floor(rate - 6 * np.sqrt(rate)), 0) + np.arange(int(12 * np.sqrt(rate.max())) + 8)
    values, chance = (count / size[:, None]).ravel(), np.exp(count * np.log(rate) - rate - gammaln(count + 1)).ravel()
    order = np.argsort(values)
    return values[order], chance[order] / chance.sum()


def _lead(first: tuple[np.ndarray, np.ndarray], second: tuple[np.ndarray, np.ndarray]) -> float:
    """Return the chance, less a half, that a value of the second ranks above one of the first."""
    below = np.append(0, np.cumsum(first[1]))
    ranks = below[np.searchsorted(first[0], second[0], "left")] + below[np.searchsorted(first[0], second[0], "right")]
    return float(second[1] @ ranks / 2 - 0.5)
