"""Bulk and pseudobulk libraries, which are deep enough for each to have a mode of its own.

A weighted sum follows a change that only one sample of a group has, such as an infiltrate. The mode does not.
"""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from ..._threads import in_threads
from ._mode import Comparison, Side, compare
from ._profiles import summarize

if TYPE_CHECKING:
    from collections.abc import Sequence

    from ..._counts import Block, Counts

# A typical library expects this many counts in each of this many genes, and detects all but this share of them.
# Single cells fail one test or the other, and their dropouts would tie the mode to depth.
WELL_COUNTED, LEAST_GENES, MOST_DROPOUT = 10.0, 2000, 0.005
SURELY_STABLE = 0.9  # other genes are left out: where a label hides two conditions, they would drag the mode
BY_CHANCE = 3.0  # standard errors


def library_corrections(
    sample: Counts, size: np.ndarray, members: Sequence[np.ndarray], stable: Sequence[np.ndarray]
) -> np.ndarray:
    """Return the factors that move each library to its mode against its group, and keep the groups' levels."""
    corrections = np.ones(len(size))
    for cells, of_group in zip(members, stable, strict=True):
        if len(cells) < 2 or np.median(sample.depth[cells]) < WELL_COUNTED * LEAST_GENES:
            continue
        block, of_cells = sample.block(cells), size[cells]
        profile = summarize(block, sample.n_genes, of_cells, of_cells.min() / of_cells)
        if _is_bulk(block, profile.proportions * np.median(of_cells)):
            group = Side.of(profile, np.where(of_group > SURELY_STABLE, 0, np.inf).astype(np.float32))
            against_group = partial(_compare_one, block, of_cells, group)
            corrections[cells] = _beyond_chance(list(in_threads(against_group, range(len(cells)), sample.n_jobs)))
    return corrections


def _is_bulk(block: Block, expected: np.ndarray) -> bool:
    common = (expected >= WELL_COUNTED) & (np.bincount(block.indices, minlength=len(expected)) >= len(block.depth) / 2)
    detected = np.add.reduceat(common[block.indices], block.indptr[:-1], dtype=np.int64)
    return bool(common.sum() >= LEAST_GENES and np.median(detected) >= (1 - MOST_DROPOUT) * common.sum())


def _compare_one(block: Block, size: np.ndarray, group: Side, cell: int) -> Comparison:
    alone = summarize(block, len(group.counts), size, np.ones(len(size)), slice(cell, cell + 1))
    return compare(Side.of(alone, group.variance), group)[0]


def _beyond_chance(comparisons: Sequence[Comparison]) -> np.ndarray:
    """Shrink the log ratios by the non-negative garrote: where chance explains them, the weighted sum is the better."""
    log_ratio, variance = np.array(comparisons).T[:2]
    away = log_ratio - np.median(log_ratio)
    corrections = np.exp(away * np.maximum(1 - BY_CHANCE**2 * variance / (away**2 + 1e-30), 0))
    return corrections / corrections.mean()
