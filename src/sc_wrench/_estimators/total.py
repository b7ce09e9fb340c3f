"""Library size: no correction for composition."""

from __future__ import annotations

import numpy as np

from .._counts import Counts
from .._labels import Groups
from ._estimate import Estimate, on_filled_cells


@on_filled_cells
def estimate(counts: Counts, groups: Groups, rng: np.random.Generator) -> Estimate:
    """Take each cell's total."""
    return Estimate(counts.depth)
