"""The sampled cells' shares of the abundant genes, as a sparse table that dense ones multiply.

On blood cells these products take under half the time of SciPy's, or of BLAS on a dense copy.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..._counts import Block
from ..._counts._block import frozen
from ..._jit import kernel
from . import _lanes as lanes
from ._lanes import LANES
from ._sums import FREE_COUNTS, moments

WIDTH = 2 * LANES  # the dense columns that one sweep serves


class Shares(NamedTuple):
    """Cells × genes: the `capped` counts over each cell's `size`."""

    capped: Block
    size: np.ndarray
    n_genes: int

    @classmethod
    def of(cls, block: Block, genes: np.ndarray, caps: np.ndarray, size: np.ndarray) -> Shares:
        """Keep the genes of a mask."""
        column = np.where(genes, np.cumsum(genes) - 1, -1).astype(np.int32)
        indptr, indices = np.zeros_like(block.indptr), np.empty(block.indptr[-1], np.uint32)
        data = np.empty(len(indices), np.float32)
        _select_capped(*block, column, caps, indptr, indices, data)
        return cls(Block(*frozen(indptr, indices[: indptr[-1]], data[: indptr[-1]], block.depth)), size, genes.sum())

    def moments(self, weight: np.ndarray) -> np.ndarray:
        """Return each gene's weighted sums of shares and of their squares."""
        return moments(self.capped, self.n_genes, self.size, weight, less=0)

    def project(self, directions: np.ndarray) -> np.ndarray:
        """Return `shares @ directions`."""
        return self._product(directions, len(self.size), transposed=False) / self.size[:, None]

    def pool(self, weights: np.ndarray) -> np.ndarray:
        """Return `weights.T @ shares`."""
        return np.ascontiguousarray(self._product(weights / self.size[:, None], self.n_genes, transposed=True).T)

    def pool_groups(self, codes: np.ndarray, weight: np.ndarray) -> np.ndarray:
        """Add each cell's weighted shares to its group's row."""
        total = np.zeros((codes.max() + 1, self.n_genes), np.float32)
        _add_rows(*self.capped[:3], codes, weight / self.size, total)
        return total

    def _product(self, dense: np.ndarray, n_rows: int, *, transposed: bool) -> np.ndarray:
        result = np.empty((n_rows, dense.shape[1]), np.float32)
        for first in range(0, dense.shape[1], WIDTH):
            part = dense[:, first : first + WIDTH]
            given, total = lanes.blank(len(dense), WIDTH), lanes.blank(n_rows, WIDTH)
            given[:, : part.shape[1]] = part
            (_scatter if transposed else _gather)(*self.capped[:3], given, total)
            result[:, first : first + WIDTH] = total[:, : part.shape[1]]
        return result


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


@kernel
def _add_rows(
    indptr: np.ndarray, indices: np.ndarray, data: np.ndarray, codes: np.ndarray, scale: np.ndarray, total: np.ndarray
) -> None:
    for row in range(len(codes)):
        sums, factor = total[codes[row]], scale[row]
        for k in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            sums[indices[k]] += factor * data[k]
