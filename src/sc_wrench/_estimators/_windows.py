"""The loops of pooling: windows that slide round a ring of cells, and the median over genes of each."""

from __future__ import annotations

import numpy as np

from .._counts import Block
from .._jit import kernel, trailing_zeros
from ._order import median, order_statistics

STEP = 5  # between the sizes of windows
GATHER_BITS = np.uint64(0x0102040810204080)  # times eight bytes of 0 or 1, has them as the bits of its top byte
REACH = 0.15  # one step swaps one cell of the pool, which seldom moves the median by this much of a cell's worth


def mean_shares(block: Block, n_genes: int) -> np.ndarray:
    """Average each gene's share of the rows."""
    return _sum_shares(*block, n_genes) / len(block.depth)


def window_medians(block: Block, profile: np.ndarray, used: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Return, for each size and each first row, the median over the genes `used` of summed shares over `profile`."""
    position = np.full(len(profile), -1, np.int32)
    position[used] = np.arange(len(used))
    return _slide(*_ratios(*block, position, profile), sizes, len(used))


@kernel
def _sum_shares(
    indptr: np.ndarray, indices: np.ndarray, data: np.ndarray, depth: np.ndarray, n_genes: int
) -> np.ndarray:
    total = np.zeros(n_genes)
    for row in range(len(depth)):
        per_read = 1 / depth[row]
        for k in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            total[indices[k]] += data[k] * per_read
    return total


@kernel
def _ratios(
    indptr: np.ndarray,
    indices: np.ndarray,
    data: np.ndarray,
    depth: np.ndarray,
    position: np.ndarray,
    profile: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    edges, genes, ratios = np.zeros(len(indptr), np.uint64), np.empty(len(data), np.uint32), np.empty(len(data))
    size, inverse = np.uint64(0), 1 / profile
    for row in range(len(depth)):
        per_read = 1 / depth[row]
        for k in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            gene = indices[k]
            genes[size], ratios[size] = position[gene], data[k] * per_read * inverse[gene]
            size += np.uint64(position[gene] >= 0)
        edges[row + 1] = size
    return edges, genes, ratios


@kernel
def _slide(edges: np.ndarray, genes: np.ndarray, ratios: np.ndarray, sizes: np.ndarray, n_genes: int) -> np.ndarray:
    """Take each window as the difference of two running sums.

    The sizes are `STEP` apart, so windows that start `STEP` rows later end on the same rows, all but the longest.
    """
    n_cells, n_sizes, n_words = len(edges) - 1, len(sizes), (n_genes + 63) // 64
    pooled, scratch, heads = np.zeros((n_sizes, n_cells)), np.empty(n_genes), np.empty((n_sizes, n_genes))
    flags, bits = np.zeros(64 * n_words, np.uint8), np.zeros(8 * n_words, np.uint8)
    for phase in range(STEP):
        head, tail = np.zeros(n_genes), np.zeros(n_genes)
        _add_rows(edges, genes, ratios, phase, phase + sizes[0] - STEP, head)
        for turn in range(1 - n_sizes, (n_cells - phase + STEP - 1) // STEP):
            start = phase + STEP * turn
            _add_rows(edges, genes, ratios, start + sizes[-1] - STEP, start + sizes[-1], head)
            newest = heads[(turn - 1) % n_sizes]
            for gene in range(n_genes):
                newest[gene] = head[gene]
            if turn < 0:
                continue
            for which in range(n_sizes):
                guess = pooled[which, start - 1 if phase else start - STEP]
                reach = REACH * guess / sizes[which] * (1 if phase else 2)
                ends = heads[(turn + which) % n_sizes]
                pooled[which, start] = _median_near(ends, tail, guess, reach, flags, bits, scratch)
            _add_rows(edges, genes, ratios, start, start + STEP, tail)
    return pooled


@kernel
def _add_rows(
    edges: np.ndarray, genes: np.ndarray, ratios: np.ndarray, start: int, stop: int, total: np.ndarray
) -> None:
    for place in range(start, stop):
        row = place % (len(edges) - 1)
        for k in range(edges[row], edges[row + 1]):
            total[genes[k]] += ratios[k]


@kernel
def _median_near(
    head: np.ndarray,
    tail: np.ndarray,
    guess: float,
    reach: float,
    flags: np.ndarray,
    bits: np.ndarray,
    scratch: np.ndarray,
) -> float:
    """Return the median of `head - tail`, faster the nearer it is to the guess. Marking values in bits vectorizes."""
    eights, words = flags.view(np.uint64), bits.view(np.uint64)
    for widening in (1, 4, 16):
        low, high, below = guess - widening * reach, guess + widening * reach, 0
        for k in range(len(head)):
            value = head[k] - tail[k]
            below += value < low
            flags[k] = (value >= low) & (value <= high)
        rank = (len(head) - 1) // 2 - below
        if rank < 0:
            continue
        for k in range(len(bits)):
            bits[k] = (eights[k] * GATHER_BITS) >> np.uint64(56)
        size = np.uint64(0)
        for at in range(len(words)):
            word = words[at]
            while word:
                gene = np.uint64(64 * at) + trailing_zeros(word)
                scratch[size] = head[gene] - tail[gene]
                size += np.uint64(1)
                word &= word - np.uint64(1)
        if rank < np.int64(size) - 1:
            low, high = order_statistics(scratch[:size], rank)
            return low if len(head) % 2 else (low + high) / 2
    for k in range(len(head)):
        scratch[k] = head[k] - tail[k]
    return median(scratch)
