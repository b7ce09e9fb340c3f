"""Samples × features at a common depth: logarithms that need no pseudocount, and the chances of being seen."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from .._jit import kernel
from .._thinning import log_and_slope, thinning

if TYPE_CHECKING:
    from ._design import Design

DEPTH_QUANTILE = 0.25
MAX_IMBALANCE = 1.0  # a bias of at most about a fifth of a standard error
_REMEMBERED = 256  # small counts recur within a sample


def log_shares_kept(log_size: np.ndarray, design: Design) -> np.ndarray:
    """Choose the common depth, and return the log of the share of reads that each sample keeps there.

    A deeper one keeps more reads, but samples short of it are biased by up to the square of their shortfall. So it is
    the lower quartile, or less where that bias would line up with a term of the design.
    """
    depths = np.linspace(log_size.min(), np.quantile(log_size, DEPTH_QUANTILE), 32)
    shortfall = np.maximum(depths[:, None] - log_size, 0)
    bias = np.where(shortfall < 1, shortfall**2, 2 * shortfall - 1)
    imbalance = np.max([np.sqrt(np.mean((bias @ term) ** 2, axis=1)) for term in design.terms], axis=0)
    return np.interp(MAX_IMBALANCE, np.maximum.accumulate(imbalance), depths) - log_size


class Logs(NamedTuple):
    """The expected harmonic number of each thinned count, and the chance that any of it is left.

    As the log of a feature's abundance rises, the mean of `values` does so by `slope`, and that of `seen` by `bend`.
    Counting alone gives `values` a variance of about the share kept times `counting_noise`.
    """

    values: np.ndarray
    seen: np.ndarray
    slope: np.ndarray
    bend: np.ndarray
    counting_noise: np.ndarray


def common_logs(counts: np.ndarray, log_kept: np.ndarray) -> Logs:
    """Bring samples × features to the common depth."""
    values, seen, (bend, noise) = np.empty(counts.shape), np.empty(counts.shape), np.zeros((2, counts.shape[1]))
    _fill(counts, log_kept, values, seen, bend, noise)
    return Logs(values, seen, seen.mean(axis=0), bend / len(counts), noise / np.exp(-np.minimum(log_kept, 0)).sum())


@kernel
def _fill(
    counts: np.ndarray, log_kept: np.ndarray, logs: np.ndarray, seen: np.ndarray, bend: np.ndarray, noise: np.ndarray
) -> None:
    n_samples, n_features = counts.shape
    known = np.empty((_REMEMBERED, 4))
    for sample in range(n_samples):
        # A shallow sample is carried on along the slope: the exact formula past 1 is too noisy to test with.
        thinned, shortfall = thinning(min(log_kept[sample], -1e-9)), max(log_kept[sample], 0.0)
        kept = thinned.kept
        for stale in range(_REMEMBERED):
            known[stale, 1] = -1
        for feature in range(n_features):
            count = counts[sample, feature]
            whole = np.uint32(min(count, _REMEMBERED - 2))
            slot = whole if whole == count else np.uint32(_REMEMBERED - 1)  # the last serves all other counts
            if whole != count or known[slot, 1] < 0:
                log, chance = log_and_slope(count, thinned)
                known[slot, 0], known[slot, 1] = log + shortfall * chance, chance
                known[slot, 2] = 0.0 if chance == 1 else count * kept * math.exp(-max(count - 1, 0.0) * thinned.rate)
                known[slot, 3] = (chance / kept) ** 2 / max(count, 1.0)
            logs[sample, feature], seen[sample, feature] = known[slot, 0], known[slot, 1]
            bend[feature] += known[slot, 2]
            noise[feature] += known[slot, 3]
