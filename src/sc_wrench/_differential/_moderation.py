"""Variances that borrow from features of similar abundance: limma's empirical Bayes with a trend (Smyth 2004)."""

from __future__ import annotations

import numpy as np
from scipy.special import digamma, polygamma

FEATURES_PER_KNOT, MAX_KNOTS = 40, 10
# A few features of any real study, such as genes that some donors lack, vary more than the prior allows. So its
# degrees of freedom count, in the tails, for less than this many times a feature's own.
MAX_BORROWING = 4
_PRIOR_FREEDOM = np.geomspace(100, 0.1, 200)
_EXCESS = polygamma(1, _PRIOR_FREEDOM / 2)


class Moderator:
    """A linear spline in abundance, along which the prior variance may run."""

    def __init__(self, abundance: np.ndarray) -> None:
        n_knots = int(np.clip(len(abundance) // FEATURES_PER_KNOT, 1, MAX_KNOTS))
        # Halfway between ranks and logarithms, so that the knots follow the features but reach into the tails.
        _, place, ties = np.unique(abundance.astype(np.float32), return_inverse=True, return_counts=True)
        logs = np.log(abundance)
        position = (np.cumsum(ties) - ties / 2)[place] / len(abundance) + logs / (np.ptp(logs) or 1)
        position = (position - position.min()) / (np.ptp(position) or 1) * (n_knots - 1)
        self._spline = np.maximum(1 - np.abs(position - np.arange(n_knots)[:, None]), 0)
        self._inverse = np.linalg.pinv(self._spline @ self._spline.T, hermitian=True)

    def __call__(self, variances: np.ndarray, freedom: float) -> tuple[np.ndarray, float]:
        """Return the posterior variances and their degrees of freedom."""
        spare = len(variances) - len(self._spline)
        if spare < 2:
            return variances, freedom
        variances = np.maximum(variances, 1e-5 * variances.mean())
        logs = np.log(variances) - digamma(freedom / 2) + np.log(freedom / 2)
        trend = self._inverse @ (self._spline @ logs) @ self._spline
        excess = np.sum((logs - trend) ** 2) / spare - polygamma(1, freedom / 2)
        prior_freedom = min(float(np.interp(excess, _EXCESS, _PRIOR_FREEDOM)), freedom * spare / 4)
        prior = np.exp(trend + digamma(prior_freedom / 2) - np.log(prior_freedom / 2))
        posterior = (prior_freedom * prior + freedom * variances) / (prior_freedom + freedom)
        return posterior, freedom + 1 / (1 / prior_freedom + 1 / (MAX_BORROWING * freedom))
