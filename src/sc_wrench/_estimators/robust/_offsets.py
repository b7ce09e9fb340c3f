"""Stage 5: an offset for each cluster or label, from the shifts that are left between pools of their cells."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.sparse.linalg import cg
from scipy.spatial import KDTree

from ..._shift import MAX_TRUSTED_ERROR, USUAL_SHIFT, WIDE, find_shift

if TYPE_CHECKING:
    from ._components import Components
    from ._pools import Pools

NEIGHBOURS = 3  # similar groups share the most unchanged genes
MIN_READS = 3  # the log of fewer is biased; a higher bar favours the genes that rose
# A shift fades where its peak is this wide, or its error this large.
MAX_WIDTH, MAX_ERROR = 0.18, 0.13
USUAL_OFFSET = 0.22  # the prior's standard deviation, which keeps a chain of small groups from moving large ones
MODULE_SHARE = 0.075  # of a typical gene's dispersion is shared with other genes, so more genes do not average it out


class PairShift(NamedTuple):
    """The shift that is left between two pools."""

    value: float
    applied: float  # what of it can be trusted
    settled: float  # from 0 to 1, where its error can be believed
    variance: float
    unchanged: float


class Comparison(NamedTuple):
    """What comparing the groups has shown of each. `unchanged` is NaN where the counts do not settle the shift."""

    offset: np.ndarray  # the log of its correction
    variance: np.ndarray
    unchanged: np.ndarray
    position: np.ndarray  # mean scores, as far as the group's scale still rests on the slopes
    detects: np.ndarray  # groups × genes

    def take(self, groups: np.ndarray) -> Comparison:
        """Choose groups, with -1 for one of which nothing is known."""
        unknown = 0, USUAL_SHIFT**2, np.nan, 0, False
        return Comparison(
            *(np.insert(part, len(part), fill, axis=0)[groups] for part, fill in zip(self, unknown, strict=True))
        )


def compare_pools(pools: Pools, first: int, second: int, dispersion: np.ndarray, caution: float = 1) -> PairShift:
    """Search for the unchanged genes. With more `caution`, a shift must stand further out of its error."""
    pair = [first, second]
    counts, per_cell = pools.shares[pair] * pools.n_reads[pair, None], (1 / pools.n_cells[pair]).sum()
    changes, reads = pools.log_changes(first, second)
    genes = reads > MIN_READS
    if not (counts[:, genes] > 0.5).all(axis=0).any():
        return PairShift(0, 0, 0, USUAL_SHIFT**2, 0)
    variances = (1 / (counts[:, genes] + 0.5)).sum(axis=0) + dispersion[genes] * per_cell
    earlier = np.log(pools.depth_per_size[second] / pools.depth_per_size[first])  # the search starts at library size
    shift = find_shift(changes[genes] + earlier, np.sqrt(variances))
    left, variance = shift.value - earlier, shift.standard_error**2 + 1e-6

    with_modules = variance + _shared_variance(dispersion, per_cell)
    doubt = (shift.width / MAX_WIDTH) ** 2 + variance / MAX_ERROR**2
    # Shrinking what lies within its error keeps labels that mean nothing from adding noise.
    by_chance = caution * (with_modules + shift.width**2) / (left**2 + 1e-12)
    settled = np.exp(-((2 * (shift.width / WIDE) ** 2 + with_modules / MAX_TRUSTED_ERROR**2) ** 4))
    return PairShift(left, left * np.exp(-(doubt**4)) / (1 + by_chance**2), settled, variance, shift.unchanged_share)


def _shared_variance(dispersion: np.ndarray, per_cell: np.ndarray) -> np.ndarray:
    return MODULE_SHARE * np.median(dispersion) * per_cell


def group_offsets(pools: Pools, position: np.ndarray, components: Components, caution: float = 1) -> Comparison:
    """Compare each group with its nearest, and fit offsets to all these shifts by weighted least squares."""
    n_groups = len(position)
    if n_groups == 1:
        return Comparison(np.zeros(1), np.zeros(1), np.full(1, np.nan), position, pools.shares > 0)
    # Where the scores cannot tell groups apart, their depths break the tie, and not the order of their names.
    scale = np.sqrt(components.eigenvalues * components.signal)
    points = np.column_stack([position * scale, 1e-6 * np.log(pools.n_reads)])
    nearest = KDTree(points).query(points, min(NEIGHBOURS + 1, n_groups))[1]
    pairs = np.column_stack([np.repeat(np.arange(n_groups), nearest.shape[1]), nearest.ravel()])
    pairs = np.unique(np.sort(pairs[pairs[:, 0] != pairs[:, 1]], axis=1), axis=0)
    caution *= 1 + np.log(len(pairs))  # of many pairs, some stand out by chance
    shifts = [compare_pools(pools, a, b, components.dispersion, caution) for a, b in pairs.tolist()]
    shift, applied, settled, variance, unchanged = np.transpose(shifts)

    # Minimize Σ (offset[a] - offset[b] - applied)² / variance + Σ offset² / USUAL_OFFSET².
    identity = sp.eye_array(n_groups, format="csr")
    differences = identity[pairs[:, 0]] - identity[pairs[:, 1]]
    per_cell = (1 / pools.n_cells[pairs]).sum(axis=1)
    # A group of a few cells follows its large neighbours, and must not move them against each other.
    smallness = np.sqrt(per_cell / per_cell.min())
    weighted = differences.T / (smallness * (variance + _shared_variance(components.dispersion, per_cell)))
    system = weighted @ differences + identity / USUAL_OFFSET**2
    offset = cg(system, weighted @ applied, rtol=1e-8, atol=1e-9, M=sp.diags_array(1 / system.diagonal()))[0]

    # All pairs of a group share its cells, so more of them do not make it surer. Each group has half of a pair's error.
    mean_of_pairs = abs(weighted) / abs(weighted).sum(axis=1)[:, None]
    settled = mean_of_pairs @ settled
    variance = mean_of_pairs @ (variance + np.square(shift - differences @ offset)) / 2
    unchanged = np.where((settled > 0.5) & (2 * variance < MAX_TRUSTED_ERROR**2), mean_of_pairs @ unchanged, np.nan)
    position = position * (1 - settled)[:, None]
    return Comparison(offset, variance, unchanged, position, pools.shares > 0)
