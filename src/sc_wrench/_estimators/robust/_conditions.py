"""Genes changed by a condition that nobody labelled and that cuts across the clusters, such as a treatment.

Clusters follow the largest differences, which in real data are between types. A condition shows instead as a direction
in which the cells fall in two, and between whose halves most genes did not change at all.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from ._mode import compare_parts
from ._profiles import add_moments, from_moments

if TYPE_CHECKING:
    from ..._counts import Block, Counts

CANDIDATES = 4
CELLS_PER_AXIS = 5  # with fewer, some direction parts any cells in two
STEPS, STEEPNESS = 10, 2.0
LEAST_CELLS = 3
SAME_SPLIT = 0.8  # the correlation above which two searches have found one split
CLEAR_MAJORITY = 0.6  # of unchanged genes; below it the mode may lie on the changed ones


def stable_genes(sample: Counts, scores: np.ndarray) -> np.ndarray:
    """Give each gene its chance of having changed across none of the cleanest splits of the embedded cells."""
    stable, halves = np.ones(sample.n_genes, np.float32), _cleanest_splits(scores)
    if not halves.size:
        return stable
    moments = sample.sum(_add_halves, (halves.shape[1], 2, sample.n_genes, 2), halves)
    for half, of_half in zip(halves.T, moments, strict=True):
        parts = [
            from_moments(m, sample.depth[h], np.ones(h.sum())) for m, h in zip(of_half, (half, ~half), strict=True)
        ]
        for comparison, unchanged in compare_parts(parts):
            if comparison.unchanged_share > CLEAR_MAJORITY:
                np.minimum(stable, unchanged, out=stable)
    return stable


def _cleanest_splits(scores: np.ndarray) -> np.ndarray:
    """Run soft two-means on the whitened scores, from each axis. Returns cells × splits."""
    n_cells = len(scores)
    axes = scores[:, : n_cells // CELLS_PER_AXIS]
    position = white = (np.linalg.qr(axes - axes.mean(axis=0))[0] * np.sqrt(n_cells)).astype(np.float32)
    for _ in range(STEPS):
        side = np.tanh(STEEPNESS * position)
        direction, imbalance = white.T @ side / n_cells, side.mean(axis=0)
        length = np.linalg.norm(direction, axis=0)
        position = white @ (direction / length) + length * imbalance / (1 - imbalance**2)  # from the means' midpoint
    halves = position > 0
    halves = halves[:, np.minimum(halves.sum(axis=0), (~halves).sum(axis=0)) >= LEAST_CELLS]
    standard = (halves - halves.mean(axis=0)) / halves.std(axis=0)
    alike = np.abs(standard.T @ standard) > SAME_SPLIT * n_cells
    chosen: list[int] = []
    for split in np.argsort(-np.square(white.T @ standard).sum(axis=0)):
        if not alike[split, chosen].any():
            chosen.append(split)
    return halves[:, chosen[:CANDIDATES]]


def _add_halves(block: Block, moments: np.ndarray, halves: np.ndarray) -> None:
    for half, of_half in zip(halves.T, moments, strict=True):
        add_moments(block, of_half[0], block.depth, half.astype(float))
        add_moments(block, of_half[1], block.depth, (~half).astype(float))
