"""Size factors from spike-ins (Kumar et al. 2018, supplement, section 2)."""

from __future__ import annotations

from typing import TYPE_CHECKING

from .._report import counted, warn
from ._estimate import Estimate, UnsuitableDataError

if TYPE_CHECKING:
    import numpy as np

    from .._counts import Counts
    from .._labels import Groups

FEW_COUNTS = 10


def estimate(
    counts: Counts, groups: Groups | None, rng: np.random.Generator, *, totals: np.ndarray, amounts: np.ndarray
) -> Estimate:
    """Take the counts that each cell yields for a unit of spike-in added."""
    filled = counts.read_depth() > 0
    if (lacking := filled & (totals == 0)).any():
        raise UnsuitableDataError(
            f"There is no spike-in count in {counted(lacking.sum(), 'cell')} ({counts.name_cells(lacking)}), so the "
            "size factor would be 0. Remove such cells, or use `method='robust'`."
        )
    if (noisy := filled & (totals < FEW_COUNTS)).any():
        warn(
            f"There are fewer than {FEW_COUNTS} spike-in counts in {counted(int(noisy.sum()), 'cell')} "
            f"({counts.name_cells(noisy)}), so counting noise alone moves the size factor by over 30%."
        )
    return Estimate(totals / amounts)
