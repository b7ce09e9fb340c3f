"""Size factors that are weighted sums of a cell's counts."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from ..._jit import kernel

if TYPE_CHECKING:
    from ..._counts import Block

# A gene's term is cut off above this many times its expectation, plus this share of the depth, plus this many counts.
OUTLIER_FOLD, OUTLIER_SHARE, OUTLIER_COUNTS = 10.0, 0.02, 10.0


@kernel
def weighted_total(weights: np.ndarray, values: np.ndarray) -> float:
    """Take a dot product, added up in float64."""
    total = 0.0
    for gene in range(len(weights)):
        total += weights[gene] * values[gene]
    return total


@kernel
def unbiased(weights: np.ndarray, proportions: np.ndarray) -> np.ndarray:
    """Scale weights so that the weighted sum of counts has the size factor as its mean; NaN if it has no counts."""
    total = weighted_total(weights, proportions)
    scale, scaled = 1 / total if total > 1e-12 else np.nan, np.empty(len(weights), np.float32)
    for gene in range(len(weights)):
        scaled[gene] = weights[gene] * scale
    return scaled


def weighted_sums(block: Block, codes: np.ndarray, weights: np.ndarray, proportions: np.ndarray) -> np.ndarray:
    """Sum each cell's counts with the row of `weights` that its code picks, cutting off wild terms."""
    sums = np.empty(len(codes))
    _weighted_sums(*block, np.argsort(codes), np.array(codes, np.int64), weights, proportions, sums)
    return sums


def disagreement(block: Block, size: np.ndarray, proportions: np.ndarray, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Compare two weightings: their squared relative differences, and what independent genes would give."""
    contrast = unbiased(a, proportions) - unbiased(b, proportions)
    if len(size) < 2 or np.isnan(contrast[0]):
        return np.zeros(2)
    return np.array(_contrast(block.indptr, block.indices, block.data, size, contrast, proportions))


@kernel
def _weighted_sums(
    indptr: np.ndarray,
    indices: np.ndarray,
    data: np.ndarray,
    depth: np.ndarray,
    order: np.ndarray,
    codes: np.ndarray,
    weights: np.ndarray,
    proportions: np.ndarray,
    sums: np.ndarray,
) -> None:
    for row in order:  # by group, so that its weights stay in the cache
        genes, values = indices[indptr[row] : indptr[row + 1]], data[indptr[row] : indptr[row + 1]]
        weight, allowance = weights[codes[row]], OUTLIER_SHARE * depth[row] + OUTLIER_COUNTS
        total, any_large = 0.0, np.uint32(0)
        for k in range(len(values)):
            term = weight[genes[k]] * values[k]
            total += term
            any_large |= np.uint32(term > np.float32(allowance))
        if any_large:
            for k in range(len(values)):
                term = weight[genes[k]] * values[k]
                if term > allowance:
                    expected = weight[genes[k]] * proportions[codes[row], genes[k]] * depth[row]
                    total -= max(term - allowance - OUTLIER_FOLD * expected, 0.0)
        sums[row] = total


@kernel
def _contrast(
    indptr: np.ndarray,
    indices: np.ndarray,
    data: np.ndarray,
    size: np.ndarray,
    contrast: np.ndarray,
    proportions: np.ndarray,
) -> tuple[float, float]:
    """Sum the squares of the cells' contrasts, and those of their single terms' deviations, zeros included."""
    observed = expected = 0.0
    for gene in range(len(contrast)):
        expected += len(size) * np.float64(contrast[gene] * proportions[gene]) ** 2
    for row in range(len(size)):
        scale, difference = 1 / size[row], 0.0
        for k in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            weight = contrast[indices[k]]
            term = weight * data[k] * scale
            difference += term
            expected += term * (term - 2 * (weight * proportions[indices[k]]))
        observed += difference**2
    return observed, max(expected, 0.0)
