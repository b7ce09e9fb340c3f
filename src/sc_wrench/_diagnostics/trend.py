"""Correlations and least-squares lines, on values that are already logged."""

from __future__ import annotations

import numpy as np
import pandas as pd
from scipy.special import ndtri, stdtrit

from .._labels import Groups

CONFIDENCE = 0.95
NORMAL_QUANTILE = float(ndtri((1 + CONFIDENCE) / 2))
ROUNDING = 1e-9  # logarithms that differ by less are one value


def centred(factors: np.ndarray) -> np.ndarray:
    """Scale to a geometric mean of 1, passing over NaN."""
    return factors / np.exp(np.nanmean(np.log(factors)))


def correlation(x: np.ndarray, y: np.ndarray) -> float:
    """Pearson's r over the pairs without NaN. It is NaN if either side is constant."""
    known = np.isfinite(x + y)
    x, y = x[known], y[known]
    if len(x) < 2 or min(np.ptp(x), np.ptp(y)) < ROUNDING:
        return np.nan
    return float(np.corrcoef(x, y)[0, 1])


def line(x: np.ndarray, y: np.ndarray) -> pd.Series:
    """Fit one line to all cells."""
    return lines(x, y, Groups.one(len(x))).iloc[0]


def lines(x: np.ndarray, y: np.ndarray, groups: Groups) -> pd.DataFrame:
    """Fit a line in each group, to the pairs without NaN. What a group has too few cells for is NaN.

    Shallow cells scatter more than deep ones, so the slope's interval uses the HC3 sandwich variance.
    """
    known = np.isfinite(x + y)
    x, y, codes = x[known], y[known], groups.codes[known]
    n_cells = np.bincount(codes, minlength=len(groups))

    def total(values: np.ndarray) -> np.ndarray:
        return np.bincount(codes, values, len(groups))

    with np.errstate(divide="ignore", invalid="ignore"):
        dx, dy = (values - (total(values) / n_cells)[codes] for values in (x, y))
        spread = total(dx**2)
        spread = np.where(spread > n_cells * ROUNDING**2, spread, np.nan)
        slope = total(dx * dy) / spread
        influence = dx / spread[codes]
        leverage = 1 / n_cells[codes] + dx * influence
        left_out = (dy - slope[codes] * dx) / np.where(leverage < 1 - ROUNDING, 1 - leverage, np.nan)
        margin = stdtrit(n_cells - 2, (1 + CONFIDENCE) / 2) * np.sqrt(total((influence * left_out) ** 2))
    fits = {"slope": slope, "low": slope - margin, "high": slope + margin}
    return pd.DataFrame({"n_cells": n_cells, **fits}, index=groups.names)
