"""The test, from counts to a table."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy.special import ndtri, stdtr, stdtrit

from ._changes import FoldChanges, fit_changes
from ._design import UntestableError
from ._discoveries import adjust
from ._logs import common_logs, log_shares_kept
from ._shift import Shift, find_shift

if TYPE_CHECKING:
    from ._design import Design

MIN_ANCHORS, MAX_ANCHORS = 5, 2000
OFFSET_ROUNDS = 3
MIN_RELATIVE_DEPTH = 0.01
LEVEL = 0.05  # of the intervals


@dataclass(frozen=True)
class Comparison:
    """A value for each feature, and figures of the whole. Changes are in log2, for one unit of the contrast."""

    features: dict[str, np.ndarray]
    summary: dict[str, float]


def abundant(counts: np.ndarray, min_counts: float) -> np.ndarray:
    """Mark features with enough reads, found in a tenth of the samples, which is taken as at least 2 and at most 5."""
    found = np.count_nonzero(counts, axis=0) >= np.clip(len(counts) / 10, 2, 5)
    return found & (counts.sum(axis=0) >= min_counts)


def too_shallow(depth: np.ndarray, strata: np.ndarray) -> np.ndarray:
    """Mark samples with a sliver of the median depth of their stratum. Depths of NaN do not count."""
    return depth < MIN_RELATIVE_DEPTH * pd.Series(depth).groupby(strata).transform("median").to_numpy()


def compare(
    counts: np.ndarray, design: Design, depth: np.ndarray, anchors: np.ndarray, size_factors: np.ndarray | None = None
) -> Comparison:
    """Test each column of samples × features. Unless size factors are given, the `anchors` among them set the scale."""
    if not counts.size:
        raise UntestableError("no feature has enough counts")
    log_depth = np.log(depth)
    if size_factors is not None:
        log_size = np.log(size_factors)
        changes, shift = fit_changes(counts, design, log_size), Shift(0.0, 0.0, np.nan)
    elif anchors.sum() < MIN_ANCHORS:
        raise UntestableError(f"fewer than {MIN_ANCHORS} features have enough counts to set the scale")
    else:
        log_size = _log_size_factors(counts, design, log_depth, anchors)
        changes, shift = _fit_with_shift(counts, design, log_depth, log_size, anchors)
        log_size = log_size + shift.value * design.dose

    to_log2 = 1 / (np.log(2) * design.span)
    change, errors = changes.change - shift.value, np.sqrt(changes.errors**2 + shift.standard_error**2)
    standard_error, low, high = _interval(change, errors[0], changes)
    p_values = _p_values(change, errors, changes)
    total = fit_changes(counts, design, log_depth)
    features = {
        "log2_fold_change": change * to_log2,
        "standard_error": standard_error * to_log2,
        "low": low * to_log2,
        "high": high * to_log2,
        "p_value": p_values,
        "adjusted_p_value": adjust(p_values),
        "mean_abundance": np.exp(log_size.mean() - log_size) @ counts / len(counts),
        "log2_fold_change_total": total.change * to_log2,
        "adjusted_p_value_total": adjust(_p_values(total.change, total.errors, total)),
    }
    summary = {
        "shift": float(design.direction @ (log_size - log_depth)) * to_log2,
        "normalization_error": shift.standard_error * to_log2,
        "unchanged_share": shift.unchanged_share,
        "degrees_of_freedom": float(changes.degrees_of_freedom[0].max()),
    }
    return Comparison(features, summary)


def _interval(change: np.ndarray, error: np.ndarray, changes: FoldChanges) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the standard error and the ends of the 95% interval.

    `error` is that of the test against zero. A change can be certain and its size not, if the poorer side has few
    reads, so the error runs from that one at zero to the counting error at the estimate.
    """
    quantile = _quantile(changes.degrees_of_freedom[0])
    local = np.maximum(error, np.sqrt(2 / (changes.reads + 0.5)))
    inward = quantile * local / (1 + quantile * (local - error) / np.maximum(np.abs(change), quantile * error))
    outward = quantile * local
    return local, change - np.where(change > 0, inward, outward), change + np.where(change > 0, outward, inward)


def _quantile(freedom: np.ndarray) -> np.ndarray:
    """Interpolate Student's 97.5% point, which is slow to compute for every feature."""
    grid = np.geomspace(freedom.min(), freedom.max(), 128)
    return np.interp(freedom, grid, stdtrit(grid, 1 - LEVEL / 2))


def _p_values(change: np.ndarray, errors: np.ndarray, changes: FoldChanges) -> np.ndarray:
    """Take Student's tail, or the chance that the feature is erratic and strayed this far, if that is larger.

    That chance is kept below `LEVEL`, so that the p-values agree with the intervals.
    """
    scores, freedom = -np.abs(change) / errors, changes.degrees_of_freedom
    p_values, erratic = 2 * stdtr(freedom[0], scores[0]), np.minimum(changes.erratic, LEVEL)
    small = p_values < erratic
    p_values[small] = np.maximum(p_values[small], erratic[small] * 2 * stdtr(freedom[1, small], scores[1, small]))
    return p_values


def _log_size_factors(counts: np.ndarray, design: Design, log_depth: np.ndarray, anchors: np.ndarray) -> np.ndarray:
    """Move each depth by the sample's precision-weighted mean deviation, then all by the shift along the contrast."""
    ranked = np.flatnonzero(anchors)[np.argsort(-np.sqrt(counts).sum(axis=0)[anchors], kind="stable")]
    counts, log_size = counts.take(ranked[:MAX_ANCHORS], axis=1), log_depth
    for _ in range(OFFSET_ROUNDS):
        logs, slope, *_ = common_logs(counts, log_shares_kept(log_size, design.direction))
        variances = np.mean(design.under_null(logs) ** 2, axis=0)
        weights = slope / (variances + np.quantile(variances, 0.1) + 1e-12)
        log_size = log_size + (logs - logs.mean(axis=0)) @ weights / (slope @ weights)
    _, shift = _fit_with_shift(counts, design, log_depth, log_size, np.ones(counts.shape[1], bool))
    return log_size + shift.value * design.dose


def _fit_with_shift(
    counts: np.ndarray, design: Design, log_depth: np.ndarray, log_size: np.ndarray, anchors: np.ndarray
) -> tuple[FoldChanges, Shift]:
    changes = fit_changes(counts, design, log_size, anchors)
    as_normal = changes.errors[0] * _quantile(changes.degrees_of_freedom[0]) / ndtri(1 - LEVEL / 2)
    # Features that one side lacks pile up at their bounds, which must not pass for a peak.
    errors = np.hypot(as_normal, 2 / (changes.reads + 0.01))
    by_depth = float(design.direction @ (log_depth - log_size))
    return changes, find_shift(changes.change[anchors], errors[anchors], changes.sporadic, by_depth)
