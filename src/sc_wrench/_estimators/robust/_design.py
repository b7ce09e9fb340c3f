"""What labels and covariates add: shifts that the counts alone did not show."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components

from ..._blas import one_blas_thread
from ._gene_weights import moderated
from ._offsets import Comparison, compare_pools, group_offsets
from ._pools import Pools, averaging, sides
from ._sample import cell_weights
from ._sums import Shares, moments

if TYPE_CHECKING:
    from ..._labels import Groups
    from ._model import Fit, Placed
    from ._sample import Sample

LEFT_OVER = 0.1  # of a confounder is left in, so that a design that is wholly confounded still has an answer
MAX_ENRICHMENT = 2  # a cluster that one of many labels has to itself keeps its weight


@one_blas_thread()
def compare_groups(fit: Fit, sample: Sample, size: np.ndarray, placed: Placed, groups: Groups) -> Comparison:
    """Find the offsets of labelled groups from their sampled cells."""
    present, codes = np.unique(groups.codes[sample.cells], return_inverse=True)
    weight = cell_weights(sample.block.depth)
    means = averaging(codes, weight)
    # Two mixtures of the same cell types differ by the genes of each type, which would pass for unchanged ones.
    enrichment = means @ placed.membership / fit.model.clusters.frequencies
    weight /= np.einsum("jk,jk->j", placed.membership, np.minimum(enrichment, MAX_ENRICHMENT)[codes]) + LEFT_OVER
    shares = fit.shares._replace(size=size[sample.cells])
    pools = Pools.of(averaging(codes, weight).T, shares)
    # Among few samples the components take up all scatter, which would then pass for a wide peak.
    dispersion, taken_up = fit.components.dispersion, fit.components.signal.sum() / sample.n_common
    dispersion = dispersion + taken_up * np.maximum(_dispersion_within(pools, shares, codes, weight) - dispersion, 0)
    place = np.full(len(groups), -1)
    place[present] = np.arange(len(present))
    return group_offsets(pools, means @ placed.scores, fit.components._replace(dispersion=dispersion)).take(place)


def _dispersion_within(pools: Pools, shares: Shares, codes: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """Return each gene's squared biological coefficient of variation within the groups."""
    weight = weight / weight.sum()
    mean, square = moments(shares.capped, shares.n_genes, shares.size, weight, less=0)
    frequencies = np.bincount(codes, weight)
    of_means, residual_share = frequencies @ np.square(pools.shares) + 1e-30, frequencies @ (1 - 1 / pools.n_cells)
    variance = (square - of_means) / (residual_share + 1e-3) - mean * (weight @ (1 / shares.size))
    return moderated(np.maximum(variance / of_means, 0), mean + 1e-30, weight)


def contrasts(values: np.ndarray, groups: Groups, filled: np.ndarray) -> np.ndarray:
    """Return the part of each covariate that is its own: apart from the others and, where it can be, from the labels.

    The columns are scaled so that `contrasts.T @ y` gives the slopes of `y` along the covariates.
    """
    centred = (values - values[filled].mean(axis=0)) * filled[:, None]
    n_filled = np.maximum(np.bincount(groups.codes, filled), 1)
    means = np.column_stack([np.bincount(groups.codes, column) / n_filled for column in centred.T])
    own = centred - (1 - LEFT_OVER) * means[groups.codes] * filled[:, None]
    return np.linalg.solve(own.T @ centred, own.T).T


def compare_along(
    fit: Fit, sample: Sample, size: np.ndarray, values: np.ndarray, directions: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Compare the cells that are high in each covariate with those that are low. Return the slopes and variances."""
    weight = cell_weights(sample.block.depth) * (np.arange(len(sample.cells)) < sample.n_common)
    weights = sides(directions[sample.cells], weight / weight.sum())
    pools, n = Pools.of(weights, fit.shares._replace(size=size[sample.cells])), values.shape[1]
    shifts = [compare_pools(pools, k, k + n, fit.components.dispersion) for k in range(n)]
    shift, applied, _, variance, _ = np.transpose(shifts)
    per_shift = np.linalg.pinv((weights[:, :n] - weights[:, n:]).T @ values[sample.cells])
    return per_shift @ applied, np.square(per_shift) @ (variance + np.square(shift - applied))


def link_groups(comparison: Comparison) -> np.ndarray:
    """Label the sets of groups that genes join, with 0 for the largest and for groups without counts."""
    detects = sp.csr_array(comparison.detects)
    sets = connected_components(sp.block_array([[None, detects], [detects.T, None]]))[1][: detects.shape[0]]
    counted = comparison.detects.any(axis=1)
    return np.where(counted & (sets != np.bincount(sets, counted).argmax()), sets + 1, 0)
