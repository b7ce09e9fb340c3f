"""Correlations and least-squares lines, on values that are already logged."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy.special import ndtri, stdtrit

if TYPE_CHECKING:
    from .._labels import Groups

CONFIDENCE = 0.95
NORMAL_QUANTILE = float(ndtri((1 + CONFIDENCE) / 2))
ROUNDING = 1e-9  # logarithms that differ by less are one value


def correlation(x: np.ndarray, y: np.ndarray) -> float:
    """Find Pearson's r over the pairs without NaN. It is NaN if either side is constant."""
    xx, xy, yy = _covariances(x, y)
    return float(np.clip(xy / np.sqrt(xx * yy), -1, 1))


def slope(x: np.ndarray, y: np.ndarray) -> float:
    """Find the least-squares slope over the pairs without NaN. It is NaN if `x` is constant."""
    xx, xy, _ = _covariances(x, y)
    return xy / xx


def _covariances(x: np.ndarray, y: np.ndarray) -> tuple[float, float, float]:
    known = np.isfinite(x + y)
    x, y = x[known], y[known]
    x, y = x - x.mean(), y - y.mean()
    xx, xy, yy = (float(a @ b) / len(x) for a, b in ((x, x), (x, y), (y, y)))
    return xx if xx > ROUNDING**2 else np.nan, xy, yy if yy > ROUNDING**2 else np.nan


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
        slopes = total(dx * dy) / spread
        influence = dx / spread[codes]
        leverage = 1 / n_cells[codes] + dx * influence
        left_out = (dy - slopes[codes] * dx) / np.where(leverage < 1 - ROUNDING, 1 - leverage, np.nan)
        margin = stdtrit(n_cells - 2, (1 + CONFIDENCE) / 2) * np.sqrt(total((influence * left_out) ** 2))
    fits = {"slope": slopes, "low": slopes - margin, "high": slopes + margin}
    return pd.DataFrame({"n_cells": n_cells, **fits}, index=groups.names)


def limit_of_agreement(x: np.ndarray, y: np.ndarray) -> float:
    """Find how far from their mean 95% of the differences lie, if they are normal (Bland and Altman 1986)."""
    return NORMAL_QUANTILE * float((y - x).std(ddof=1))
