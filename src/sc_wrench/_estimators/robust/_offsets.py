"""Which groups to compare, and the group factors that fit those comparisons best."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components

from ._embedding import best_counted
from ._mode import Comparison

if TYPE_CHECKING:
    from collections.abc import Sequence

    from ._mode import Side

NEIGHBOURS, HUBS = 3, 2
MANY_GROUPS = 128  # beyond it near neighbours abound, so each group takes one partner fewer of each kind
PRIOR_SD = 0.3  # of a group's log factor, around its steady depth
# Where genes move in modules, they count for this many times fewer, and this share of the unchanged genes' variance is
# an error of their centre. Both grow by the penalty for groups that were cut out of a continuum.
MODULE_SIZE, MODULE_SHARE, BLUR_PENALTY = 5.0, 0.2, 16.0
UNRESOLVED_SHARE = 0.02  # of that variance, the error from small changes that hide among the unchanged genes


@dataclass(frozen=True)
class Offsets:
    """Log factors of the groups. Groups of different components could not be compared."""

    log_factor: np.ndarray
    standard_error: np.ndarray
    unchanged_share: np.ndarray
    component: np.ndarray
    shares_no_genes: np.ndarray


def choose_partners(sides: Sequence[Side]) -> np.ndarray:
    """Give each group a row of partners: the most similar groups, and a few deep, central ones that all share."""
    n_groups = len(sides)
    if n_groups <= NEIGHBOURS + HUBS + 1:
        return np.tile(np.arange(n_groups), (n_groups, 1))
    n_near, n_hubs = (NEIGHBOURS, HUBS) if n_groups <= MANY_GROUPS else (NEIGHBOURS - 1, HUBS - 1)
    genes = best_counted(np.asarray(sum(side.counts.astype(np.float64) / side.total for side in sides)))
    roots = np.sqrt([side.counts[genes].astype(np.float64) / side.total for side in sides])
    affinity = roots @ roots.T
    hubs = np.argsort(-affinity.mean(axis=1) * [side.total for side in sides])[:n_hubs]
    np.fill_diagonal(affinity, -1)
    return np.column_stack([np.argpartition(-affinity, n_near)[:, :n_near], np.tile(hubs, (n_groups, 1))])


def solve(
    sides: Sequence[Side],
    pairs: np.ndarray,
    comparisons: Sequence[Comparison],
    centres: np.ndarray,
    *,
    design_effect: float,
    blur: float,
) -> Offsets:
    """Fit the pairs by weighted least squares, with a normal prior around the `centres`."""
    n_groups = len(sides)
    table = np.array(comparisons).reshape(-1, len(Comparison._fields))
    usable = np.isfinite(table[:, 1])
    overlapping = usable.copy()
    overlapping[~usable] = [np.minimum(sides[a].counts, sides[b].counts).any() for a, b in pairs[~usable]]
    overlap = _components(pairs[overlapping], n_groups)
    pairs, (log_ratio, variance, width, unchanged, doubt, first_share) = pairs[usable], table[usable].T

    modular = (1 - 1 / design_effect) ** 2 * (1 + BLUR_PENALTY * blur)
    from_modules = MODULE_SIZE * variance + MODULE_SHARE * width + (2 * doubt * log_ratio) ** 2
    variance = design_effect * variance + UNRESOLVED_SHARE * width + modular * from_modules
    # A group's noise is in all of its comparisons, so more of them than a tree needs add little.
    weight = 1 / (variance * max(len(pairs) / max(n_groups - 1, 1), 1))
    ends = np.tile([1.0, -1.0], len(pairs)), pairs.ravel(), 2 * np.arange(len(pairs) + 1)
    incidence = sp.csr_array(ends, shape=(len(pairs), n_groups))
    precision = (incidence.T @ (incidence * weight[:, None])).toarray()
    precision[np.diag_indices(n_groups)] += PRIOR_SD**-2
    covariance = np.linalg.inv(precision)
    centred_variance = covariance.diagonal() - 2 * covariance.mean(axis=1) + covariance.mean()

    def mean_over_pairs(for_first: np.ndarray, for_second: np.ndarray) -> np.ndarray:
        values = np.column_stack([for_first, for_second]) * weight[:, None]
        with np.errstate(invalid="ignore"):
            return np.bincount(pairs.ravel(), values.ravel(), n_groups) / (abs(incidence).T @ weight)

    own_noise = mean_over_pairs(variance * first_share, variance * (1 - first_share))
    own_noise = (1 - 1 / n_groups) ** 2 / (1 / own_noise + PRIOR_SD**-2)
    return Offsets(
        log_factor=covariance @ (incidence.T @ (weight * log_ratio) + centres * PRIOR_SD**-2),
        standard_error=np.sqrt(np.fmax(centred_variance, own_noise).clip(0)),
        unchanged_share=mean_over_pairs(unchanged, unchanged),
        component=_components(pairs, n_groups),
        shares_no_genes=overlap != np.bincount(overlap, [side.total for side in sides]).argmax(),
    )


def _components(pairs: np.ndarray, n_groups: int) -> np.ndarray:
    graph = sp.coo_array((np.ones(len(pairs)), pairs.T.astype(np.int32)), shape=(n_groups, n_groups))
    return connected_components(graph, directed=False)[1]
