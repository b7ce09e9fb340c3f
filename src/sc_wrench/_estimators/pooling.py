"""Deconvolution of pooled cells (Lun, Bach and Marioni 2016), with scran's default settings."""

from __future__ import annotations

import math
from functools import partial
from numbers import Real
from typing import TYPE_CHECKING

import numpy as np

from .._counts import detected_genes
from .._jit import kernel
from .._report import counted, some
from .._threads import in_threads
from ._estimate import MIN_GENES, Estimate, UnsuitableDataError, require_genes
from ._order import median, order_statistics

if TYPE_CHECKING:
    from .._counts import Counts
    from .._labels import Groups

POOL_SIZES = np.arange(21, 102, 5)
MAX_CLUSTER = 3000
DEPTH_WEIGHT = 1e-6  # of the equations that tie each cell to its depth, and so make the solution unique
DEPTH_OF_READ_COUNTS = 100_000


def estimate(counts: Counts, groups: Groups, rng: np.random.Generator, *, min_mean: float | None = None) -> Estimate:
    """Solve for the cells' factors within each group, then scale the groups to one another.

    Genes whose mean count is below `min_mean` are left out: by default 0.1, or 1 at the depths of read counts.
    """
    if min_mean is None:
        min_mean = 1.0 if np.median(counts.depth) >= DEPTH_OF_READ_COUNTS else 0.1
    elif not (isinstance(min_mean, Real) and 0 < min_mean < math.inf):
        raise ValueError(f"`min_mean` must be a positive number, or None to choose it; got {min_mean!r}.")
    if (small := groups.sizes < POOL_SIZES[0]).any():
        which = f"{counted(small.sum(), 'group')} ({some(groups.names[small])})" if len(groups) > 1 else "the data"
        raise UnsuitableDataError(
            f"Method 'pooling' needs {POOL_SIZES[0]} cells for its smallest pool, and there are fewer in {which}. "
            "Merge small groups, or use `method='robust'`."
        )
    clusters, loaded = _clusters(groups), counts.load()
    require_genes(counts, detected_genes(loaded), "pooling")
    solve = partial(_deconvolve, loaded, counts.depth, min_mean)
    solved, profiles = zip(*in_threads(solve, clusters, counts.n_jobs), strict=True)
    reference = max(profiles, key=np.count_nonzero)
    size = np.empty(counts.n_cells)
    for cells, factors, profile in zip(clusters, solved, profiles, strict=True):
        size[cells] = factors * _median_ratio(profile, reference, min_mean)
    return Estimate(size)


def _clusters(groups: Groups) -> list[np.ndarray]:
    """List each group's cells, dealing those of a large group out in turn to several clusters."""
    members = groups.members()
    parts = [math.ceil(len(cells) / MAX_CLUSTER) for cells in members]
    return [cells[start::step] for cells, step in zip(members, parts, strict=True) for start in range(step)]


def _deconvolve(counts: Counts, depth: np.ndarray, min_mean: float, cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the cells' factors relative to their average cell, and that cell."""
    by_depth = np.argsort(depth[cells], kind="stable")
    ring = np.concatenate([by_depth[::2], by_depth[1::2][::-1]])
    block = counts.block(cells[ring])
    shares = block.to_scipy(counts.n_genes).astype(np.float64, copy=False)
    profile = (block.depth.mean() / block.depth / len(cells)) @ shares
    used = np.flatnonzero(profile >= min_mean)
    if len(used) < min(MIN_GENES, counts.n_genes):
        raise UnsuitableDataError(
            f"Method 'pooling' would rest on a handful of genes: {len(used)} reach a mean count of {min_mean:g} in the "
            f"group of {counts.name_cells(cells)}. Lower `min_mean`, or use `method='robust'`."
        )
    kept = shares[:, used]
    ratios = kept.data / profile[used][kept.indices] / np.repeat(block.depth, np.diff(kept.indptr))
    sizes = POOL_SIZES[np.less_equal(POOL_SIZES, len(cells))]
    pooled = np.empty((len(sizes), len(cells)))
    arrays = kept.indptr.astype(np.int64), kept.indices.astype(np.uint32), ratios
    _pool_medians(*arrays, sizes, np.zeros((len(sizes), len(used))), np.empty(len(used)), pooled)
    factors = np.empty(len(cells))
    factors[ring] = _solve_ring(pooled, sizes, 1 / profile[used].sum()) * block.depth
    return factors, profile


def _solve_ring(pooled: np.ndarray, sizes: np.ndarray, by_depth_alone: float) -> np.ndarray:
    """Solve the pools' equations by least squares. Windows on a ring are circulant, so an FFT decouples them."""
    n_cells = pooled.shape[1]
    windows = np.fft.rfft(np.arange(n_cells) < sizes[:, None])
    projected = (windows * np.fft.rfft(pooled)).sum(axis=0)
    projected[0] += DEPTH_WEIGHT * by_depth_alone * n_cells
    return np.fft.irfft(projected / ((np.abs(windows) ** 2).sum(axis=0) + DEPTH_WEIGHT), n_cells)


def _median_ratio(profile: np.ndarray, reference: np.ndarray, min_mean: float) -> float:
    """Compare two average cells over the genes that are abundant in their mean; NaN where they share too few."""
    totals = profile.sum(), reference.sum()
    used = (profile / totals[0] + reference / totals[1]) * sum(totals) / 4 >= min_mean
    if used.sum() < min(MIN_GENES, len(used)):
        return math.nan
    with np.errstate(divide="ignore"):
        return float(np.median(profile[used] / reference[used]))


@kernel
def _pool_medians(
    indptr: np.ndarray,
    indices: np.ndarray,
    ratios: np.ndarray,
    sizes: np.ndarray,
    pools: np.ndarray,
    scratch: np.ndarray,
    pooled: np.ndarray,
) -> None:
    """Slide a window of each size round the ring of rows, and take the median over genes of its sum."""
    n_cells = len(indptr) - 1
    for which in range(len(sizes)):
        pool, latest = pools[which], 0.0
        for start in range(1 - sizes[which], n_cells):
            entering = (start + sizes[which] - 1) % n_cells
            for k in range(np.uint64(indptr[entering]), np.uint64(indptr[entering + 1])):
                pool[indices[k]] += ratios[k]
            if start < 0:
                continue
            # One step swaps one cell of the pool, which seldom moves the median by half a cell's worth.
            latest = pooled[which, start] = _median_near(pool, latest, 0.5 * latest / sizes[which], scratch)
            for k in range(np.uint64(indptr[start]), np.uint64(indptr[start + 1])):
                pool[indices[k]] -= ratios[k]


@kernel
def _median_near(values: np.ndarray, guess: float, reach: float, scratch: np.ndarray) -> float:
    """Return the median, faster if it is within `reach` of the guess."""
    size, rank = np.uint64(0), (len(values) - 1) // 2
    low, high = guess - reach, guess + reach
    for k in range(len(values)):
        rank -= values[k] < low
    for k in range(len(values)):
        value = scratch[size] = values[k]
        size += np.uint64((value >= low) & (value <= high))
    if 0 <= rank < np.int64(size) - 1:
        low, high = order_statistics(scratch[:size], rank)
        return low if len(values) % 2 else (low + high) / 2
    for k in range(len(values)):
        scratch[k] = values[k]
    return median(scratch)
