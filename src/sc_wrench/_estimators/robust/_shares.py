"""The sampled cells' shares of the abundant genes, as a sparse table that dense ones multiply.

On blood cells these products take under half the time of SciPy's, or of BLAS on a dense copy.
"""

from __future__ import annotations

from functools import reduce
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ..._counts import Block, add_rows, frozen
from ..._jit import kernel
from . import _lanes as lanes
from ._lanes import LANES
from ._sums import FREE_COUNTS, in_runs, moments

if TYPE_CHECKING:
    from collections.abc import Callable

WIDTH = 2 * LANES  # the dense columns that one sweep serves


class Shares(NamedTuple):
    """Cells × genes: the `capped` counts over each cell's `size`."""

    capped: Block
    size: np.ndarray
    n_genes: int
    n_jobs: int | None

    @classmethod
    def of(cls, block: Block, genes: np.ndarray, caps: np.ndarray, size: np.ndarray, n_jobs: int | None) -> Shares:
        """Keep the genes of a mask."""
        column = np.where(genes, np.cumsum(genes) - 1, -1).astype(np.int32)
        indptr, indices = np.zeros_like(block.indptr), np.empty(block.indptr[-1], np.uint32)
        data = np.empty(len(indices), np.float32)
        _select_capped(*block, column, caps, indptr, indices, data)
        capped = Block(*frozen(indptr, indices[: indptr[-1]], data[: indptr[-1]], block.depth))
        return cls(capped, size, genes.sum(), n_jobs)

    def moments(self, weight: np.ndarray) -> np.ndarray:
        """Return each gene's weighted sums of shares and of their squares."""
        return moments(self.capped, self.n_genes, self.size, weight, self.n_jobs, less=0)

    def project(self, directions: np.ndarray) -> np.ndarray:
        """Return `shares @ directions`."""
        return _by_panels(self._gather, directions) / self.size[:, None]

    def pool(self, weights: np.ndarray) -> np.ndarray:
        """Return `weights.T @ shares`."""
        return np.ascontiguousarray(_by_panels(self._scatter, weights / self.size[:, None]).T)

    def pool_groups(self, codes: np.ndarray, weight: np.ndarray) -> np.ndarray:
        """Add each cell's weighted shares to its group's row."""
        total = np.zeros((codes.max() + 1, self.n_genes), np.float32)
        add_rows(self.capped, total, codes, weight / self.size)
        return total

    def _gather(self, by_gene: np.ndarray) -> np.ndarray:
        total = lanes.blank(len(self.size), WIDTH)
        in_runs(lambda rows, edges: _gather(edges, *self.capped[1:3], by_gene, total[rows]), self.capped, self.n_jobs)
        return total

    def _scatter(self, by_cell: np.ndarray) -> np.ndarray:
        def add(rows: slice, indptr: np.ndarray) -> np.ndarray:
            total = lanes.blank(self.n_genes, WIDTH)
            _scatter(indptr, self.capped.indices, self.capped.data, by_cell[rows], total)
            return total

        return reduce(np.add, in_runs(add, self.capped, self.n_jobs))


def _by_panels(product: Callable[[np.ndarray], np.ndarray], dense: np.ndarray) -> np.ndarray:
    """Multiply `WIDTH` columns at a time."""
    results = []
    for part in np.hsplit(dense, range(WIDTH, dense.shape[1], WIDTH)):
        panel = lanes.blank(len(dense), WIDTH)
        panel[:, : part.shape[1]] = part
        results.append(product(panel)[:, : part.shape[1]])
    return np.hstack(results)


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
            new_indices[size], new_data[size] = place, min(data[k], caps[gene] * reads + FREE_COUNTS)
            size += np.uint64(place >= 0)
        new_indptr[row + 1] = size


@kernel
def _gather(indptr: np.ndarray, indices: np.ndarray, data: np.ndarray, by_gene: np.ndarray, total: np.ndarray) -> None:
    for row in range(len(total)):
        low = high = lanes.spread(0)
        for k in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            value, at = lanes.spread(data[k]), 2 * indices[k]
            low = lanes.plus(low, lanes.times(value, lanes.load(by_gene, at)))
            high = lanes.plus(high, lanes.times(value, lanes.load(by_gene, at + 1)))
        lanes.store(total, 2 * row, low)
        lanes.store(total, 2 * row + 1, high)


@kernel
def _scatter(indptr: np.ndarray, indices: np.ndarray, data: np.ndarray, by_cell: np.ndarray, total: np.ndarray) -> None:
    for row in range(len(by_cell)):
        low, high = lanes.load(by_cell, 2 * row), lanes.load(by_cell, 2 * row + 1)
        for k in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            value, at = lanes.spread(data[k]), 2 * indices[k]
            lanes.store(total, at, lanes.plus(lanes.load(total, at), lanes.times(value, low)))
            lanes.store(total, at + 1, lanes.plus(lanes.load(total, at + 1), lanes.times(value, high)))
