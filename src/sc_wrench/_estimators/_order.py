"""Medians and other order statistics of a row."""

from __future__ import annotations

import numpy as np

from .._jit import kernel


@kernel
def order_statistics(values: np.ndarray, rank: int) -> tuple[float, float]:
    """Return the values of `rank` (from 0) and of the next rank, or infinity after the last. Overwrites `values`.

    This is quickselect without a branch on the data: a round counts against the pivot, then keeps one side.
    Ties, which counts are full of, only end it sooner. There must be no NaN.
    """
    following = np.inf
    state = np.uint32(1)
    while True:
        size = len(values)
        state = np.uint32(state * np.uint32(1664525) + np.uint32(1013904223))
        third = size // 3
        at = (np.int64(state) * (size - 2 * third)) >> 32
        a, b, c = values[at], values[at + third], values[at + 2 * third]
        pivot = max(min(a, b), min(max(a, b), c))
        below = above = 0
        for k in range(size):
            below += values[k] < pivot
            above += values[k] > pivot
        kept = np.uint64(0)
        if rank < below:
            for k in range(size):
                value = values[kept] = values[k]
                kept += np.uint64(value < pivot)
            values, following = values[:below], pivot
        elif rank >= size - above:
            for k in range(size):
                value = values[kept] = values[k]
                kept += np.uint64(value > pivot)
            values, rank = values[:above], rank - (size - above)
        elif rank + 1 < size - above:
            return pivot, pivot
        else:
            for value in values:
                following = min(following, value if value > pivot else np.inf)
            return pivot, following


@kernel
def median(values: np.ndarray) -> float:
    """Return the median of float64 values, overwriting them; NaN if there are none."""
    if len(values) == 0:
        return np.nan
    low, high = order_statistics(values, (len(values) - 1) // 2)
    return low if len(values) % 2 else (low + high) / 2
