"""The one pass that learns all that the model needs to know of each gene."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..._counts import Block, Counts
from ..._jit import kernel
from ..._labels import Groups
from .._logs import log_count, log_table

GROUPS_TIMES_GENES_IN_A_PASS = 2**21
MIN_DEPTH = 2


@dataclass(frozen=True)
class Moments:
    """Sums over each gene's positive counts, of x = log depth and y = log count."""

    log_depth: np.ndarray  # x, for each cell
    group_counts: np.ndarray  # groups × genes
    proportion: np.ndarray  # the sum of count / depth
    n_cells: np.ndarray
    n_groups: np.ndarray
    x: np.ndarray
    y: np.ndarray
    within_xx: np.ndarray  # products of deviations from the gene's mean in the cell's group
    within_xy: np.ndarray
    within_yy: np.ndarray
    rounding_xx: np.ndarray  # bounds on the rounding error of `within_xx` and `within_yy`
    rounding_yy: np.ndarray


def gather_moments(counts: Counts, groups: Groups) -> Moments:
    """Make one pass, or one for each batch of groups where they are very many."""
    # The hurdle's logit vanishes at a depth of 1 and turns around below it, so proportions and the like are scaled up.
    log_depth = np.log(counts.depth * max(MIN_DEPTH / counts.depth.min(), 1))
    centres = np.bincount(groups.codes, log_depth) / groups.sizes
    centred = log_depth - centres[groups.codes]
    group_counts = np.empty((len(groups), counts.n_genes))
    products = np.zeros((counts.n_genes, 4))
    sums, between = np.zeros((4, counts.n_genes)), np.zeros((3, counts.n_genes))
    step = max(GROUPS_TIMES_GENES_IN_A_PASS // counts.n_genes, 1)
    for first in range(0, len(groups), step):
        last = min(first + step, len(groups))
        cells = (groups.codes >= first) & (groups.codes < last)
        shape = last - first + 1, counts.n_genes, 4
        total = counts.take(cells).sum(_add_block, shape, groups.codes[cells] - first, centred[cells])
        products += total[-1]
        group_counts[first:last] = total[:-1, :, 3]
        _add_groups(total[:-1], centres[first:last], sums, between)
    n_cells, n_groups, x, y = sums
    xx, xy, yy, proportion = products.T
    rounding = 4 * np.finfo(float).eps * (n_cells + 4)
    within = xx - between[0], xy - between[1], yy - between[2]
    return Moments(log_depth, group_counts, proportion, n_cells, n_groups, x, y, *within, rounding * xx, rounding * yy)


def _add_block(block: Block, total: np.ndarray, codes: np.ndarray, x: np.ndarray) -> None:
    # A group's sums stay in the processor's cache if its cells are visited together.
    _add_rows(*block, np.argsort(codes, kind="stable"), codes, x, log_table(0.0), total)


@kernel
def _add_rows(
    indptr: np.ndarray,
    indices: np.ndarray,
    data: np.ndarray,
    depth: np.ndarray,
    order: np.ndarray,
    codes: np.ndarray,
    centred: np.ndarray,
    logs: np.ndarray,
    total: np.ndarray,
) -> None:
    products = total[-1]
    for row in order:
        sums, x, per_read = total[codes[row]], centred[row], 1 / depth[row]
        for k in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            gene, count = indices[k], data[k]
            y = log_count(count, logs, 0.0)
            sums[gene, 0] += 1
            sums[gene, 1] += x
            sums[gene, 2] += y
            sums[gene, 3] += count
            products[gene, 0] += x * x
            products[gene, 1] += x * y
            products[gene, 2] += y * y
            products[gene, 3] += count * per_read


@kernel
def _add_groups(by_group: np.ndarray, centres: np.ndarray, sums: np.ndarray, between: np.ndarray) -> None:
    for group in range(len(by_group)):
        for gene in range(by_group.shape[1]):
            n, x, y = by_group[group, gene, 0], by_group[group, gene, 1], by_group[group, gene, 2]
            if n > 0:
                sums[0, gene] += n
                sums[1, gene] += 1
                sums[2, gene] += x + n * centres[group]
                sums[3, gene] += y
                between[0, gene] += x * x / n
                between[1, gene] += x * y / n
                between[2, gene] += y * y / n
