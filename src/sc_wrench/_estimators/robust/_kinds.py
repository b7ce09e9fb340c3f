"""Kinds of cells: clusters of scores, from which a shallow cell borrows what its own reads cannot show."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ..._jit import kernel
from ._constants import MIN_GAIN

if TYPE_CHECKING:
    from ._axes import Axes

EM_STEPS = 4


class Kinds(NamedTuple):
    """A mixture of normals over the scores, the largest first. A cell's variance on each axis has three parts."""

    centres: np.ndarray
    frequencies: np.ndarray
    within: np.ndarray  # true differences within a kind
    gene_noise: np.ndarray
    read_noise: np.ndarray  # for one read

    def place(self, scores: np.ndarray, size: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the probability of each kind for each cell, and the expectation of its true scores (4)."""
        variances = np.array([self.within, self.gene_noise, self.read_noise])
        if self.centres.shape != (len(self.frequencies), scores.shape[1]) or variances.shape[1] != scores.shape[1]:
            raise ValueError("The model is damaged: its arrays differ in shape. Fit it again.")
        membership, expected = np.empty((len(size), len(self.centres))), np.zeros(scores.shape)
        scores, centres = np.ascontiguousarray(scores, np.float64), np.ascontiguousarray(self.centres, np.float64)
        _place(scores, 1 / size, centres, np.log(self.frequencies), variances, membership, expected)
        return membership, expected


def find_kinds(axes: Axes, size: np.ndarray, cell_weight: np.ndarray) -> Kinds:
    """Cut the cells in two again and again, and refine the parts by EM."""
    squared = np.square(axes.projection)
    read_noise, gene_noise = axes.mean @ squared, (axes.dispersion * axes.mean**2) @ squared
    noise = gene_noise + read_noise * (cell_weight @ (1 / size))
    unit = axes.reality * np.sqrt(axes.strength / axes.strength.sum())
    parts = _cut(np.arange(len(size)), axes.scores * unit, cell_weight, noise * unit**2)
    membership = np.zeros((len(size), len(parts)))
    for kind, cells in enumerate(parts):
        membership[cells, kind] = 1
    for _ in range(EM_STEPS):
        membership = membership[:, np.argsort(-(cell_weight @ membership), kind="stable")]
        frequencies = cell_weight @ membership
        centres = (membership.T * cell_weight) @ axes.scores / frequencies[:, None]
        within = np.maximum(1 - frequencies @ centres**2 - noise, 0)
        kinds = Kinds(centres, frequencies, within, gene_noise, read_noise)
        membership = kinds.place(axes.scores, size)[0]
    return kinds


def _cut(cells: np.ndarray, points: np.ndarray, cell_weight: np.ndarray, noise: np.ndarray) -> list[np.ndarray]:
    """Cut across the longest axis where that explains most, as long as the spread along it is worth a cut."""
    weight = cell_weight[cells]
    centred = points[cells] - weight @ points[cells] / weight.sum()
    spreads, directions = np.linalg.eigh((centred.T * weight) @ centred - weight.sum() * np.diag(noise))
    if spreads.max(initial=0) < MIN_GAIN:
        return [cells]
    position = centred @ directions[:, -1]
    order = np.argsort(position)
    left, moment = np.cumsum(weight[order])[:-1], np.cumsum((weight * position)[order])[:-1]
    at = np.argmax(moment**2 / (left * (weight.sum() - left) + 1e-12)) + 1
    return [part for half in np.split(cells[order], [at]) for part in _cut(half, points, cell_weight, noise)]


@kernel
def _place(
    scores: np.ndarray,
    per_read: np.ndarray,
    centres: np.ndarray,
    log_prior: np.ndarray,
    variances: np.ndarray,
    membership: np.ndarray,
    expected: np.ndarray,
) -> None:
    n_kinds, n_axes = centres.shape
    within, gene_noise, read_noise = variances[0], variances[1], variances[2]
    precision = np.empty(n_axes)
    for cell in range(len(scores)):
        own, belief, centre = scores[cell], membership[cell], expected[cell]
        for axis in range(n_axes):
            precision[axis] = 1 / (within[axis] + gene_noise[axis] + read_noise[axis] * per_read[cell])
        top, total = -np.inf, 0.0
        for kind in range(n_kinds):
            distance = 0.0
            for axis in range(n_axes):
                gap = own[axis] - centres[kind, axis]
                distance += precision[axis] * gap * gap
            belief[kind] = log_prior[kind] - distance / 2
            top = max(top, belief[kind])
        for kind in range(n_kinds):
            belief[kind] = np.exp(max(belief[kind] - top, -50))
            total += belief[kind]
        for kind in range(n_kinds):
            belief[kind] = share = belief[kind] / total
            for axis in range(n_axes):
                centre[axis] += share * centres[kind, axis]
        for axis in range(n_axes):
            centre[axis] += (own[axis] - centre[axis]) * within[axis] * precision[axis]
