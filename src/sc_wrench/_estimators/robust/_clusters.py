"""Groups for cells that have no labels. They need only be homogeneous, not be cell types."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from ..._labels import Groups
from ._embedding import Embedding, Residuals, embed, noise_edge
from ._profiles import add_moments, from_moments, typical_dispersion

if TYPE_CHECKING:
    from ..._counts import Block, Counts

MAX_COMPONENTS = 32
LEAST_GAIN = 0.01  # of all variance
GAP = 0.8  # the share of an axis's variance that a cut explains: 0.64 for a normal, 0.75 for a uniform spread
LLOYD_STEPS = 10
BLURRED = 0.15  # the share of the embedded variance left within clusters at which their borders mean little


@dataclass(frozen=True)
class Clusters:
    """Centres in an embedding, the largest cluster first."""

    residuals: Residuals | None = None
    embedding: Embedding | None = None
    centres: np.ndarray | None = None
    blur: float = 0.0  # 0 where the clusters hold all of the cells' differences, 1 where they cut up a continuum

    def assign(self, block: Block) -> np.ndarray:
        """Give each cell the nearest cluster, and an empty cell the first."""
        if self.residuals is None or self.embedding is None or self.centres is None:
            return np.zeros(len(block.depth), np.int64)
        return np.where(block.depth > 0, _nearest(self.embedding(self.residuals(block)), self.centres), 0)


def find_clusters(sample: Counts) -> tuple[Clusters, list[np.ndarray]]:
    """Cluster the sample; return the rule for other cells, and the members of each cluster."""
    moments = sample.sum(_add_plain_moments, (sample.n_genes, 2))
    filled = np.flatnonzero(sample.depth)
    if len(filled) < 3:
        return Clusters(), [filled]
    profile = from_moments(moments, sample.depth[filled], np.ones(len(filled)))
    residuals = Residuals.of(profile, typical_dispersion([profile]))
    table = sample.take(filled).map(residuals)
    embedding = embed(table, residuals.proportions, MAX_COMPONENTS, sample.n_jobs)
    if not len(embedding.loadings):
        return Clusters(), [filled]

    scores, weights = embedding(table), _precisions(table)
    codes = np.empty(len(filled), np.int64)
    for code, cells in enumerate(bisect(embedding, table)):
        codes[cells] = code
    for _ in range(LLOYD_STEPS):
        present = np.flatnonzero(sizes := np.bincount(codes))
        sums = np.column_stack([np.bincount(codes, weights * score) for score in scores.T])
        present = present[np.argsort(-sizes[present], kind="stable")]
        centres = sums[present] / np.bincount(codes, weights)[present, None]
        codes, earlier = _nearest(scores, centres), codes
        if np.array_equal(codes, earlier):
            break
    within = np.average(np.square(scores - centres[codes]).sum(axis=1), weights=weights)
    overall = np.average(np.square(scores - np.average(scores, axis=0, weights=weights)).sum(axis=1), weights=weights)
    present, codes = np.unique(codes, return_inverse=True)
    members = Groups(codes, present).members()
    return Clusters(residuals, embedding, centres[present], min(within / overall / BLURRED, 1.0)), [
        filled[cells] for cells in members
    ]


def _add_plain_moments(block: Block, moments: np.ndarray) -> None:
    add_moments(block, moments, block.depth, np.ones(len(block.depth)))


def _nearest(scores: np.ndarray, centres: np.ndarray) -> np.ndarray:
    return (np.einsum("jk,ck->jc", scores, centres) - np.square(centres).sum(axis=1) / 2).argmax(axis=1)


def _precisions(residuals: np.ndarray) -> np.ndarray:
    return residuals[:, -1].astype(np.float64) ** 2


def bisect(embedding: Embedding, residuals: np.ndarray) -> list[np.ndarray]:
    """Cut clusters across their first axis while they vary by more than noise, then undo the cuts of no consequence.

    A cut through a continuum is arbitrary, and puts a step into the factors. It stays only if it explains much.
    """
    n_cells, (n_components, n_genes) = len(residuals), embedding.loadings.shape
    if not n_components:
        return [np.arange(n_cells)]
    scores, weights = embedding(residuals), _precisions(residuals)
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
        in_a_gap = gains.max() > (GAP + 1 / math.sqrt(len(cells))) * variances[-1] * len(cells)
        return parts if len(parts) > 2 or in_a_gap or gains.max() > LEAST_GAIN * n_cells * n_genes else [cells]

    return split(np.arange(n_cells))
