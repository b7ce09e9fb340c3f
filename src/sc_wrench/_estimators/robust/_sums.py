"""The loops over counts: moments of each gene, and weighted sums of each cell."""

from __future__ import annotations

from functools import reduce
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from ..._jit import kernel
from ..._threads import over_lines
from . import _lanes as lanes
from ._constants import CAP
from ._lanes import LANES

if TYPE_CHECKING:
    from collections.abc import Callable

    from ..._counts import Block

T = TypeVar("T")

ENTRIES_PER_RUN = 2**20
_, FREE_COUNTS, FREE_SHARE = CAP

# Factors for each cell reach the kernels as arrays: the compiler would move a division into the inner loop.


def in_runs(work: Callable[[slice, np.ndarray], T], block: Block, n_jobs: int | None) -> list[T]:
    """Call `work(rows, their indptr)` on runs of rows that the data alone decide, so that threads change no sum."""
    return list(over_lines(work, block.indptr, ENTRIES_PER_RUN, n_jobs))


def moments(
    block: Block, n_genes: int, size: np.ndarray, weight: np.ndarray, n_jobs: int | None, less: float = 1
) -> np.ndarray:
    """Sum each gene's weighted y / s, and y (y - less) / s². Less 1, that leaves sampling noise out of the square."""
    of_counts, of_squares = weight / size, weight / size**2

    def add(rows: slice, indptr: np.ndarray) -> np.ndarray:
        total = np.zeros(n_genes, complex)  # two sums in one addition
        _add_moments(indptr, block.indices, block.data, of_counts[rows], of_squares[rows], float(less), total)
        return total

    total = reduce(np.add, in_runs(add, block, n_jobs))
    return np.array([total.real, total.imag])


def weighted_total(block: Block, weights: np.ndarray, n_jobs: int | None) -> np.ndarray:
    """Sum each cell's counts, with a weight for each gene."""
    return np.concatenate(in_runs(lambda _, edges: _weighted_total(edges, *block[1:3], weights), block, n_jobs))


def weighted_sums(block: Block, weights: np.ndarray, caps: np.ndarray) -> np.ndarray:
    """Multiply each cell's capped counts, over its depth, by genes × `LANES` weights."""
    if weights.shape != (len(caps), LANES):  # the loop does not check its bounds
        raise ValueError(f"The model is damaged: its weights have the shape {weights.shape}. Fit it again.")
    per_read = (1 / np.where(block.depth > 0, block.depth, 1)).astype(np.float32)
    free_share = np.zeros(LANES, np.float32)
    free_share[0] = FREE_SHARE
    weights, caps = np.ascontiguousarray(weights, np.float32), np.ascontiguousarray(caps, np.float32)
    sums = np.empty((len(per_read), LANES), np.float32)
    _weighted_sums(block.indptr, block.indices, block.data, per_read, weights, caps, free_share, sums)
    return sums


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
def _weighted_total(indptr: np.ndarray, indices: np.ndarray, data: np.ndarray, weights: np.ndarray) -> np.ndarray:
    totals = np.empty(len(indptr) - 1)
    for row in range(len(totals)):
        total = 0.0
        for k in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            total += data[k] * weights[indices[k]]
        totals[row] = total
    return totals


@kernel
def _weighted_sums(
    indptr: np.ndarray,
    indices: np.ndarray,
    data: np.ndarray,
    per_read: np.ndarray,
    weights: np.ndarray,
    caps: np.ndarray,
    free_share: np.ndarray,
    sums: np.ndarray,
) -> None:
    for row in range(len(sums)):
        scale = lanes.spread(per_read[row])
        slack = lanes.plus(lanes.spread(FREE_COUNTS * per_read[row]), lanes.load(free_share, 0))
        a = b = c = d = lanes.spread(0)  # taken in turn, so that no addition waits for the last
        for k in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            gene = indices[k]
            share = lanes.least(lanes.times(lanes.spread(data[k]), scale), lanes.plus(lanes.spread(caps[gene]), slack))
            a, b, c, d = b, c, d, lanes.plus(a, lanes.times(share, lanes.load(weights, gene)))
        lanes.store(sums, row, lanes.plus(lanes.plus(a, b), lanes.plus(c, d)))
