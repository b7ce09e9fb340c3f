"""Factors have no unit, so their scale is set by the geometric mean."""

import numpy as np


def geometric_mean(values: np.ndarray) -> float:
    """Take the geometric mean, passing over NaN."""
    return float(np.exp(np.nanmean(np.log(values))))


def centred(factors: np.ndarray) -> np.ndarray:
    """Scale to a geometric mean of 1."""
    return factors / geometric_mean(factors)
