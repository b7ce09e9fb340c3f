"""The test, from counts to the columns of a table."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from .._shift import Shift
from ._design import UntestableError
from ._discoveries import adjust
from ._estimates import Study
from ._lone_sample import against_empirical_null
from ._normalization import centred, log_size_factors
from ._p_values import LEVEL, interval, normal_scores, p_values
from ._shrinkage import shrink

if TYPE_CHECKING:
    from collections.abc import Sequence

    from ._design import Contrast, Design
    from ._estimates import Estimates

MIN_RELATIVE_DEPTH = 0.01
LOG_2 = float(np.log(2))


@dataclass(frozen=True)
class Comparison:
    """A value for each feature, and figures of the whole. Changes are in log2, for one unit of the contrast."""

    features: dict[str, np.ndarray]
    summary: dict[str, float]
    has_lone_side: bool


def abundant(counts: np.ndarray, min_counts: float) -> np.ndarray:
    """Mark features with enough reads, found in a tenth of the samples, which is taken as at least 2 and at most 5."""
    found = np.count_nonzero(counts, axis=0) >= np.clip(len(counts) / 10, 2, 5)
    return found & (counts.sum(axis=0) >= min_counts)


def too_shallow(depth: np.ndarray, strata: np.ndarray) -> np.ndarray:
    """Mark samples with a sliver of the median depth of their stratum. Depths of NaN do not count."""
    return depth < MIN_RELATIVE_DEPTH * pd.Series(depth).groupby(strata).transform("median").to_numpy()


def compare(
    counts: np.ndarray,
    design: Design,
    contrasts: Sequence[Contrast],
    depth: np.ndarray,
    anchors: np.ndarray,
    size_factors: np.ndarray | None = None,
    min_change: float = 0.0,
) -> tuple[list[Comparison | str], np.ndarray]:
    """Test each column of samples × features. Unless size factors are given, the `anchors` among them set the scale.

    Returns each contrast's result or the reason that it has none, and the samples' size factors.
    """
    if not counts.size:
        raise UntestableError("no feature has enough counts")
    if len(counts) == design.basis.shape[1]:
        raise UntestableError(f"there are no replicates, as the design uses up all {len(counts)} samples")
    log_depth = np.log(depth)
    if size_factors is None and not anchors.any():
        raise UntestableError("no feature that is to set the scale has enough counts")
    if size_factors is None and not anchors.all():
        controls = counts[:, anchors].sum(axis=1) + 0.5
        size_factors = controls if anchors.sum() < 3 else None  # too few to outvote one another
    else:
        controls = depth
    baseline = np.log(controls)
    log_size = log_size_factors(counts, design, baseline, anchors) if size_factors is None else np.log(size_factors)

    by_depth = _by_depth(Study(counts, design, log_depth), contrasts, min_change * LOG_2)
    study, outcomes = Study(counts, design, log_size), list[Comparison | str]()
    mean_abundance = np.exp(log_size.mean() - log_size) @ counts / len(counts)
    for contrast, total in zip(contrasts, by_depth, strict=True):
        if isinstance(total, str):
            outcomes.append(total)
            continue
        estimates, shift = study.estimate(contrast), None
        if size_factors is None:
            estimates, shift = centred(estimates, log_size - baseline, anchors)
        estimates = against_empirical_null(estimates, study.logs.slope)
        applied = float(estimates.directions[0].weights @ ((log_size if shift is None else baseline) - log_depth))
        shift = Shift(applied, 0.0, np.nan) if shift is None else shift._replace(value=shift.value + applied)
        features = _columns(estimates, contrast, min_change * LOG_2) | _shares_present(study.logs.seen, contrast)
        summary = {
            "shift": np.nan if contrast.sides is None else shift.value / LOG_2,
            "normalization_error": shift.standard_error / LOG_2,
            "unchanged_share": shift.unchanged_share,
            "degrees_of_freedom": estimates.freedom,
            "share_lost_to_normalization": _share_lost(estimates, features, min_change * LOG_2),
        }
        outcomes.append(
            Comparison(features | {"mean_abundance": mean_abundance} | total, summary, estimates.has_lone_side)
        )
    return outcomes, np.exp(log_size - log_size.mean())


def _by_depth(study: Study, contrasts: Sequence[Contrast], least: float) -> list[dict[str, np.ndarray] | str]:
    outcomes: list[dict[str, np.ndarray] | str] = []
    for contrast in contrasts:
        try:
            estimates = against_empirical_null(study.estimate(contrast), study.logs.slope)
        except UntestableError as error:
            outcomes.append(str(error))
        else:
            change = _change(estimates, contrast) / LOG_2
            outcomes.append({"log2_fold_change_total": change, "p_value_total": p_values(estimates, least)})
    return outcomes


def _change(estimates: Estimates, contrast: Contrast) -> np.ndarray:
    """Return the change or, for any difference, the range of the fitted effect over the cells of the design."""
    if contrast.sides is not None:
        return estimates.directions[0].change
    patterns = pd.DataFrame([estimate.pattern for estimate in estimates.directions]).T.groupby(contrast.cells).mean()
    return np.ptp(patterns.to_numpy() @ [estimate.change for estimate in estimates.directions], axis=0)


def _columns(estimates: Estimates, contrast: Contrast, least: float) -> dict[str, np.ndarray]:
    p, change = p_values(estimates, least), _change(estimates, contrast)
    if contrast.sides is None:
        error = low = high = shrunken = np.full(len(p), np.nan)
    else:
        error, low, high = interval(estimates, p_values(estimates) if least else p)
        shrunken = shrink(change, error)
    in_log2 = {
        "log2_fold_change": change,
        "standard_error": error,
        "low": low,
        "high": high,
        "shrunken_log2_fold_change": shrunken,
    }
    tests = {"p_value": p, "statistic": np.copysign(normal_scores(p), change)}
    return {name: values / LOG_2 for name, values in in_log2.items()} | tests


def _shares_present(seen: np.ndarray, contrast: Contrast) -> dict[str, np.ndarray]:
    """Average the chance of being seen over each side or, for any difference, the highest and the lowest cell."""
    if contrast.sides is None:
        members = contrast.cells == np.unique(contrast.cells)[:, None]
    else:
        members = contrast.sides == np.array([[1], [-1]])
    shares = members / members.sum(axis=1, keepdims=True) @ seen
    level, reference = (shares.max(axis=0), shares.min(axis=0)) if contrast.sides is None else shares
    return {"share_present": level, "share_present_reference": reference}


def _share_lost(estimates: Estimates, features: dict[str, np.ndarray], least: float) -> float:
    """Return the share of the calls that the normalization's error costs. Five calls are added, lest a few count."""
    if not any(estimate.normalization_error for estimate in estimates.directions):
        return 0.0
    p, change = features["p_value"], features["log2_fold_change"]
    exact = replace(estimates, directions=[replace(each, normalization_error=0.0) for each in estimates.directions])
    calls, if_exact = (int(np.sum(adjust([values], [change])[0] < 2 * LEVEL)) for values in (p, p_values(exact, least)))
    return max(if_exact - calls, 0) / (if_exact + 5)
