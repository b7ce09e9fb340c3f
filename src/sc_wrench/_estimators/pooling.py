"""Deconvolution of pooled cells (Lun, Bach and Marioni 2016), with scran's default settings."""

from __future__ import annotations

import math
from functools import partial
from numbers import Real

import numpy as np

from .._counts import Counts, detected_genes
from .._labels import Groups
from .._report import info, some, warn
from .._threads import in_threads
from . import robust
from ._estimate import MIN_GENES, Estimate, UnsuitableDataError, on_filled_cells, require_genes
from ._merge import merge_small
from ._windows import STEP, mean_shares, window_medians

POOL_SIZES = np.arange(21, 102, STEP)
MAX_CLUSTER = 3000
MIN_FOUND_CLUSTER = 100  # as in scran's quickCluster
MAX_LOST = 0.01  # if more of the cells get no positive factor, the others' are not to be trusted either
DEPTH_WEIGHT = 1e-6  # of the equations that tie each cell to its depth, and so make the solution unique
DEPTH_OF_READ_COUNTS = 100_000


@on_filled_cells
def estimate(
    counts: Counts,
    groups: Groups,
    rng: np.random.Generator,
    *,
    min_mean: float | None = None,
    find_clusters: bool = True,
) -> Estimate:
    """Solve for the cells' factors within each cluster, then scale the clusters to one another.

    Genes whose mean count is below `min_mean` are left out: by default 0.1, or 1 at the depths of read counts.
    Cells that are all in one group are clustered first, unless `find_clusters` is False.
    """
    if find_clusters not in (True, False):
        raise ValueError(f"`find_clusters` must be True or False; got {find_clusters!r}.")
    if min_mean is None:
        min_mean = 1.0 if np.median(counts.depth) >= DEPTH_OF_READ_COUNTS else 0.1
    elif not (isinstance(min_mean, Real) and 0 < min_mean < math.inf):
        raise ValueError(f"`min_mean` must be a positive number, or None to choose it; got {min_mean!r}.")
    if counts.n_cells < POOL_SIZES[0]:
        raise UnsuitableDataError(
            f"Method 'pooling' needs {POOL_SIZES[0]} cells or samples for its smallest pool, and there are "
            f"{counts.n_cells}. Use `method='robust'`."
        )
    loaded = counts.load()
    require_genes(counts, detected_genes(loaded), "pooling")
    if finds := find_clusters and len(groups) == 1 and counts.n_cells >= 2 * MIN_FOUND_CLUSTER:
        kinds = robust.estimate(loaded, None, rng).found_groups or groups
        merged = Groups.numbered(merge_small(loaded, kinds, MIN_FOUND_CLUSTER)[kinds.codes])
    else:
        merged = Groups.numbered(merge_small(loaded, groups, POOL_SIZES[0])[groups.codes])
        if (small := groups.sizes < POOL_SIZES[0]).any():
            info(f"    too few to pool, and merged with the most similar groups: {some(groups.names[small])}")
    clusters = _clusters(merged)
    solve = partial(_deconvolve, loaded, counts.depth, min_mean)
    solved, profiles = zip(*in_threads(solve, clusters, counts.n_jobs), strict=True)
    reference = max(profiles, key=np.count_nonzero)
    size = np.empty(counts.n_cells)
    for cells, factors, profile in zip(clusters, solved, profiles, strict=True):
        size[cells] = factors * _median_ratio(profile, reference, min_mean)
    if 0 < (lost := size <= 0).mean() <= MAX_LOST:
        warn(
            f"Method 'pooling' finds no positive factor for {counts.list_cells(lost)}. They get the median "
            "composition factor of their cluster."
        )
        for cells in clusters:
            size[cells[lost[cells]]] = counts.depth[cells[lost[cells]]] * np.median(size[cells] / counts.depth[cells])
    return Estimate(size, found_groups=merged if finds else None)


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
    profile = mean_shares(block, counts.n_genes) * block.depth.mean()
    used = np.flatnonzero(profile >= min_mean)
    if len(used) < min(MIN_GENES, counts.n_genes):
        raise UnsuitableDataError(
            f"Method 'pooling' would rest on a handful of genes or taxa: {len(used)} reach a mean count of "
            f"{min_mean:g} in the group of {counts.name_cells(cells)}. Lower `min_mean`, or use `method='robust'`."
        )
    sizes = POOL_SIZES[np.less_equal(POOL_SIZES, len(cells))]
    pooled = window_medians(block, profile, used, sizes)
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
