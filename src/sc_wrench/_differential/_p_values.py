"""One p-value for a change in abundance or in presence, and an interval that agrees with it."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from scipy.special import fdtrc, ndtri, stdtrit

if TYPE_CHECKING:
    from ._estimates import Estimate, Estimates

LEVEL = 0.05  # of the intervals
PRESENCE_WEIGHT = 0.3  # in the harmonic mean of the two p-values
FEW_SAMPLES = 3  # with so few that could differ in presence, its weight is halved
MIN_P = 1e-300
_ROOTS = np.sinh(np.linspace(0, 10, 801))  # of F statistics, where tails are tabulated


def p_values(estimates: Estimates, least: float = 0.0) -> np.ndarray:
    """Test against changes of up to `least`, as limma's treat does (McCarthy and Smyth 2009)."""
    scores = np.array([_scores(estimate, least) for estimate in estimates.directions])
    tails = []
    for kind, freedom in enumerate((estimates.freedom, estimates.presence_freedom)):
        if len(scores) > 1 or not least:
            tails.append(_tail(np.sqrt(np.mean(scores[:, kind, 0] ** 2, axis=0)), len(scores), freedom))
        else:
            near, far = _tail(np.abs(scores[0, kind]), 1, freedom) / 2
            tails.append(np.where(scores[0, kind, 0] > 0, near, 1 - near) + far)
    if len(scores) == 1:  # presence speaks only for a change that both abundance and the mean count show
        (estimate,) = estimates.directions
        tails[1][estimate.presence * estimate.change * estimate.if_lost <= 0] = 1
    weight = PRESENCE_WEIGHT / (1 + np.square(FEW_SAMPLES / np.maximum(estimates.undecided_samples, 1e-9)))
    return np.minimum(1 / ((1 - weight) / tails[0] + weight / tails[1]), 1)


def normal_scores(p: np.ndarray) -> np.ndarray:
    """Return the positive z of two-sided p-values."""
    return -ndtri(p / 2)


def interval(estimates: Estimates, p: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the standard error and the ends of the 95% interval, given the p-values against no change."""
    (estimate,), quantile = estimates.directions, stdtrit(estimates.freedom, 1 - LEVEL / 2)
    size = np.abs(estimate.change)
    at_zero, at_estimate = (np.hypot(_error(estimate, at), estimate.normalization_error) for at in (0, np.inf))
    near = size - quantile * at_estimate / (
        1 + quantile * (at_estimate - at_zero) / np.maximum(size, quantile * at_zero)
    )
    # Where presence decides the matter, the near end follows from the p-value.
    from_p = size * (1 - ndtri(1 - LEVEL / 2) / np.maximum(normal_scores(p), 1))
    near = np.where((near > 0) == (p < LEVEL), near, from_p)
    near = np.where(near > 0, near * np.maximum(estimate.if_lost, 0.01), near)
    far = size + quantile * at_estimate
    rose = estimate.change > 0
    return at_estimate, np.where(rose, near, -far), np.where(rose, far, -near)


def _error(estimate: Estimate, at: float) -> np.ndarray:
    """Let the error run from that of the test, at no change, to that of counting at the estimate."""
    way = np.minimum(at / (np.abs(estimate.change) + MIN_P), 1)
    return estimate.error + way * np.maximum(estimate.counting_error - estimate.error, 0)


def _scores(estimate: Estimate, least: float) -> np.ndarray:
    """Return t statistics, as (abundance, presence) × (against `least`, against its negative) × features.

    Presence gets the error that its own t statistic implies for the fold change. So a change that the normalization
    or `least` can explain is not called for its presence either.
    """
    size = np.abs(estimate.change) + 1e-12
    errors = np.array([_error(estimate, least), size * estimate.presence_error / (np.abs(estimate.presence) + 1e-12)])
    gaps = np.array([size - least, size + least] if least else [size])
    return gaps / np.sqrt(np.square(errors) + estimate.normalization_error**2)[:, None]


def _tail(roots: np.ndarray, numerator: int, denominator: float) -> np.ndarray:
    """Interpolate the F distribution's tail, to three digits, which takes a tenth of the time of computing it."""
    table = np.log(np.maximum(fdtrc(numerator, denominator, _ROOTS**2), MIN_P))
    place = np.minimum(np.arcsinh(roots) * ((len(_ROOTS) - 1) / np.arcsinh(_ROOTS[-1])), len(_ROOTS) - 1.001)
    below = place.astype(np.intp)
    return np.exp(table[below] + (place - below) * np.diff(table)[below])
