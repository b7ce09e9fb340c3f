"""The test's own size factors: one for each sample, and then the shift along each contrast."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from .._shift import Shift, find_shift
from ._logs import common_logs, log_shares_kept

if TYPE_CHECKING:
    from ._design import Design
    from ._estimates import Estimates

MAX_ANCHORS, ROUNDS = 2000, 2


def log_size_factors(counts: np.ndarray, design: Design, log_depth: np.ndarray, anchors: np.ndarray) -> np.ndarray:
    """Move each depth by the sample's precision-weighted mean deviation in the best-counted `anchors`."""
    reads = np.sqrt(counts).sum(axis=0) * anchors
    counts = counts.compress(anchors & (reads >= np.sort(reads)[-MAX_ANCHORS:][0]), axis=1)
    log_size = log_depth
    for _ in range(ROUNDS):
        logs = common_logs(counts, log_shares_kept(log_size, design))
        deviations = logs.values - logs.values.mean(axis=0)
        variances = np.mean(deviations**2, axis=0)
        weights = logs.slope / (variances + np.quantile(variances, 0.1) + 1e-12)
        log_size = log_size + deviations @ weights / (logs.slope @ weights)
    return log_size


def centred(estimates: Estimates, log_composition: np.ndarray, anchors: np.ndarray) -> tuple[Estimates, Shift]:
    """Move each direction's unchanged features to zero. Also return the least certain shift from library size."""
    directions, shifts = [], []
    for estimate in estimates.directions:
        applied = float(estimate.weights @ log_composition)
        # Student's variance, in place of the normal's
        error = estimate.error * np.sqrt(estimates.freedom / max(estimates.freedom - 2, 1))
        span = np.abs(estimate.weights).sum() / 2  # the search takes changes between two groups, not slopes
        changes, errors = estimate.change + applied, np.maximum(error, estimate.counting_error)
        value, doubt, share, _ = find_shift(changes[anchors] / span, errors[anchors] / span)
        directions.append(estimate.shifted(value * span - applied, doubt * span))
        shifts.append(Shift(value * span, doubt * span, share))
    return replace(estimates, directions=directions), max(shifts, key=lambda shift: shift.standard_error)
