"""DESeq2's "poscounts": the median of ratios, with zeros left out."""

from __future__ import annotations

import numpy as np

from .._counts import Counts
from .._labels import Groups
from ._estimate import Estimate, on_filled_cells
from ._logs import mean_logs
from ._ratios import median_ratios


@on_filled_cells
def estimate(counts: Counts, groups: Groups, rng: np.random.Generator) -> Estimate:
    """Take each cell's median ratio, over its detected genes, to the n-th root of their positive counts' product."""
    log_reference, _ = mean_logs(counts)
    return Estimate(median_ratios(counts, log_reference, "poscounts"))
