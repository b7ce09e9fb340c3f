"""Groups that are too small, merged into those most like them."""

from __future__ import annotations

import numpy as np

from .._counts import Counts, gene_totals
from .._labels import Groups

COMPARED_GENES = 500


def merge_small(counts: Counts, groups: Groups, fewest: int) -> np.ndarray:
    """Give each group its cluster, by merging the smallest with the nearest (Hellinger) until none is small."""
    sizes, cluster = groups.sizes.astype(float), np.arange(len(groups))
    if sizes.min() >= fewest:
        return cluster
    totals = gene_totals(counts, groups)
    abundant = np.argsort(-totals.sum(axis=0), kind="stable")[:COMPARED_GENES]
    totals, depth = totals[:, abundant], totals.sum(axis=1) + 1e-300
    roots = np.sqrt(totals / depth[:, None])
    lengths = np.square(roots).sum(axis=1)
    while sizes[small := sizes.argmin()] < min(fewest, counts.n_cells):
        sizes[small], size, lengths[small] = np.inf, sizes[small], np.inf
        near = (lengths - 2 * (roots @ roots[small])).argmin()
        sizes[near] += size
        totals[near] += totals[small]
        depth[near] += depth[small]
        roots[near] = np.sqrt(totals[near] / depth[near])
        lengths[near] = roots[near] @ roots[near]
        cluster[cluster == small] = near
    return np.unique(cluster, return_inverse=True)[1]
