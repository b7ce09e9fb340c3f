"""Errors for a contrast in which one side is a single sample, whose scatter no residual shows."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from ._estimates import Estimate, Estimates

LONE_FREEDOM = 6.0  # tails as heavy as those of one unrelated donor against others


def against_empirical_null(estimates: Estimates, seen: np.ndarray) -> Estimates:
    """Widen the errors to the bulk of the changes (Efron 2004). `seen` is the share of samples with each feature."""
    if not estimates.has_lone_side:
        return estimates

    def widened(estimate: Estimate) -> Estimate:
        # One sample may have or lack by chance what the others differ in.
        variance = estimate.error**2 + np.maximum(1 - seen, 0) * estimate.change**2
        variance += _unexplained(estimate.change, estimate.error)
        return replace(estimate, error=np.sqrt(variance), presence=np.zeros_like(variance))

    directions = list(map(widened, estimates.directions))
    return replace(estimates, directions=directions, freedom=min(estimates.freedom, LONE_FREEDOM))


def _unexplained(changes: np.ndarray, errors: np.ndarray) -> float:
    """Find the variance to add for a median |z| of 0.6745, on the side of zero where that takes least."""
    needed = np.square(changes / 0.6745) - errors**2
    return max(min(float(np.median(needed[side])) for side in (changes >= 0, changes < 0) if side.any()), 0.0)
