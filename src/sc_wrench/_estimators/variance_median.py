"""DESeq's median of ratios, adjusted by gene variances (Kumar et al. 2018, supplement, equation 14)."""

from __future__ import annotations

import numpy as np

from .._counts import Counts
from .._labels import Groups
from ._estimate import Estimate, on_filled_cells
from ._ratios import median_ratios, zero_free_reference
from .published import fit_model

METHOD = "variance_median"


@on_filled_cells
def estimate(counts: Counts, groups: Groups, rng: np.random.Generator) -> Estimate:
    """Take the median, over the genes without a zero, of count / (geometric mean × exp(s² / 2))."""
    log_means = zero_free_reference(counts, METHOD)
    variance = fit_model(counts, groups, METHOD).variance
    return Estimate(median_ratios(counts, log_means + variance / 2, METHOD), per_gene={"variance": variance})
