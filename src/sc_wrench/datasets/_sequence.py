"""Draw multinomial reads from noisy abundances, straight into a sparse matrix."""

from __future__ import annotations

from itertools import pairwise

import numpy as np
import scipy.sparse as sp

from .._jit import kernel, trailing_zeros
from .._threads import in_threads, run_edges

WORK_PER_TASK = 2**24
NOISE_POOL = 2**21
MIN_NOISE = 1e-200  # a gamma draw can round to 0, and a cell of nothing but those would have no proportions
RUN = 8  # neighbouring genes, which a read is compared with at once
BATCH = 256  # reads, whose look-ups then overlap


def sequence(
    abundances: np.ndarray, n_noisy: int, codes: np.ndarray, reads: np.ndarray, noise: float, rng: np.random.Generator
) -> tuple[sp.csr_matrix, np.ndarray]:
    """Return the counts, and each cell's total abundance of the first `n_noisy` genes, which alone get noise.

    A gamma draw for every gene of every cell would take most of the time, so cells read windows of one pool of draws.
    """
    n_cells, n_genes = len(codes), abundances.shape[1]
    n_windows = min(n_cells * n_noisy, NOISE_POOL)
    pool = rng.gamma(noise**-2, noise**2, n_windows + n_noisy) if noise else np.ones(n_windows + n_noisy)
    np.maximum(pool, MIN_NOISE, out=pool)
    windows = rng.choice(n_windows, n_cells, replace=n_cells > n_windows)
    totals, lengths = np.empty(n_cells), np.empty(n_cells, np.int64)
    edges = run_edges(np.cumsum(reads + n_genes), WORK_PER_TASK)
    tasks = list(zip(pairwise(edges), rng.spawn(len(edges) - 1), strict=True))

    def draw(task: tuple[tuple[int, int], np.random.Generator]) -> tuple[np.ndarray, np.ndarray]:
        cells, stream = slice(*task[0]), task[1]
        room = np.minimum(reads[cells], n_genes).sum()
        indices, data = np.empty(room, np.int32), np.empty(room, np.float32)
        by_cell = codes[cells], reads[cells], windows[cells], totals[cells], lengths[cells]
        size = _draw(abundances, n_noisy, pool, *by_cell, indices, data, stream)
        return indices[:size], data[:size]

    # Pages that are never written take no memory, so room for the worst case is free.
    room = np.minimum(reads, n_genes).sum()
    indices, data, size = np.empty(room, np.int32), np.empty(room, np.float32), 0
    for genes, values in in_threads(draw, tasks):
        indices[size : size + len(genes)], data[size : size + len(genes)] = genes, values
        size += len(genes)
    indices.resize(size, refcheck=False)
    data.resize(size, refcheck=False)
    return sp.csr_matrix((data, indices, np.append(0, np.cumsum(lengths))), shape=(n_cells, n_genes)), totals


@kernel
def _draw(
    abundances: np.ndarray,
    n_noisy: int,
    pool: np.ndarray,
    codes: np.ndarray,
    reads: np.ndarray,
    windows: np.ndarray,
    totals: np.ndarray,
    lengths: np.ndarray,
    indices: np.ndarray,
    data: np.ndarray,
    rng: np.random.Generator,
) -> int:
    """Drop uniform points on the genes' cumulated abundances, finding each one's run from a table of guesses."""
    n_genes = abundances.shape[1]
    n_runs = (n_genes + RUN - 1) // RUN
    cumulated, guess = np.full(RUN * n_runs, np.inf), np.empty(2 * n_runs + 2, np.uint32)
    hits, were_hit = np.zeros(n_genes, np.int64), np.zeros((n_genes + 63) // 64, np.uint64)
    points, found, size = np.empty(BATCH), np.empty(BATCH, np.uint64), 0
    for cell in range(len(codes)):
        means, noise = abundances[codes[cell]], pool[windows[cell] :]
        for gene in range(n_genes):
            cumulated[gene] = means[gene] * noise[gene] if gene < n_noisy else means[gene]
        total = 0.0
        for gene in range(n_genes):
            cumulated[gene] = total = total + cumulated[gene]
        totals[cell] = cumulated[n_noisy - 1]
        cumulated[n_genes - 1], scale = np.inf, 2 * n_runs / total
        _tabulate_runs(cumulated, scale, guess)
        for done in range(0, reads[cell], BATCH):
            batch = points[: min(BATCH, reads[cell] - done)]
            for at in range(len(batch)):
                batch[at] = rng.random() * total
            _find_genes(batch, cumulated, scale, guess, found)
            for hit in found[: len(batch)]:
                hits[hit] += 1
                were_hit[hit >> np.uint64(6)] |= np.uint64(1) << (hit & np.uint64(63))
        lengths[cell] = _collect(hits, were_hit, indices[size:], data[size:])
        size += lengths[cell]
    return size


@kernel
def _tabulate_runs(cumulated: np.ndarray, scale: float, guess: np.ndarray) -> None:
    """For each whole value of a point times `scale`, find the first gene of the first run that it can fall in."""
    for slot in range(len(guess)):
        guess[slot] = 0
    for start in range(RUN, len(cumulated), RUN):
        guess[np.uint32(cumulated[start - 1] * scale) + np.uint32(1)] = start
    latest = np.uint32(0)
    for slot in range(len(guess)):
        guess[slot] = latest = max(latest, guess[slot])


@kernel
def _find_genes(points: np.ndarray, cumulated: np.ndarray, scale: float, guess: np.ndarray, found: np.ndarray) -> None:
    for at, point in enumerate(points):
        start = np.uint64(guess[np.uint32(point * scale)])
        found[at] = start + np.uint64(RUN) * np.uint64(cumulated[start + np.uint64(RUN - 1)] <= point)
    for at, point in enumerate(points):
        start, passed = found[at], np.uint64(0)
        while cumulated[start + np.uint64(RUN - 1)] <= point:
            start += np.uint64(RUN)
        for offset in range(RUN):
            passed += np.uint64(cumulated[start + np.uint64(offset)] <= point)
        found[at] = start + passed


@kernel
def _collect(hits: np.ndarray, were_hit: np.ndarray, indices: np.ndarray, data: np.ndarray) -> int:
    """Move the hits into a sparse row, and return its length. `were_hit` has a bit for each gene."""
    size = 0
    for at in range(len(were_hit)):
        word, were_hit[at] = were_hit[at], 0
        while word:
            gene = np.uint64(64 * at) + trailing_zeros(word)
            indices[size], data[size], hits[gene] = gene, hits[gene], 0
            size += 1
            word &= word - np.uint64(1)
    return size
