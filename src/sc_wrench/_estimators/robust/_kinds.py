"""Kinds of cells: clusters of scores, from which a shallow cell borrows what its own reads cannot show."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ._constants import LEAST_GAIN

if TYPE_CHECKING:
    from ._axes import Axes

STEPS = 4


class Kinds(NamedTuple):
    """A mixture of normals over the scores, the largest first. A cell's variance on each axis has three parts."""

    centres: np.ndarray
    frequencies: np.ndarray
    within: np.ndarray  # true differences within a kind
    gene_noise: np.ndarray
    read_noise: np.ndarray  # for one read

    def place(self, scores: np.ndarray, size: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the probability of each kind for each cell, and the expectation of its true scores (4)."""
        precision = 1 / (self.within + self.gene_noise + self.read_noise / size[:, None])
        support = (scores * precision) @ self.centres.T - precision @ (self.centres.T**2 / 2) + np.log(self.frequencies)
        membership = np.exp(np.maximum(support - support.max(axis=1, keepdims=True), -50))
        membership /= membership.sum(axis=1, keepdims=True)
        centre = membership @ self.centres
        return membership, centre + (scores - centre) * self.within * precision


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
    for _ in range(STEPS):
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
    if spreads.max(initial=0) < LEAST_GAIN:
        return [cells]
    position = centred @ directions[:, -1]
    order = np.argsort(position)
    left, moment = np.cumsum(weight[order])[:-1], np.cumsum((weight * position)[order])[:-1]
    at = np.argmax(moment**2 / (left * (weight.sum() - left) + 1e-12)) + 1
    return [part for half in np.split(cells[order], [at]) for part in _cut(half, points, cell_weight, noise)]
