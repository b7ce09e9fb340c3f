"""Variances that borrow from features of similar abundance (Smyth 2004, with a trend)."""

from __future__ import annotations

import numpy as np
import pandas as pd
from scipy.special import digamma, polygamma

FEATURES_PER_KNOT, MAX_KNOTS = 40, 10
_PRIOR_FREEDOM = np.geomspace(100, 0.1, 200)
_EXCESS = polygamma(1, _PRIOR_FREEDOM / 2)


def moderate(variances: np.ndarray, freedom: float, abundance: np.ndarray) -> tuple[np.ndarray, float]:
    """Return the posterior variances and their degrees of freedom."""
    n_features = len(variances)
    variances = np.maximum(variances, 1e-5 * np.median(variances) + 1e-12)
    if n_features < 3:
        return variances, freedom
    logs = np.log(variances) - digamma(freedom / 2) + np.log(freedom / 2)
    n_knots = int(np.clip(n_features // FEATURES_PER_KNOT, 1, MAX_KNOTS))
    # Halfway between ranks and logarithms, so that the knots follow the features but reach into the tails.
    ranks = pd.Series(abundance).rank().to_numpy()
    position = ranks / n_features + np.log(abundance) / (np.ptp(np.log(abundance)) or 1)
    position = (position - position.min()) / (np.ptp(position) or 1) * (n_knots - 1)
    hats = np.maximum(1 - np.abs(position[:, None] - np.arange(n_knots)), 0)
    trend = hats @ np.linalg.lstsq(hats.T @ hats, hats.T @ logs)[0]
    excess = np.sum((logs - trend) ** 2) / (n_features - n_knots) - polygamma(1, freedom / 2)
    # With few degrees of freedom the rare very variable features do not show, and would be called if the prior ruled.
    most = min(max(freedom, 2) ** 2, freedom * (n_features - n_knots) / 4)
    prior_freedom = min(float(np.interp(excess, _EXCESS, _PRIOR_FREEDOM)), most)
    prior = np.exp(trend + digamma(prior_freedom / 2) - np.log(prior_freedom / 2))
    return (prior_freedom * prior + freedom * variances) / (prior_freedom + freedom), prior_freedom + freedom
