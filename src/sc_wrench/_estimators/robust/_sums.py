"""The loops over counts. Factors for each cell reach them as arrays, lest a division move into the inner loop."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..._counts import Block, frozen
from ..._jit import kernel
from . import _lanes as lanes
from ._lanes import LANES

FREE_COUNTS = 3  # above every cap, so that counting noise is not trimmed


class Shares(NamedTuple):
    """Cells × genes, as a sparse table that dense ones multiply: the `capped` counts over each cell's `size`."""

    capped: Block
    size: np.ndarray
    n_genes: int

    @classmethod
    def of(cls, block: Block, genes: np.ndarray, caps: np.ndarray) -> Shares:
        """Keep the genes of a mask, as shares of the depth."""
        column = np.where(genes, np.cumsum(genes) - 1, -1).astype(np.int32)
        indptr, indices = np.zeros_like(block.indptr), np.empty(block.indptr[-1], np.uint32)
        data = np.empty(len(indices), np.float32)
        _select_capped(*block, column, caps, indptr, indices, data)
        capped = Block(*frozen(indptr, indices[: indptr[-1]], data[: indptr[-1]], block.depth))
        return cls(capped, block.depth, int(genes.sum()))

    def project(self, directions: np.ndarray) -> np.ndarray:
        """Return `shares @ directions`, for at most `LANES` directions."""
        sums = weighted_sums(self.capped, lanes.table(directions), np.ones(self.n_genes, np.float32))
        return sums[:, : directions.shape[1]] * (self.capped.depth / self.size)[:, None]

    def pool(self, weights: np.ndarray) -> np.ndarray:
        """Return `weights.T @ shares`."""
        pools = []
        for part in np.hsplit(weights / self.size[:, None], range(LANES, weights.shape[1], LANES)):
            total = lanes.table(np.zeros((self.n_genes, 0)))
            _scatter(*self.capped[:3], lanes.table(part), total)
            pools.append(total.T[: part.shape[1]])
        return np.vstack(pools)


def moments(block: Block, n_genes: int, size: np.ndarray, weight: np.ndarray, less: int) -> np.ndarray:
    """Sum each gene's weighted y / s, and y (y - less) / s². Less 1, that leaves counting noise out of the square."""
    total = np.zeros(n_genes, complex)  # two sums in one addition
    _add_moments(*block[:3], weight / size, weight / size**2, float(less), total)
    return np.array([total.real, total.imag])


def weighted_total(block: Block, weights: np.ndarray, caps: np.ndarray) -> np.ndarray:
    """Sum each cell's capped counts, with a weight for each gene."""
    totals = np.empty(len(block.depth))
    _weighted_total(*block, weights.astype(np.float64), caps.astype(np.float32), totals)
    return totals


def weighted_sums(block: Block, weights: np.ndarray, caps: np.ndarray) -> np.ndarray:
    """Multiply each cell's capped counts, over its depth, by a genes × `LANES` table of weights."""
    if weights.shape != (len(caps), LANES):  # the loop does not check its bounds
        raise ValueError(f"The model is damaged: its weights have the shape {weights.shape}. Fit it again.")
    per_read = (1 / np.where(block.depth > 0, block.depth, 1)).astype(np.float32)
    sums = np.empty((len(per_read), LANES), np.float32)
    weights, caps = frozen(np.asarray(weights, np.float32), np.asarray(caps, np.float32))
    _weighted_sums(*block[:3], per_read, weights, caps, sums)
    return sums


@kernel
def _select_capped(
    indptr: np.ndarray,
    indices: np.ndarray,
    data: np.ndarray,
    depth: np.ndarray,
    column: np.ndarray,
    caps: np.ndarray,
    new_indptr: np.ndarray,
    new_indices: np.ndarray,
    new_data: np.ndarray,
) -> None:
    size = np.uint64(0)
    for row in range(len(depth)):
        reads = depth[row]
        for k in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            gene = indices[k]
            place = column[gene]
            new_indices[size], new_data[size] = np.uint32(place), min(data[k], caps[gene] * reads + FREE_COUNTS)
            size += np.uint64(place >= 0)
        new_indptr[row + 1] = size


@kernel
def _add_moments(
    indptr: np.ndarray,
    indices: np.ndarray,
    data: np.ndarray,
    of_counts: np.ndarray,
    of_squares: np.ndarray,
    less: float,
    total: np.ndarray,
) -> None:
    for row in range(len(of_counts)):
        first, second = of_counts[row], of_squares[row]
        for k in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            count = np.float64(data[k])
            total[indices[k]] += complex(count * first, count * (count - less) * second)


@kernel
def _weighted_total(
    indptr: np.ndarray,
    indices: np.ndarray,
    data: np.ndarray,
    depth: np.ndarray,
    weights: np.ndarray,
    caps: np.ndarray,
    totals: np.ndarray,
) -> None:
    for row in range(len(totals)):
        total, reads = 0.0, depth[row]
        for k in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            total += min(data[k], caps[indices[k]] * reads + FREE_COUNTS) * weights[indices[k]]
        totals[row] = total


@kernel
def _weighted_sums(
    indptr: np.ndarray,
    indices: np.ndarray,
    data: np.ndarray,
    per_read: np.ndarray,
    weights: np.ndarray,
    caps: np.ndarray,
    sums: np.ndarray,
) -> None:
    for row in range(len(sums)):
        scale, free = per_read[row], np.float32(FREE_COUNTS) * per_read[row]
        a = b = c = d = lanes.zeros()  # taken in turn, so that no addition waits for the last
        for k in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            gene = indices[k]
            share = min(np.float32(data[k]) * scale, caps[gene] + free)
            a, b, c, d = b, c, d, lanes.add_times(a, share, lanes.load(weights, gene))
        lanes.store(sums, row, lanes.add_times(lanes.add_times(a, 1, b), 1, lanes.add_times(c, 1, d)))


@kernel
def _scatter(indptr: np.ndarray, indices: np.ndarray, data: np.ndarray, by_cell: np.ndarray, total: np.ndarray) -> None:
    for row in range(len(by_cell)):
        weights = lanes.load(by_cell, row)
        for k in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            gene = indices[k]
            lanes.store(total, gene, lanes.add_times(lanes.load(total, gene), data[k], weights))
