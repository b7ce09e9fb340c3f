"""Cumulative sum scaling (Paulson et al. 2013), with metagenomeSeq's default choice of the quantile."""

from __future__ import annotations

from functools import partial
from numbers import Real

import numpy as np

from .._counts import Block, Counts
from .._jit import kernel
from .._labels import Groups
from ._estimate import Estimate, on_filled_cells, require_genes
from ._order import median, order_statistics

MIN_QUANTILE = 0.5
INSTABILITY = 0.1
CELLS_FOR_QUANTILE = 20_000


@on_filled_cells
def estimate(counts: Counts, groups: Groups, rng: np.random.Generator, *, quantile: float | None = None) -> Estimate:
    """Sum each cell's counts up to a quantile of its positive counts, by default where cells begin to differ."""
    if quantile is None:
        sample = np.sort(rng.permutation(counts.n_cells)[:CELLS_FOR_QUANTILE])
        quantile = _choose_quantile(counts.take(sample))
    elif not (isinstance(quantile, Real) and 0 < quantile <= 1):
        raise ValueError(f"`quantile` must be above 0 and at most 1, or None to choose it; got {quantile!r}.")
    sums, n_detected = counts.map(partial(_sums_to_quantile, quantile=float(quantile))).T
    require_genes(counts, n_detected, "css")
    return Estimate(sums, per_group={"quantile": np.full(len(groups), quantile)})


def _choose_quantile(counts: Counts) -> float:
    """Find the first level at which the cells' median distance from their mean sorted counts jumps by a tenth."""
    values, ends, is_last = counts.map(_runs).T.copy()
    ends = ends.astype(np.int64)
    lasts = np.flatnonzero(is_last)
    firsts = np.append(0, lasts[:-1] + 1)
    lengths = ends[lasts]
    n_levels = lengths.max()
    # The reference is the mean of the cells' sorted counts, aligned at the top and padded with zeros.
    steps, starts = np.diff(values, prepend=0), np.append(0, ends[:-1])
    steps[firsts], starts[firsts] = values[firsts], 0
    starts += np.repeat(n_levels - lengths, lasts - firsts + 1)
    reference = np.cumsum(np.bincount(starts, steps, n_levels)) / counts.n_cells
    level = _first_unstable_level(values, ends, firsts, lengths, reference, np.empty(counts.n_cells))
    return max(level / n_levels, MIN_QUANTILE)


def _runs(block: Block) -> np.ndarray:
    """List each row's distinct values in order: the value, how many are at most it, and whether it is the last."""
    runs = np.zeros((len(block.data), 3))
    return runs[: _list_runs(block.indptr, _sorted_rows(block), runs)].copy()


def _sorted_rows(block: Block) -> np.ndarray:
    values = block.data.copy()
    for row in np.split(values, block.indptr[1:-1]):
        row.sort()
    return values


def _sums_to_quantile(block: Block, quantile: float) -> np.ndarray:
    sums = np.empty(len(block.depth))
    _sum_rows(block.indptr, block.data, quantile, np.empty(block.longest_row), sums)
    return np.column_stack([sums, block.row_lengths()])


@kernel
def _list_runs(indptr: np.ndarray, values: np.ndarray, runs: np.ndarray) -> int:
    size = 0
    for row in range(len(indptr) - 1):
        start, stop = indptr[row], indptr[row + 1]
        for k in range(start, stop):
            if k == stop - 1 or values[k] != values[k + 1]:
                runs[size, 0], runs[size, 1], runs[size, 2] = values[k], k + 1 - start, k == stop - 1
                size += 1
    return size


@kernel
def _first_unstable_level(
    values: np.ndarray,
    ends: np.ndarray,
    current: np.ndarray,
    lengths: np.ndarray,
    reference: np.ndarray,
    distances: np.ndarray,
) -> int:
    """Walk up all cells' quantiles together; `current` is the run that each has reached. Returns 0 if none jumps."""
    previous = np.nan
    for level in range(len(reference)):
        for cell in range(len(lengths)):
            position = (lengths[cell] - 1) * level / max(len(reference) - 1, 1)
            rank, run = int(position), current[cell]
            while ends[run] <= rank:
                run += 1
            current[cell], value = run, values[run]
            if rank + 1 == ends[run] and position > rank:
                value += (position - rank) * (values[run + 1] - value)
            distances[cell] = abs(reference[level] - value)
        distance = median(distances)
        if abs(distance - previous) > INSTABILITY * distance:
            return level
        previous = distance
    return 0


@kernel
def _sum_rows(indptr: np.ndarray, data: np.ndarray, quantile: float, scratch: np.ndarray, sums: np.ndarray) -> None:
    for row in range(len(sums)):
        values = data[indptr[row] : indptr[row + 1]]
        for k in range(len(values)):
            scratch[k] = values[k]
        # An interpolated quantile admits the same counts as the count just below it.
        limit = order_statistics(scratch[: len(values)], int(quantile * (len(values) - 1) + 1e-9))[0]
        total = 0.0
        for k in range(len(values)):
            total += values[k] if values[k] <= limit else 0.0
        sums[row] = total
