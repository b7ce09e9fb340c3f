"""The depth to which cells are brought, so that their own does not show."""

from __future__ import annotations

import numpy as np

from ._labels import Groups
from ._thinning import MAX_KEPT

SHALLOWEST = 0.025  # the middle of a shallow batch that has a twentieth of the cells
SHALLOWEST_OF_A_GROUP = 0.1
MAX_SHORTFALL = 3.0  # cells with a third of that depth still come out exact
DROPLET_READS = 100, 500


def choose_common_depth(depth: np.ndarray, effective_depth: np.ndarray) -> float:
    """Choose the common depth, in the unit of `effective_depth`, which is `depth` corrected for composition."""
    return float(np.quantile(effective_depth[_are_cells(depth)], SHALLOWEST)) * MAX_KEPT / MAX_SHORTFALL


def depth_for_groups(depth: np.ndarray, effective_depth: np.ndarray, groups: Groups) -> float:
    """Choose a depth that nearly all cells of every group have, however small the group."""
    reached = [
        np.quantile(effective_depth[cells][_are_cells(depth[cells])], SHALLOWEST_OF_A_GROUP, method="lower")
        for cells in groups.members()
        if depth[cells].any()
    ]
    return float(min(reached, default=1))


def _are_cells(depth: np.ndarray) -> np.ndarray:
    """Pass over empty droplets. They may be most of the rows, so they are judged by the row of the median read.

    A droplet has up to a fiftieth of its depth, within the usual range, and never over a twentieth. The tail of many
    droplets reaches further, and is followed for as long as it falls steeply.
    """
    ordered = np.sort(depth)
    reads = np.cumsum(ordered)
    typical = ordered[np.searchsorted(reads, reads[-1] / 2)]
    bound = min(np.clip(typical / 50, *DROPLET_READS), typical / 20)
    while bound < typical / 8:
        below, above = np.diff(np.searchsorted(ordered, [bound / 2, bound, 2 * bound], side="right"))
        if below <= 2 * above:
            break
        bound *= 2
    return depth > bound
