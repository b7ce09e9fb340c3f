"""The chance of a zero: its logit is a gene's slope times the cell's log depth."""

from __future__ import annotations

import math

import numpy as np

from ..._jit import kernel
from .._exp import exp
from ._moments import Moments

N_TABULATED_SLOPES = 513
CERTAIN_LOGIT = 30.0


def hurdle_slopes(moments: Moments) -> np.ndarray:
    """Fit every gene's logistic regression by maximum likelihood.

    The fit makes the expected sum of log depths over a gene's zeros equal to the observed one. That expectation is
    the same rising function of the slope for all genes, so it is tabulated once and inverted. A gene without
    zeros has no finite slope, and gets the table's lowest, which makes the chance of a zero about 1e-13.
    """
    from scipy.interpolate import CubicHermiteSpline

    log_depths, n_cells = np.unique(moments.log_depth, return_counts=True)
    total = log_depths @ n_cells
    widest = np.arcsinh(CERTAIN_LOGIT * log_depths[-1] / log_depths[0])
    slopes = np.sinh(np.linspace(-widest, widest, N_TABULATED_SLOPES)) / log_depths[-1]
    log_odds, derivative = _expected_log_odds(slopes, log_depths, n_cells * log_depths)
    n_zeros = len(moments.log_depth) - moments.n_cells
    with np.errstate(divide="ignore"):
        observed = np.log(np.where(n_zeros > 0, total - moments.x, 0) / moments.x)
    return CubicHermiteSpline(log_odds, slopes, 1 / derivative)(observed.clip(log_odds[0], log_odds[-1]))


@kernel
def _expected_log_odds(slopes: np.ndarray, log_depths: np.ndarray, mass: np.ndarray) -> np.ndarray:
    """Tabulate log(mass expected in zeros / mass expected in positive counts), and its derivative by the slope."""
    table = np.empty((2, len(slopes)))
    for at in range(len(slopes)):
        zero = positive = change = 0.0
        for k in range(len(log_depths)):
            odds = exp(slopes[at] * log_depths[k])
            detection = 1 / (1 + odds)
            zero += mass[k] * (odds * detection)
            positive += mass[k] * detection
            change += mass[k] * log_depths[k] * (odds * detection) * detection
        table[0, at], table[1, at] = math.log(zero / positive), change / zero + change / positive
    return table
