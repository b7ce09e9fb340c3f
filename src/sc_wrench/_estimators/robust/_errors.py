"""Standard errors: the scatter between samples, and the errors of the offsets and slopes."""

from __future__ import annotations

import numpy as np
import pandas as pd
from scipy.special import ndtri, stdtrit

from ._gene_weights import PRIOR_DF
from ._offsets import Comparison


def group_errors(
    log_composition: np.ndarray, codes: np.ndarray, comparison: Comparison, slope_errors: np.ndarray
) -> np.ndarray:
    """Return each group's error of its own, and then its part in each of the errors that groups share."""
    n_cells = np.bincount(codes, minlength=len(comparison.offset))
    means = np.bincount(codes, log_composition, len(n_cells)) / np.maximum(n_cells, 1)
    squares = np.bincount(codes, np.square(log_composition - means[codes]), len(n_cells))
    df = np.maximum(n_cells - 1, 0)
    pooled = squares.sum() / max(df.sum(), 1)
    # The variance of a group's mean, moderated toward that of all groups.
    scatter = (squares + PRIOR_DF * pooled) / (df + PRIOR_DF) / np.maximum(n_cells, 1)
    scatter *= _widening(np.minimum(df + PRIOR_DF, df.sum()))
    return np.column_stack([np.sqrt(scatter + comparison.variance), comparison.position * slope_errors])


def against_all(errors: np.ndarray, n_cells: np.ndarray) -> np.ndarray:
    """Return the standard error of each group against the mean of all cells."""
    share, own, shared = n_cells / n_cells.sum(), np.square(errors[:, 0]), errors[:, 1:]
    return np.sqrt(
        np.maximum(own * (1 - 2 * share) + share**2 @ own, 0) + np.square(shared - share @ shared).sum(axis=1)
    )


def between(errors: np.ndarray, first: int, second: int) -> float:
    """Return the standard error of one group against another."""
    return float(np.linalg.norm([errors[first, 0], errors[second, 0], *(errors[first, 1:] - errors[second, 1:])]))


def slope_table(
    log_composition: np.ndarray,
    covariates: pd.DataFrame,
    directions: np.ndarray,
    filled: np.ndarray,
    variance: np.ndarray,
    shared: np.ndarray,
    sampled: np.ndarray,
) -> pd.DataFrame:
    """Regress the log composition factor on the covariates. The `sampled` cells have the `shared` errors."""
    values = covariates.to_numpy()
    slopes = directions[filled].T @ log_composition
    residuals = log_composition - values[filled] @ slopes
    df = max(len(residuals) - len(slopes) - 1, 1)
    scatter = np.square(directions[filled]).T @ np.square(residuals - residuals.mean()) * len(residuals) / df
    along = np.linalg.lstsq(values[sampled] - values[sampled].mean(axis=0), shared)[0]
    error = np.sqrt(scatter * _widening(np.float64(df)) + variance + np.square(along).sum(axis=1))
    return pd.DataFrame({"slope": slopes, "standard_error": error}, index=covariates.columns.astype(object))


def _widening(df: np.ndarray | np.floating) -> np.ndarray:
    """Enlarge a variance so that 1.96 standard errors span Student's interval."""
    return np.square(stdtrit(np.maximum(df, 1), 0.975) / ndtri(0.975))
