"""From p-values to false discovery rates."""

from __future__ import annotations

import numpy as np

SMALL_P, MIN_NULL_SHARE = 0.05, 0.5


def adjust(p_values: np.ndarray) -> np.ndarray:
    """Take Benjamini and Hochberg's steps, for the features that may be unchanged (Storey et al. 2004).

    A list of k calls is charged for k + 1. That costs a long list nothing, and asks twice the evidence of a lone call,
    whose p-value lies furthest in a tail that no model gets exactly.
    """
    order, calls = np.argsort(p_values), np.arange(1, len(p_values) + 1)
    unchanged = (np.sum(p_values > SMALL_P) + 1) / (1 - SMALL_P)
    unchanged = np.clip(unchanged, MIN_NULL_SHARE * len(order), len(order))
    rates = p_values[order] * unchanged / calls * (1 + 1 / calls)
    adjusted = np.empty(len(order))
    adjusted[order] = np.minimum.accumulate(rates[::-1])[::-1]
    return np.clip(adjusted, p_values, 1)
