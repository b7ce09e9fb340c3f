"""Each gene's variance of log counts, beyond what groups and depth explain."""

from __future__ import annotations

import numpy as np
from scipy.special import digamma, polygamma

from .._estimate import MIN_GENES, UnsuitableDataError
from ._moments import Moments
from ._trend import gamma_trend

COLLINEAR = 1e-14  # the squared tolerance by which R's `lm` finds a column redundant


def gene_variances(moments: Moments, method: str) -> np.ndarray:
    """Take residual variances, fill their gaps from a trend, and shrink them together. NaN for undetected genes."""
    seen = moments.n_cells > 0
    variance, freedom = (values[seen] for values in _residual_variances(moments))
    known = variance > 0
    if known.sum() < MIN_GENES:
        raise UnsuitableDataError(
            f"Method {method!r} needs the variance within groups for at least {MIN_GENES} genes or taxa, and finds "
            f"it for {known.sum()}: there are too few of them, or too few counts, cells or samples in a group. Use "
            "`method='robust'`, or coarser groups."
        )
    if not known.all():
        mean_log = moments.y[seen] / moments.n_cells[seen]
        variance[~known] = gamma_trend(mean_log[known], variance[known] ** 0.25, mean_log[~known]) ** 4
    shrunken = np.full(len(seen), np.nan)
    shrunken[seen] = squeeze(variance, freedom.max())
    return shrunken


def squeeze(variance: np.ndarray, freedom: float) -> np.ndarray:
    """Shrink variances toward a prior whose scaled F distribution matches their logs' moments (Smyth 2004)."""
    from scipy.optimize import brentq

    floored = np.maximum(variance, 1e-5 * np.median(variance))
    half = freedom / 2
    logs = np.log(floored) - digamma(half) + np.log(half)
    excess = logs.var(ddof=1) - polygamma(1, half)
    if excess <= 0:
        return np.full(len(variance), floored.mean())
    # 1/h < trigamma(h) < 1/h + 1/h², which brackets the root.
    prior_half = brentq(lambda h: polygamma(1, h) - excess, 0.5 / excess, 2 / excess + 2)
    prior = np.exp(logs.mean() + digamma(prior_half) - np.log(prior_half))
    return (half * variance + prior_half * prior) / (half + prior_half)


def _residual_variances(moments: Moments) -> tuple[np.ndarray, np.ndarray]:
    """Regress log counts on groups and log depth. The variance is 0 where no residual or degree of freedom is left."""
    m = moments
    has_slope = m.within_xx > m.rounding_xx + COLLINEAR * m.x**2 / np.maximum(m.n_cells, 1)
    slope = np.divide(m.within_xy, m.within_xx, where=has_slope, out=np.zeros(len(has_slope)))
    residual = m.within_yy - slope * m.within_xy
    freedom = m.n_cells - m.n_groups - has_slope
    real = (freedom > 0) & (residual > m.rounding_yy + slope**2 * m.rounding_xx)
    return np.divide(residual, freedom, where=real, out=np.zeros(len(real))), freedom
