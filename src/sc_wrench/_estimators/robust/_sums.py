"""The loops over counts: moments of each gene, pooled shares, and weighted sums of each cell."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from ..._jit import kernel
from ._constants import CAP

if TYPE_CHECKING:
    from ..._counts import Block

LANES = 16  # one cache line of float32 for each gene
_, FREE_COUNTS, FREE_SHARE = CAP


def moments(block: Block, n_genes: int, size: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """Sum each gene's weighted y / s, and y (y - 1) / s², which leaves sampling noise out of the square."""
    total = np.zeros((n_genes, 2))
    _add_moments(block.indptr, block.indices, block.data, size, weight, total)
    return total.T


def share_table(block: Block, genes: np.ndarray, caps: np.ndarray, rows: np.ndarray, scale: np.ndarray) -> np.ndarray:
    """Add each cell's capped counts of the `genes`, times its `scale`, to its row of a table."""
    column = np.where(genes, np.cumsum(genes) - 1, genes.sum()).astype(np.uint32)
    table = np.zeros((rows.max() + 1, genes.sum() + 1), np.float32)
    _add_shares(*block, column, caps, rows, scale, table)
    return table[:, :-1]


def weighted_total(block: Block, weights: np.ndarray) -> np.ndarray:
    """Sum each cell's counts, with a weight for each gene."""
    return _weighted_total(block.indptr, block.indices, block.data, weights)


def weighted_sums(block: Block, weights: np.ndarray, caps: np.ndarray) -> np.ndarray:
    """Multiply each cell's capped counts, over its depth, by genes × `LANES` float32 weights."""
    return _weighted_sums(*block, weights, caps)


@kernel
def _add_moments(
    indptr: np.ndarray, indices: np.ndarray, data: np.ndarray, size: np.ndarray, weight: np.ndarray, total: np.ndarray
) -> None:
    for row in range(len(size)):
        first, second = weight[row] / size[row], weight[row] / size[row] ** 2
        for k in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            count = np.float64(data[k])
            total[indices[k], 0] += count * first
            total[indices[k], 1] += count * (count - 1) * second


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
def _add_shares(
    indptr: np.ndarray,
    indices: np.ndarray,
    data: np.ndarray,
    depth: np.ndarray,
    column: np.ndarray,
    caps: np.ndarray,
    rows: np.ndarray,
    scale: np.ndarray,
    total: np.ndarray,
) -> None:
    for row in range(len(depth)):
        sums, reads, factor = total[rows[row]], depth[row], scale[row]
        for k in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            gene = indices[k]
            sums[column[gene]] += factor * min(data[k], caps[gene] * reads + FREE_COUNTS)


@kernel
def _weighted_sums(
    indptr: np.ndarray, indices: np.ndarray, data: np.ndarray, depth: np.ndarray, weights: np.ndarray, caps: np.ndarray
) -> np.ndarray:
    sums = np.zeros((len(depth), LANES), np.float32)
    partial = np.empty((4, LANES), np.float32)  # in turn, so that no addition waits for the last
    for row in range(len(depth)):
        partial[:] = 0
        scale = np.float32(1 / depth[row])
        free = np.float32(FREE_COUNTS) * scale
        for k in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            gene = np.uint64(indices[k])
            share, cap = np.float32(data[k]) * scale, caps[gene] + free
            _add_row(
                partial, k & np.uint64(3), weights, gene, min(share, cap), min(share, cap + np.float32(FREE_SHARE))
            )
        for lane in range(LANES):
            sums[row, lane] = partial[0, lane] + partial[1, lane] + partial[2, lane] + partial[3, lane]
    return sums


def _vector_add(_: Any, target: Any, at: Any, source: Any, row: Any, factor: Any, first_factor: Any) -> Any:
    """Do `target[at] += [first_factor, factor, factor, ...] * source[row]` as one vector operation, as numba won't."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        vector = ir.VectorType(ir.FloatType(), LANES)

        def address(position: int) -> Any:
            start = context.make_array(signature.args[position])(context, builder, arguments[position]).data
            return builder.gep(builder.bitcast(start, vector.as_pointer()), [arguments[position + 1]])

        first = builder.insert_element(vector(None), arguments[4], ir.IntType(32)(0))
        factors = builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), LANES)(None))
        factors = builder.insert_element(factors, arguments[5], ir.IntType(32)(0))
        product = builder.fmul(factors, builder.load(address(2), align=4))
        builder.store(builder.fadd(builder.load(address(0), align=4), product), address(0), align=4)

    return types.void(target, types.uint64, source, types.uint64, types.float32, types.float32), generate


_add_row = intrinsic(_vector_add)
