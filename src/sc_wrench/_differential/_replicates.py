"""Signs that rows are no independent replicates."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import scipy.sparse as sp

from ._logs import common_logs, log_shares_kept

if TYPE_CHECKING:
    from collections.abc import Iterable

    from ._design import Contrast, Design

PROBED_FEATURES = 200


def design_effects(
    counts: np.ndarray, size: np.ndarray, design: Design, contrast: Contrast, clusterings: Iterable[np.ndarray]
) -> list[float]:
    """Return, for each clustering of the samples, the factor by which it raises the typical feature's variance."""
    features = np.argsort(-np.sqrt(counts).sum(axis=0), kind="stable")[:PROBED_FEATURES]
    values = common_logs(counts.take(features, axis=1), log_shares_kept(np.log(size), design)).values
    residuals = values - design.basis @ (design.basis.T @ values)

    def sandwich(codes: np.ndarray) -> tuple[np.ndarray, float]:
        """Return each feature's variance from the clusters' sums, and what independent errors of variance 1 give."""
        sums = sp.vstack([sp.csr_array((weights, (codes, np.arange(len(codes))))) for weights in contrast.weights.T])
        expected = np.sum(contrast.weights**2) - np.sum((sums @ design.basis) ** 2)
        return np.sum((sums @ residuals) ** 2, axis=0) + 1e-12, expected + 1e-12

    independent, usual = sandwich(np.arange(len(counts)))
    # Fitting a pair's mean makes its residuals mirror each other, which doubles their sum's variance by itself.
    return [
        float(np.median(variances / independent) / max(expected / usual, 1))
        for variances, expected in map(sandwich, clusterings)
    ]
