"""The trimmed mean of M values (Robinson and Oshlack 2010), with edgeR's default settings."""

from __future__ import annotations

import math
from functools import partial

import numpy as np

from .._counts import Block, Counts, gene_totals
from .._jit import kernel
from .._labels import Groups
from ._estimate import Estimate, on_filled_cells, require_genes
from ._order import order_statistics

RATIO_TRIM = 0.3
ABUNDANCE_TRIM = 0.05
TABULATED_PAIRS = 32  # pairs of counts below this have their logarithms taken once in a cell


@on_filled_cells
def estimate(counts: Counts, groups: Groups, rng: np.random.Generator) -> Estimate:
    """Average each cell's log ratios to one reference cell, by precision, without the extreme genes."""
    reference = gene_totals(counts.take(np.array([_reference_cell(counts)])), Groups.one(1))[0]
    log2_factor, n_shared = counts.map(partial(_trimmed_means, reference=reference)).T
    require_genes(counts, n_shared, "tmm", "shared with the reference library")
    return Estimate(counts.depth * 2**log2_factor)


def _reference_cell(counts: Counts) -> int:
    """Pick the cell whose upper quartile is most typical or, where most are zero, the largest sum of square roots."""
    n_detected = int(np.count_nonzero(gene_totals(counts, Groups.one(counts.n_cells))))
    quartile, roots = counts.map(partial(_quartiles_and_roots, n_detected=n_detected)).T
    share = quartile / counts.depth
    return int(np.argmin(np.abs(share - share.mean())) if np.median(share) > 0 else np.argmax(roots))


def _quartiles_and_roots(block: Block, n_detected: int) -> np.ndarray:
    result = np.empty((len(block.depth), 2))
    _describe_rows(block.indptr, block.data, n_detected, np.empty(block.longest_row), result)
    return result


def _trimmed_means(block: Block, reference: np.ndarray) -> np.ndarray:
    result = np.empty((len(block.depth), 2))
    scratch = np.empty((4, block.longest_row)), np.empty((TABULATED_PAIRS**2, 4))
    _trim_rows(*block, reference, reference.sum(), *scratch, result)
    return result


@kernel
def _describe_rows(
    indptr: np.ndarray, data: np.ndarray, n_detected: int, scratch: np.ndarray, result: np.ndarray
) -> None:
    position = 0.75 * (n_detected - 1)
    fraction = position - int(position)
    for row in range(len(result)):
        values = data[indptr[row] : indptr[row + 1]]
        roots = 0.0
        for k in range(len(values)):
            scratch[k] = values[k]
            roots += math.sqrt(np.float64(values[k]))
        rank = int(position) - (n_detected - len(values))
        low = high = 0.0
        if rank >= -1:
            low, high = order_statistics(scratch[: len(values)], max(rank, 0))
        if rank == -1:
            low, high = 0.0, low
        result[row, 0], result[row, 1] = low + fraction * (high - low) if fraction else low, roots


@kernel
def _trim_rows(
    indptr: np.ndarray,
    indices: np.ndarray,
    data: np.ndarray,
    depth: np.ndarray,
    reference: np.ndarray,
    reference_depth: float,
    scratch: np.ndarray,
    remembered: np.ndarray,
    result: np.ndarray,
) -> None:
    """Write each row's trimmed mean, and the number of genes that it shares with the reference."""
    ratios, abundances, weights, spare = scratch[0], scratch[1], scratch[2], scratch[3]
    for pair in range(len(remembered)):
        remembered[pair, 0] = -1
    for row in range(len(result)):
        size = np.uint64(0)
        for k in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            ratios[size], abundances[size] = data[k], reference[indices[k]]
            size += np.uint64(reference[indices[k]] > 0)
        for k in range(size):
            count, other = ratios[k], abundances[k]
            i, j = np.uint32(min(count, TABULATED_PAIRS - 1)), np.uint32(min(other, TABULATED_PAIRS - 1))
            # Slot 0 is no pair of positive counts, and serves all that are not remembered.
            slot = np.uint32(i * TABULATED_PAIRS + j if (i == count) & (j == other) else 0)
            if slot == 0 or remembered[slot, 0] != row:
                # Rounding decides which ratios tie, so these must stay ratios of shares to agree with edgeR.
                share, other_share = count / depth[row], other / reference_depth
                remembered[slot, 0] = row
                remembered[slot, 1] = np.log2(share / other_share)
                remembered[slot, 2] = np.log2(share) + np.log2(other_share)
                remembered[slot, 3] = 1 / max((1 - share) / count + (1 - other_share) / other, 1e-300)
            ratios[k], abundances[k], weights[k] = remembered[slot, 1], remembered[slot, 2], remembered[slot, 3]
        _trim(ratios[:size], RATIO_TRIM, weights, spare)
        _trim(abundances[:size], ABUNDANCE_TRIM, weights, spare)
        weighted = total = 0.0
        for k in range(size):
            weighted += weights[k] * ratios[k]
            total += weights[k]
        result[row, 0], result[row, 1] = weighted / total if total else 0.0, size


@kernel
def _trim(values: np.ndarray, share: float, weights: np.ndarray, spare: np.ndarray) -> None:
    """Zero the weights of a share of the values at each end. Tied values go or stay together, by their mean rank."""
    size = len(values)
    n_cut = int(size * share)
    for end in range(2 if n_cut else 0):
        sign = 1.0 - 2 * end
        for k in range(size):
            spare[k] = sign * values[k]
        edge = order_statistics(spare[:size], n_cut)[0]
        below = through = 0
        for k in range(size):
            below += sign * values[k] < edge
            through += sign * values[k] <= edge
        edge_stays = below + through - 1 >= 2 * n_cut
        for k in range(size):
            weights[k] *= (sign * values[k] > edge) | (edge_stays & (sign * values[k] == edge))
