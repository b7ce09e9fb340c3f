"""Corrections for groups and along covariates, from the shifts between pools of their cells."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.sparse.linalg import cg
from scipy.spatial import KDTree

from ._constants import CHANCE, PARTNERS, USUAL_SHIFT
from ._shift import find_shifts

if TYPE_CHECKING:
    from ._axes import Axes
    from ._pools import Pools


class Comparison(NamedTuple):
    """What comparing the groups has shown of each. `unchanged` is NaN where no unchanged genes stand out."""

    offset: np.ndarray  # the log of its correction
    variance: np.ndarray
    unchanged: np.ndarray
    position: np.ndarray  # mean scores
    detects: np.ndarray  # groups × genes

    def take(self, groups: np.ndarray) -> Comparison:
        """Choose groups, with -1 for one of which nothing is known."""
        unknown = 0, USUAL_SHIFT**2, np.nan, 0, False
        return Comparison(
            *(np.insert(part, len(part), fill, axis=0)[groups] for part, fill in zip(self, unknown, strict=True))
        )


def group_offsets(pools: Pools, position: np.ndarray, axes: Axes) -> Comparison:
    """Compare each group with those nearest to it, and find the offsets that fit all comparisons best (10)."""
    n_groups = len(position)
    if n_groups == 1:
        return Comparison(np.zeros(1), np.zeros(1), np.full(1, np.nan), position, pools.shares > 0)
    # Where the scores cannot tell groups apart, their depths break the tie, and not the order of their names.
    positions = np.column_stack([position * np.sqrt(axes.strength * axes.reality), 1e-6 * np.log(pools.per_read)])
    nearest = KDTree(positions).query(positions, min(PARTNERS + 1, n_groups))[1]
    pairs = np.column_stack([np.repeat(np.arange(n_groups), nearest.shape[1]), nearest.ravel()])
    first, second = np.unique(np.sort(pairs[pairs[:, 0] != pairs[:, 1]], axis=1), axis=0).T
    shifts = find_shifts(pools, first, second, axes.dispersion)
    by_chance = CHANCE * np.log(len(first)) * shifts.variance / (shifts.mean**2 + 1e-30)
    clear = shifts.mean * np.maximum(1 - by_chance**2, 0) / (1 + np.square(shifts.variance / USUAL_SHIFT**2))

    identity = sp.eye_array(n_groups, format="csr")
    differences = identity[first] - identity[second]
    weighted = differences.T / shifts.variance
    system = weighted @ differences + identity / (2 * USUAL_SHIFT) ** 2
    value = cg(system, weighted @ clear, rtol=1e-8, M=sp.diags_array(1 / system.diagonal()))[0]
    # All pairs of a group share its cells and its modules of genes, so more of them do not make it surer.
    total = abs(weighted).sum(axis=1)
    variance = abs(weighted) @ (shifts.variance + np.square(shifts.mean - differences @ value)) / total / 2
    unchanged = abs(weighted) @ shifts.unchanged / total
    return Comparison(
        value, variance, np.where(2 * variance < (USUAL_SHIFT / 2) ** 2, unchanged, np.nan), position, pools.shares > 0
    )
