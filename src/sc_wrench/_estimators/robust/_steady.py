"""The steady depth: a cell's total with the genes that swing muted, by one set of weights for all cells.

It needs no set of unchanged genes and no border between groups, so it is where the estimate rests when they fail.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ..._jit import kernel
from ._linear import weighted_total

if TYPE_CHECKING:
    from collections.abc import Sequence

    from ._profiles import Profile

STEADY_READS = 300.0  # the weights are those of least variance in a cell of this depth
LEAST_WEIGHT = 0.02  # of a gene known to have changed; keeps the factor of any cell with a count positive
ROUNDS = 3


class Steady(NamedTuple):
    """The genes' weights, and each group's log steady depth for a unit of its own size factor."""

    weights: np.ndarray
    log_depth: np.ndarray


def steady_depth(profiles: Sequence[Profile], dispersions: Sequence[np.ndarray], stable: np.ndarray) -> Steady:
    """Alternate between weights and depths: beside a gene that swings, every other gene's share swings too."""
    frequency = np.array([len(profile.size) for profile in profiles], float)
    frequency /= frequency.sum()
    totals = np.array([profile.total for profile in profiles])
    depth = np.array([profile.counts.sum(dtype=np.float64) for profile in profiles]) / totals
    for _ in range(ROUNDS):
        moments = np.zeros((2, len(stable)))
        for profile, dispersion, share, scale in zip(profiles, dispersions, frequency, totals * depth, strict=True):
            _add_group(profile.counts, dispersion, share, 1 / scale, moments)
        mean, square = moments
        muting = 1 + STEADY_READS * np.maximum(square / (mean + 1e-30) - mean, 0)
        weights = ((LEAST_WEIGHT + (1 - LEAST_WEIGHT) * stable) / muting).astype(np.float32)
        depth = np.array([weighted_total(weights, profile.counts) for profile in profiles]) / totals
        depth /= np.exp(frequency @ np.log(depth))
    return Steady(weights, np.log(depth))


@kernel
def _add_group(counts: np.ndarray, dispersion: np.ndarray, frequency: float, scale: float, moments: np.ndarray) -> None:
    """Add to the mean of each gene's share, and to that of its square, over the cells."""
    for gene in range(len(counts)):
        share = counts[gene] * scale
        moments[0, gene] += frequency * share
        moments[1, gene] += frequency * share * share * (1 + dispersion[gene])
