"""The median of ratios over positive counts, under a hurdle model (Kumar et al. 2018, supplement, equation 18)."""

from __future__ import annotations

import numpy as np

from .._counts import Counts
from .._labels import Groups
from ._estimate import Estimate, on_filled_cells
from .published import LeaveOneOut

METHOD = "hurdle_median"


@on_filled_cells
def estimate(counts: Counts, groups: Groups, rng: np.random.Generator) -> Estimate:
    """Multiply the depth by the median ratio. Equation 18 prints its inverse, against its own equation 17."""
    ratios, model = LeaveOneOut.fit(counts, groups, METHOD)
    log_medians = ratios.log_medians(counts, model.moments.log_depth, METHOD)
    return Estimate(counts.depth * np.exp(log_medians), per_gene=model.per_gene)
