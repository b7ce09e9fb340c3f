"""Relative log expression: how each of a few samples lies against the median sample, once normalized."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from .._counts import gene_totals
from .._labels import Groups

if TYPE_CHECKING:
    from .._counts import Counts

FEW_SAMPLES = 36
MIN_MEDIAN_COUNT = 10
QUANTILES = {"5%": 0.05, "25%": 0.25, "50%": 0.5, "75%": 0.75, "95%": 0.95}


def log_ratios(counts: Counts, size: np.ndarray, names: pd.Index) -> pd.DataFrame | None:
    """Tabulate each sample's quantiles of log2 ratios over the well-counted genes. One pass; None for many samples."""
    if not (1 < counts.n_cells <= FEW_SAMPLES and names.is_unique):
        return None
    values = gene_totals(counts, Groups.numbered(np.arange(counts.n_cells)))
    filled = values.any(axis=1)
    values = values[filled][:, np.median(values[filled], axis=0) >= MIN_MEDIAN_COUNT]
    if not values.size:
        return None
    logs = np.log2(np.maximum(values, 0.5) / size[filled, None])
    quantiles = np.quantile(logs - np.median(logs, axis=0), list(QUANTILES.values()), axis=1)
    return pd.DataFrame(quantiles.T, pd.Index(names[filled], dtype=object), list(QUANTILES))
