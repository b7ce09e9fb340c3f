"""Size factors from spike-ins (Kumar et al. 2018, supplement, section 2)."""

from __future__ import annotations

import numpy as np

from .._counts import Counts
from .._labels import Groups
from .._report import warn
from ._estimate import Estimate, UnsuitableDataError

FEW_COUNTS = 10


def estimate(
    counts: Counts,
    groups: Groups | None,
    rng: np.random.Generator,
    *,
    spike_ins: np.ndarray | None = None,
    amounts: np.ndarray | None = None,
) -> Estimate:
    """Take the counts of `spike_ins` that each cell yields for a unit of the `amounts` added."""
    if spike_ins is None:
        raise UnsuitableDataError("Method 'spike_in' needs the counts of spike-ins.")
    filled = counts.read_depth() > 0
    if (lacking := filled & (spike_ins == 0)).any():
        raise UnsuitableDataError(
            f"There is no spike-in count in {counts.list_cells(lacking)}, so the size factor would be 0. Remove "
            "these, or use `method='robust'`."
        )
    if (noisy := filled & (spike_ins < FEW_COUNTS)).any():
        warn(
            f"There are fewer than {FEW_COUNTS} spike-in counts in {counts.list_cells(noisy)}, so counting noise alone "
            "moves the size factor by over 30%."
        )
    return Estimate(spike_ins if amounts is None else spike_ins / amounts)
