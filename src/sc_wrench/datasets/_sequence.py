"""Draw multinomial reads from noisy abundances, straight into a sparse matrix."""

from __future__ import annotations

from itertools import pairwise

import numpy as np
import scipy.sparse as sp

from .._jit import kernel
from .._threads import in_threads, run_edges

WORK_PER_TASK = 2**24
NOISE_POOL = 2**21


def sequence(
    abundances: np.ndarray, n_noisy: int, codes: np.ndarray, reads: np.ndarray, noise: float, rng: np.random.Generator
) -> tuple[sp.csr_matrix, np.ndarray]:
    """Return the counts, and each cell's total abundance of the first `n_noisy` genes, which alone get noise.

    A gamma draw for every gene of every cell would take most of the time, so cells read windows of one pool of draws.
    """
    n_cells, n_genes = len(codes), abundances.shape[1]
    n_windows = min(n_cells * n_noisy, NOISE_POOL)
    pool = rng.gamma(noise**-2, noise**2, n_windows + n_noisy) if noise else np.ones(n_windows + n_noisy)
    windows = rng.choice(n_windows, n_cells, replace=n_cells > n_windows)
    totals, lengths = np.empty(n_cells), np.empty(n_cells, np.int64)
    edges = run_edges(np.cumsum(reads + n_genes), WORK_PER_TASK)
    tasks = list(zip(pairwise(edges), rng.spawn(len(edges) - 1), strict=True))

    def draw(task: tuple[tuple[int, int], np.random.Generator]) -> tuple[np.ndarray, np.ndarray]:
        cells, stream = slice(*task[0]), task[1]
        room = np.minimum(reads[cells], n_genes).sum() + 1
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
    """Drop uniform points on the genes' cumulated abundances, finding each one's gene from a table of guesses."""
    n_genes = abundances.shape[1]
    cumulated, guess, hits = np.empty(n_genes), np.empty(n_genes + 2, np.uint32), np.zeros(n_genes, np.int64)
    size = 0
    for cell in range(len(codes)):
        means, noise = abundances[codes[cell]], pool[windows[cell] :]
        total = 0.0
        for gene in range(n_genes):
            total += means[gene] * noise[gene] if gene < n_noisy else means[gene]
            cumulated[gene] = total
        totals[cell] = cumulated[n_noisy - 1]
        guess[:] = 0
        scale = n_genes / total
        for gene in range(n_genes - 1):
            guess[np.uint32(cumulated[gene] * scale) + np.uint32(1)] = gene + 1
        for slot in range(n_genes):
            guess[slot + 1] = max(guess[slot + 1], guess[slot])
        for _ in range(reads[cell]):
            point = rng.random() * total
            gene = guess[np.uint32(point * scale)]
            while gene < n_genes - 1 and cumulated[gene] <= point:
                gene += np.uint32(1)
            hits[gene] += 1
        first = size
        for gene in range(n_genes):
            indices[size], data[size] = gene, hits[gene]
            size += hits[gene] > 0
            hits[gene] = 0
        lengths[cell] = size - first
    return size
