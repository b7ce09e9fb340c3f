"""Variances that borrow from features of similar abundance (Smyth 2004, with a trend).

A few features of any real study, such as genes that some donors lack, vary far more than that prior allows. Two or
three samples can hide this by chance. So each feature also gets the variance that it would have as such an erratic one.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy.special import betaln, digamma, expit, logit, polygamma

FEATURES_PER_KNOT, MAX_KNOTS = 40, 10
ERRATIC_SHARE, ERRATIC_FREEDOM, ERRATIC_SCALE = 0.05, 2.0, 8.0
_PRIOR_FREEDOM = np.geomspace(100, 0.1, 200)
_EXCESS = polygamma(1, _PRIOR_FREEDOM / 2)


class Moderated(NamedTuple):
    """The first row holds if a feature is ordinary, and the second if it is erratic."""

    variances: np.ndarray  # 2 × features
    freedom: np.ndarray  # 2 × 1
    erratic: np.ndarray  # each feature's probability of the second


def moderate(variances: np.ndarray, freedom: float, abundance: np.ndarray) -> Moderated:
    """Return the posterior variances and their degrees of freedom."""
    n_features = len(variances)
    variances = np.maximum(variances, 1e-5 * np.median(variances) + 1e-12)
    if n_features < 3:
        return Moderated(np.tile(variances, (2, 1)), np.full((2, 1), freedom), np.zeros(n_features))
    usual, usual_freedom = _prior(variances, freedom, abundance)
    prior_freedom = np.array([[usual_freedom], [min(usual_freedom, ERRATIC_FREEDOM)]])
    prior_squares = prior_freedom * [[1], [ERRATIC_SCALE]] * usual
    squares, total = prior_squares + freedom * variances, prior_freedom + freedom
    support = (prior_freedom * np.log(prior_squares) - total * np.log(squares)) / 2
    support -= betaln(prior_freedom / 2, freedom / 2)
    return Moderated(squares / total, total, expit(support[1] - support[0] + logit(ERRATIC_SHARE)))


def _prior(variances: np.ndarray, freedom: float, abundance: np.ndarray) -> tuple[np.ndarray, float]:
    """Return the variance to expect at each abundance, and the degrees of freedom that it is worth."""
    n_features = len(variances)
    logs = np.log(variances) - digamma(freedom / 2) + np.log(freedom / 2)
    n_knots = int(np.clip(n_features // FEATURES_PER_KNOT, 1, MAX_KNOTS))
    # Halfway between ranks and logarithms, so that the knots follow the features but reach into the tails.
    _, place, ties = np.unique(abundance, return_inverse=True, return_counts=True)
    ranks = (np.cumsum(ties) - ties / 2)[place]
    position = ranks / n_features + np.log(abundance) / (np.ptp(np.log(abundance)) or 1)
    position = (position - position.min()) / (np.ptp(position) or 1) * (n_knots - 1)
    hats = np.maximum(1 - np.abs(position[:, None] - np.arange(n_knots)), 0)
    trend = hats @ np.linalg.lstsq(hats.T @ hats, hats.T @ logs)[0]
    excess = np.sum((logs - trend) ** 2) / (n_features - n_knots) - polygamma(1, freedom / 2)
    most = freedom * (n_features - n_knots) / 4
    prior_freedom = min(float(np.interp(excess, _EXCESS, _PRIOR_FREEDOM)), most)
    return np.exp(trend + digamma(prior_freedom / 2) - np.log(prior_freedom / 2)), prior_freedom
