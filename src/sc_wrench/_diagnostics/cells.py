"""What the diagnostics take from the cells, one by one and by group."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from .._counts import filled_cells

if TYPE_CHECKING:
    from .._counts import Counts
    from .._labels import Groups


def positive_depth(counts: Counts) -> np.ndarray:
    """Return the depths, with NaN for the empty cells, which have no composition to diagnose. At most one pass."""
    depth = counts.read_depth()
    return np.where(filled_cells(counts), depth, np.nan)


def geometric_means(values: np.ndarray, groups: Groups) -> np.ndarray:
    """Average each group's values on the logarithmic scale."""
    return np.exp(np.bincount(groups.codes, np.log(values)) / groups.sizes)
