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
    independent = np.sum(contrast.weights**2, axis=1) @ residuals**2 + 1e-12
    effects = []
    for codes in clusterings:
        parts = (sp.csr_array((weights, (codes, np.arange(len(codes))))) @ residuals for weights in contrast.weights.T)
        effects.append(float(np.median(sum(np.sum(part**2, axis=0) for part in parts) / independent)))
    return effects
