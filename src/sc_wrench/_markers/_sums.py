"""The one pass: eight sums for each group and gene, of what a count is expected to be at the common depth.

There a count of y is K ~ Binomial(y, p). Its chances of 0, 1, 2 and more add up to a group's histogram. Those of "more"
come with two moments of the harmonic number of K, by which such counts are ranked among themselves.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numba.extending
import numpy as np
from llvmlite import ir

from .._counts import Block, Counts, aligned_zeros
from .._jit import instructions, kernel
from .._thinning import MAX_KEPT, Thinning, log_and_slope, thinning

LOG, LOG_SQUARED, COUNT, SEEN, TWO_OR_MORE, MANY, LOG_OF_MANY, SQUARE_OF_MANY = range(8)
N_SUMS = 8  # they fill one line of the processor's cache, and are added at once
MAX_GROUPS_TIMES_GENES = 2**25
TABULATED = 32
BLOCK_ENTRIES = 2**23  # many cells of a group in a row find its sums in the cache
LEFT_OUT = -1


class Sums(NamedTuple):
    """Sums over the cells of one group, or of each."""

    genes: np.ndarray  # genes × N_SUMS
    n_cells: np.ndarray
    kept: np.ndarray  # the sum of p


def check_size(n_groups: int, n_genes: int) -> None:
    """Refuse a table of sums that would not fit in memory."""
    if n_groups * n_genes > MAX_GROUPS_TIMES_GENES:
        raise ValueError(
            f"{n_groups:,} groups × {n_genes:,} genes is over the limit of {MAX_GROUPS_TIMES_GENES:,}. Pass up to "
            f"{MAX_GROUPS_TIMES_GENES // n_genes - 2:,} `groups` at a time, or use coarser labels."
        )


def group_sums(counts: Counts, codes: np.ndarray, n_groups: int, kept: np.ndarray) -> Sums:
    """Sum over the cells of each code, which keep these shares of their reads. Those too shallow are left out."""
    codes = np.where(kept <= MAX_KEPT, codes, LEFT_OUT)
    genes = counts.sum(_add_block, (n_groups, counts.n_genes, N_SUMS), codes, kept, least_entries=BLOCK_ENTRIES)
    used = codes != LEFT_OUT
    return Sums(genes, np.bincount(codes[used], minlength=n_groups), np.bincount(codes[used], kept[used], n_groups))


def _add_block(block: Block, total: np.ndarray, codes: np.ndarray, kept: np.ndarray) -> None:
    rows, table = np.argsort(codes, kind="stable"), aligned_zeros((TABULATED + 1, N_SUMS))
    _add_rows(block.indptr, block.indices, block.data, rows[codes[rows] != LEFT_OUT], codes, kept, table, total)


def _add_line(_: Any, target: Any, line: Any, source: Any, source_line: Any) -> Any:
    """In a kernel, `target[line] += source[source_line]` as one vector, which numba would not make of a short loop."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        vectors = ir.VectorType(ir.DoubleType(), N_SUMS).as_pointer()
        into, addend = (
            builder.gep(builder.bitcast(context.make_array(kind)(context, builder, array).data, vectors), [at])
            for kind, array, at in ((target, *arguments[:2]), (source, *arguments[2:]))
        )
        builder.store(builder.fadd(builder.load(into, align=8), builder.load(addend, align=8)), into, align=8)

    return numba.types.void(target, numba.types.uint64, source, numba.types.uint64), generate


add_line = instructions(
    numba.extending.intrinsic(_add_line),
    lambda target, line, source, source_line: np.add.at(target, line, source[source_line]),
)


@kernel
def _add_rows(
    indptr: np.ndarray,
    indices: np.ndarray,
    data: np.ndarray,
    rows: np.ndarray,
    codes: np.ndarray,
    kept: np.ndarray,
    table: np.ndarray,
    total: np.ndarray,
) -> None:
    last = np.float32(TABULATED - 1)
    for row in rows:
        sums, sample = total[codes[row]], thinning(np.log(kept[row]))
        _tabulate(sample.kept, table)
        for k in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            count = data[k]
            line = np.uint32(min(count, last))
            if np.float32(line) == count:
                add_line(sums, indices[k], table, line)
            else:
                _describe_any(np.float64(count), sample, table)
                add_line(sums, indices[k], table, np.uint32(TABULATED))


@kernel
def _tabulate(kept: float, table: np.ndarray) -> None:
    share = min(kept, 1.0)
    log = slope = seen = two_or_more = many = histogram_log = 0.0
    for count in range(1, TABULATED):
        slope += kept * (1 - slope)
        many += share * (two_or_more - many)
        two_or_more += share * (seen - two_or_more)
        seen += share * (1 - seen)
        log, histogram_log = log + slope * (1 / count), histogram_log + seen * (1 / count)
        _describe(table, count, count, kept, log, histogram_log, seen, two_or_more, many)


@kernel
def _describe_any(count: float, sample: Thinning, table: np.ndarray) -> None:
    """Fill the table's spare line. A fraction of a count lies between its neighbours."""
    whole, share = np.floor(count), min(sample.kept, 1.0)
    if count < TABULATED - 1:
        for which in range(N_SUMS):
            below = table[int(whole), which]
            table[TABULATED, which] = below + (count - whole) * (table[int(whole) + 1, which] - below)
        table[TABULATED, LOG_SQUARED] = table[TABULATED, LOG] ** 2
        return
    log, seen = log_and_slope(count, sample)
    seen = seen if share < 1 else 1.0
    odds = share / max(1 - share, 1e-12)
    once = (1 - seen) * count * odds
    twice = once * (count - 1) * odds / 2
    histogram_log = log if share < 1 else log - sample.offset
    _describe(table, TABULATED, count, sample.kept, log, histogram_log, seen, seen - once, seen - once - twice)


@kernel
def _describe(
    table: np.ndarray,
    line: int,
    count: float,
    kept: float,
    log: float,
    histogram_log: float,
    seen: float,
    two_or_more: float,
    many: float,
) -> None:
    """Write the terms of one count. The histogram cannot go past p = 1, so it has a logarithm of its own."""
    of_many = histogram_log - (seen - two_or_more) - 1.5 * (two_or_more - many)
    spread = many * max(1 - kept, 0.0) / (count * kept + 3)  # about the variance that thinning leaves among the many
    table[line, LOG], table[line, LOG_SQUARED], table[line, COUNT] = log, log * log, count * kept
    table[line, SEEN], table[line, TWO_OR_MORE], table[line, MANY] = seen, two_or_more, many
    table[line, LOG_OF_MANY] = of_many
    table[line, SQUARE_OF_MANY] = of_many * of_many / max(many, 1e-9) + many * spread
