"""Local quadratic gamma regression with a log link, on the knots that R's locfit chooses."""

from __future__ import annotations

from itertools import pairwise
from typing import NamedTuple

import numpy as np

NEAREST_SHARE = 0.7
MAX_GAP = 0.8  # between knots, in bandwidths
MAX_HALVINGS = 8
MAX_STEPS = 50


class _Knot(NamedTuple):
    at: float
    bandwidth: float
    level: float
    slope: float


def gamma_trend(x: np.ndarray, y: np.ndarray, new_x: np.ndarray) -> np.ndarray:
    """Predict positive `y` at `new_x`, from fits at knots that are added until no gap is wide for its bandwidth."""
    from scipy.interpolate import CubicHermiteSpline

    distinct = np.unique(x.round(9))
    if len(distinct) < 4:
        return np.full(len(new_x), y.mean())
    low, high = x.min(), x.max()
    knots = [_fit_knot(x, y, distinct, low), _fit_knot(x, y, distinct, high)]
    for _ in range(MAX_HALVINGS):
        wide = [(a, b) for a, b in pairwise(knots) if b.at - a.at > MAX_GAP * min(a.bandwidth, b.bandwidth)]
        knots = sorted(knots + [_fit_knot(x, y, distinct, (a.at + b.at) / 2) for a, b in wide])
    at, _, level, slope = np.transpose(knots)
    inside = new_x.clip(low, high)
    beyond = new_x - inside
    curvature = _fit_quadratic((x - x.mean()) / (high - low), y, np.ones(len(x)))[2] / (high - low) ** 2
    spline = CubicHermiteSpline(at, level, slope)
    # Past the knots locfit adds the bend of one global quadratic, which can run away; hence the bounds.
    log_trend = spline(inside) + beyond * spline(inside, 1) + curvature * beyond**2
    return np.exp(log_trend.clip(np.log(y.min() / 2), np.log(y.max() * 2)))


def _fit_knot(x: np.ndarray, y: np.ndarray, distinct: np.ndarray, at: float) -> _Knot:
    distance = np.abs(x - at)
    rank = int(NEAREST_SHARE * len(x) + 1e-9) - 1
    bandwidth = np.partition(distance, rank)[rank]
    third_nearest = np.partition(np.abs(distinct - at), 2)[2]
    if bandwidth < 1.001 * third_nearest:  # ties have left fewer than the three points that a quadratic needs
        bandwidth = 1.5 * third_nearest
    near = distance < bandwidth
    offset = (x[near] - at) / bandwidth
    level, slope, _ = _fit_quadratic(offset, y[near], (1 - np.abs(offset) ** 3) ** 3)
    return _Knot(at, bandwidth, level, slope / bandwidth)


def _fit_quadratic(x: np.ndarray, y: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Fit by Fisher scoring. scikit-learn's `GammaRegressor` agrees, but its import adds 1.1 s to a 0.1 s method."""
    powers = np.stack([np.ones(len(x)), x, x * x])
    weighted = powers * weights
    projection = np.linalg.pinv(weighted @ powers.T, hermitian=True) @ weighted
    coefficients = projection @ np.log(y)
    for _ in range(MAX_STEPS):
        step = projection @ (y * np.exp(-coefficients @ powers) - 1)
        coefficients += step / max(np.abs(step @ powers).max(), 1)
        if np.abs(step).max() < 1e-10:
            break
    return coefficients
