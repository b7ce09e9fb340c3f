"""The loops over counts: moments of each gene, pooled shares, and weighted sums of each cell."""

from __future__ import annotations

from functools import reduce
from typing import TYPE_CHECKING, Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from ..._jit import kernel
from ._constants import CAP

if TYPE_CHECKING:
    from ..._counts import Block

LANES = 16  # one cache line of float32 for each gene
_, FREE_COUNTS, FREE_SHARE = CAP


def moments(block: Block, n_genes: int, size: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """Sum each gene's weighted y / s, and y (y - 1) / s², which leaves sampling noise out of the square."""
    total = np.zeros(n_genes, complex)  # two sums in one addition
    _add_moments(block.indptr, block.indices, block.data, size, weight, total)
    return np.array([total.real, total.imag])


def share_table(block: Block, genes: np.ndarray, caps: np.ndarray, rows: np.ndarray, scale: np.ndarray) -> np.ndarray:
    """Add each cell's capped counts of the `genes`, times its `scale`, to its row of a table."""
    # The other genes go to spare columns: a test for each count would cost more, and so would one column for all.
    column = np.where(genes, np.cumsum(genes) - 1, genes.sum() + np.cumsum(~genes) % LANES).astype(np.uint32)
    table = np.zeros((rows.max() + 1, genes.sum() + LANES), np.float32)
    _add_shares(*block, column, caps, rows, scale, table)
    return table[:, :-LANES]


def weighted_total(block: Block, weights: np.ndarray) -> np.ndarray:
    """Sum each cell's counts, with a weight for each gene."""
    return _weighted_total(block.indptr, block.indices, block.data, weights)


def weighted_sums(block: Block, weights: np.ndarray, caps: np.ndarray) -> np.ndarray:
    """Multiply each cell's capped counts, over its depth, by genes × `LANES` weights."""
    if weights.shape != (len(caps), LANES):  # the loop does not check its bounds
        raise ValueError(f"The model is damaged: its weights have the shape {weights.shape}. Fit it again.")
    return _weighted_sums(*block, np.ascontiguousarray(weights, np.float32), np.ascontiguousarray(caps, np.float32))


def blank_weights(n_genes: int) -> np.ndarray:
    """Allocate genes × `LANES` zeros, with each gene's in one cache line."""
    room = np.zeros((n_genes + 1) * LANES, np.float32)
    return room[-room.ctypes.data % 64 // 4 :][: n_genes * LANES].reshape(n_genes, LANES)


@kernel
def _add_moments(
    indptr: np.ndarray, indices: np.ndarray, data: np.ndarray, size: np.ndarray, weight: np.ndarray, total: np.ndarray
) -> None:
    for row in range(len(size)):
        first, second = weight[row] / size[row], weight[row] / size[row] ** 2
        for k in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            count = np.float64(data[k])
            total[indices[k]] += complex(count * first, count * (count - 1) * second)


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
    for row in range(len(depth)):
        entries, scale = slice(indptr[row], indptr[row + 1]), np.float32(1 / depth[row])
        _sum_rows(sums[row], weights, caps, indices[entries], data[entries], scale)
    return sums


def _vector_loop(_: Any, out: Any, weights: Any, caps: Any, genes: Any, counts: Any, scale: Any) -> Any:
    """Write `out = sum(minimum(count * scale, caps[gene] + slack) * weights[gene])` with one vector for all lanes.

    numba does not find this form by itself. The slack is the free counts and, in the first lane, the free share.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        vector, number = ir.VectorType(ir.FloatType(), LANES), ir.IntType(32)
        out, weights, caps, genes, counts = (
            context.make_array(kind)(context, builder, array)
            for kind, array in zip(signature.args[:5], arguments, strict=False)
        )

        def spread(value: Any) -> Any:
            first = builder.insert_element(vector(None), value, number(0))
            return builder.shuffle_vector(first, first, ir.VectorType(number, LANES)(None))

        def add(total: Any, entry: Any) -> None:
            gene = builder.zext(builder.load(builder.gep(genes.data, [entry])), entry.type)
            count = builder.load(builder.gep(counts.data, [entry]))
            share = builder.fmul(spread(context.cast(builder, count, signature.args[4].dtype, types.float32)), scales)
            cap = builder.fadd(spread(builder.load(builder.gep(caps.data, [gene]))), slack)
            share = builder.select(builder.fcmp_ordered("<", share, cap), share, cap)
            row = builder.load(builder.gep(builder.bitcast(weights.data, vector.as_pointer()), [gene]), align=4)
            builder.store(builder.fadd(builder.load(total), builder.fmul(share, row)), total)

        scales, index = spread(arguments[5]), genes.nitems.type
        free_counts = builder.fmul(scales, vector([float(FREE_COUNTS)] * LANES))
        slack = builder.fadd(free_counts, vector([FREE_SHARE] + [0.0] * (LANES - 1)))
        totals = [cgutils.alloca_once_value(builder, vector(None)) for _ in range(4)]  # so that no addition waits
        in_fours = builder.and_(genes.nitems, index(-4))
        with cgutils.for_range_slice(builder, index(0), in_fours, index(4)) as (first, _):
            for step, total in enumerate(totals):
                add(total, builder.add(first, index(step)))
        with cgutils.for_range_slice(builder, in_fours, genes.nitems, index(1)) as (entry, _):
            add(totals[0], entry)
        result = reduce(builder.fadd, map(builder.load, totals))
        builder.store(result, builder.bitcast(out.data, vector.as_pointer()), align=4)

    return types.void(out, weights, caps, genes, counts, scale), generate


_sum_rows = intrinsic(_vector_loop)
