"""Size factors that are weighted sums of a cell's counts."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from ..._jit import kernel

if TYPE_CHECKING:
    from ..._counts import Block

# A gene's term is cut off above this many times its expectation, plus this share of the depth, plus this many counts.
OUTLIER_FOLD, OUTLIER_SHARE, OUTLIER_COUNTS = 10.0, 0.02, 10.0


def unbiased(weights: np.ndarray, proportions: np.ndarray) -> np.ndarray:
    """Scale weights so that the weighted sum of counts has the size factor as its mean."""
    return (weights / (weights * proportions).sum(dtype=np.float64)).astype(np.float32)


def weighted_sums(block: Block, codes: np.ndarray, weights: np.ndarray, proportions: np.ndarray) -> np.ndarray:
    """Sum each cell's counts with the row of `weights` that its code picks, cutting off wild terms."""
    sums = np.empty(len(codes))
    _weighted_sums(*block, np.array(codes, np.int64), weights, proportions, sums)
    return sums


def disagreement(block: Block, size: np.ndarray, proportions: np.ndarray, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Compare two weightings: their squared relative difference over the cells, and what independent genes would give."""
    if len(size) < 2 or min((a * proportions).sum(), (b * proportions).sum()) < 1e-12:
        return np.zeros(2)
    contrast = unbiased(a, proportions) - unbiased(b, proportions)
    terms = np.column_stack([contrast, contrast * proportions])
    observed, expected = _contrast(block.indptr, block.indices, block.data, size, terms)
    return np.array([observed, max(expected + len(size) * np.square(terms[:, 1], dtype=np.float64).sum(), 0)])


@kernel
def _weighted_sums(
    indptr: np.ndarray,
    indices: np.ndarray,
    data: np.ndarray,
    depth: np.ndarray,
    codes: np.ndarray,
    weights: np.ndarray,
    proportions: np.ndarray,
    sums: np.ndarray,
) -> None:
    for row in range(len(codes)):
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
    indptr: np.ndarray, indices: np.ndarray, data: np.ndarray, size: np.ndarray, terms: np.ndarray
) -> tuple[float, float]:
    """Sum the squared contrasts, and the part of the genes' own squared deviations that nonzeros hold."""
    observed = expected = 0.0
    for row in range(len(size)):
        scale, difference = 1 / size[row], 0.0
        for k in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            term = terms[indices[k], 0] * data[k] * scale
            difference += term
            expected += term * (term - 2 * terms[indices[k], 1])
        observed += difference**2
    return observed, expected
