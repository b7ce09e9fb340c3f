"""Groups for cells that have no labels. They need only be homogeneous, not be cell types."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from scipy.special import softmax

from ..._labels import Groups
from ._embedding import Embedded, Embedding, Residuals, embed, noise_edge
from ._profiles import add_moments, from_moments, typical_dispersion

if TYPE_CHECKING:
    from ..._counts import Block, Counts

MAX_COMPONENTS = 32
LEAST_GAIN = 0.01  # of all variance
GAP = 0.8  # the share of an axis's variance that a cut explains: 0.64 for a normal, 0.75 for a uniform spread
GAP_BY_CHANCE = 0.3  # and how much more it may explain by chance, times the root of the number of cells
LLOYD_STEPS = 10
BORDER = 0.2  # the variance of the soft borders, as a share of that within the clusters
BLURRED = 0.15  # the share of the embedded variance left within clusters at which their borders mean little


@dataclass(frozen=True)
class Clusters:
    """Centres in an embedding, the largest cluster first."""

    residuals: Residuals
    embedding: Embedding
    centres: np.ndarray
    within: float  # the mean squared distance of a cell from its centre
    overall: float  # and from the centre of all cells

    @property
    def blur(self) -> float:
        """0 where the clusters hold all of the cells' differences, and 1 where they cut up a continuum."""
        return min(self.within / self.overall / BLURRED, 1.0)

    def memberships(self, block: Block) -> np.ndarray:
        """Share each cell out among the clusters that are near it. An empty cell goes to the first."""
        nearness = _nearness(self.embedding(self.residuals(block)), self.centres) * (block.depth > 0)[:, None]
        return softmax(nearness / (BORDER * self.within + 1e-30), axis=1)


def find_clusters(sample: Counts) -> tuple[Clusters, list[np.ndarray], np.ndarray] | None:
    """Return the rule for any cell, the clusters' members and the cells' scores; None if there is only noise."""
    profile = from_moments(sample.sum(_add_plain_moments, (sample.n_genes, 2)), sample.depth, np.ones(sample.n_cells))
    residuals = Residuals.of(profile, typical_dispersion([profile]))
    embedded = embedding, scores, weights = embed(
        sample.map(residuals), residuals.proportions, MAX_COMPONENTS, sample.n_jobs
    )
    if not len(embedding.loadings):
        return None

    codes = np.empty(sample.n_cells, np.int64)
    for code, cells in enumerate(bisect(embedded)):
        codes[cells] = code
    for _ in range(LLOYD_STEPS):
        present = np.flatnonzero(sizes := np.bincount(codes))
        sums = np.column_stack([np.bincount(codes, weights * score) for score in scores.T])
        present = present[np.argsort(-sizes[present], kind="stable")]
        centres = sums[present] / np.bincount(codes, weights)[present, None]
        codes, earlier = _nearness(scores, centres).argmax(axis=1), codes
        if np.array_equal(codes, earlier):
            break
    within, overall = (
        float(np.average(np.square(scores - centre).sum(axis=1), weights=weights))
        for centre in (centres[codes], np.average(scores, axis=0, weights=weights))
    )
    present, codes = np.unique(codes, return_inverse=True)
    return Clusters(residuals, embedding, centres[present], within, overall), Groups.numbered(codes).members(), scores


def _add_plain_moments(block: Block, moments: np.ndarray) -> None:
    add_moments(block, moments, block.depth, np.ones(len(block.depth)))


def _nearness(scores: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """Return minus half the squared distances, apart from a constant for each cell."""
    return np.einsum("jk,ck->jc", scores, centres) - np.square(centres).sum(axis=1) / 2


def bisect(embedded: Embedded) -> list[np.ndarray]:
    """Cut clusters across their first axis while they vary by more than noise, then undo the cuts of no consequence.

    A cut through a continuum is arbitrary, and puts a step into the factors. It stays only if it explains much.
    """
    embedding, scores, weights = embedded
    n_cells, (n_components, n_genes) = len(scores), embedding.loadings.shape
    if not n_components:
        return [np.arange(n_cells)]
    smallest = math.ceil(math.sqrt(n_cells) / 3)

    def split(cells: np.ndarray) -> list[np.ndarray]:
        if len(cells) < 2 * smallest:
            return [cells]
        weight = weights[cells]
        centred = scores[cells] - np.average(scores[cells], axis=0, weights=weight)
        variances, axes = np.linalg.eigh((centred.T * weight) @ centred / len(cells))
        edge = noise_edge(embedding.noise, n_genes, n_cells, extra=math.sqrt((n_components - 1) / len(cells)))
        if variances[-1] < edge:
            return [cells]
        position = centred @ axes[:, -1]
        order = np.argsort(position)
        allowed = slice(smallest - 1, len(cells) - smallest)
        left, moment = np.cumsum(weight[order])[allowed], np.cumsum((weight * position)[order])[allowed]
        gains = moment**2 * weight.sum() / (left * (weight.sum() - left))
        parts = [part for half in np.split(cells[order], [gains.argmax() + smallest]) for part in split(half)]
        in_a_gap = gains.max() > (GAP + GAP_BY_CHANCE / math.sqrt(len(cells))) * variances[-1] * len(cells)
        return parts if len(parts) > 2 or in_a_gap or gains.max() > LEAST_GAIN * n_cells * n_genes else [cells]

    return split(np.arange(n_cells))
