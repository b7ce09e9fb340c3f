"""Stage 4: clusters of scores, from which a shallow cell borrows what its own reads cannot show."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ._pools import averaging

if TYPE_CHECKING:
    from ._components import Components

MIN_SPLIT_VARIANCE = 0.03  # of all the scores' variance; it allows a few dozen clusters at most


class Clusters(NamedTuple):
    """A mixture of normals over the scores, the largest first. A cell's variance on each component has three parts."""

    centres: np.ndarray
    frequencies: np.ndarray
    within: np.ndarray  # true differences within a cluster
    gene_noise: np.ndarray
    read_noise: np.ndarray  # for one read

    def posterior(self, scores: np.ndarray, n_reads: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return each cell's probability of each cluster, and its scores shrunk toward the clusters' centres."""
        precision = 1 / (self.within + self.gene_noise + self.read_noise / n_reads[:, None])
        log_odds = self.centres @ (precision * scores).T - self.centres**2 / 2 @ precision.T
        membership = np.exp(np.maximum(log_odds - log_odds.max(axis=0), -50)) * self.frequencies[:, None]
        membership = (membership / membership.sum(axis=0)).T
        centre = membership @ self.centres
        return membership, centre + (scores - centre) * (precision * self.within)


def find_clusters(components: Components, n_reads: np.ndarray, cell_weight: np.ndarray) -> Clusters:
    """Cut the cells in two again and again, and take each part as a normal."""
    squared = np.square(components.projection)
    read_noise, gene_noise = components.mean @ squared, (components.dispersion * components.mean**2) @ squared
    noise = gene_noise + read_noise * (cell_weight @ (1 / n_reads))
    unit = components.signal * np.sqrt(components.eigenvalues / components.eigenvalues.sum())
    parts = _split(np.arange(len(n_reads)), components.scores * unit, cell_weight, noise * unit**2)
    codes = np.empty(len(n_reads), np.int64)
    for code, cells in enumerate(sorted(parts, key=lambda cells: -cell_weight[cells].sum())):
        codes[cells] = code
    frequencies, centres = np.bincount(codes, cell_weight), averaging(codes, cell_weight) @ components.scores
    return Clusters(centres, frequencies, np.maximum(1 - frequencies @ centres**2 - noise, 0), gene_noise, read_noise)


def _split(cells: np.ndarray, points: np.ndarray, cell_weight: np.ndarray, noise: np.ndarray) -> list[np.ndarray]:
    """Cut across the direction of most variance, at the point that explains most of it."""
    weight = cell_weight[cells]
    centred = points[cells] - weight @ points[cells] / weight.sum()
    variances, directions = np.linalg.eigh((centred.T * weight) @ centred - weight.sum() * np.diag(noise))
    if variances.max(initial=0) < MIN_SPLIT_VARIANCE:
        return [cells]
    position = centred @ directions[:, -1]
    order = np.argsort(position)
    left, moment = np.cumsum(weight[order])[:-1], np.cumsum((weight * position)[order])[:-1]
    at = np.argmax(moment**2 / (left * (weight.sum() - left) + 1e-12)) + 1
    return [part for half in np.split(cells[order], [at]) for part in _split(half, points, cell_weight, noise)]
