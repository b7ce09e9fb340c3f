"""The logarithm of a count at a common depth, which needs no pseudocount.

Keep each of y reads with probability p, and take the harmonic number 1 + 1/2 + ... of what is left. Its expectation,

    u(y, p) = sum over k = 1 ... y of (1 - (1 - p)^k) / k,

is 0 for no read, about p y for few, and log(p y) + 0.577 for many. A thinned Poisson count is Poisson, so samples
brought to one depth have the same mean of u whatever their own depths and however the abundance is distributed.
The slope of u in log p is the chance that a read is left. Past p = 1 it is continued at that slope.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from scipy.special import exp1

from .._jit import kernel

_STEPS, _SATURATED = 64, 16.0
_REMEMBERED = 256  # small counts recur within a sample
_GRID = np.arange(1, int(_SATURATED) * _STEPS + 2) / _STEPS
_EIN_OVER_Z = np.append(1.0, (exp1(_GRID) + np.log(_GRID) + np.euler_gamma) / _GRID)
MAX_IMBALANCE = 1.0  # a bias of at most about a fifth of a standard error


def log_shares_kept(log_size: np.ndarray, direction: np.ndarray) -> np.ndarray:
    """Choose the common depth, and return log p for each sample.

    A deeper one keeps more reads, but samples short of it are biased by up to the square of their shortfall. So it is
    the lower quartile, or less where that bias would line up with the `direction` of the contrast.
    """
    depths = np.linspace(log_size.min(), np.quantile(log_size, 0.25), 32)
    shortfall = np.maximum(depths[:, None] - log_size, 0)
    bias = np.where(shortfall < 1, shortfall**2, 2 * shortfall - 1)
    imbalance = np.maximum.accumulate(np.abs(bias @ direction)) / np.linalg.norm(direction)
    return np.interp(MAX_IMBALANCE, imbalance, depths) - log_size


@kernel
def _thinning(log_kept: float) -> tuple[float, float, float]:
    """Return what the features of one sample share: -log(1 - p), log(p) less the log of that, and sqrt(1 - p)."""
    kept = min(math.exp(log_kept), 1 - 1e-12)
    rate = -math.log1p(-kept)
    return rate, log_kept - math.log(rate), math.sqrt(1 - kept)


@kernel
def _log_and_slope(count: float, rate: float, offset: float, root: float) -> tuple[float, float]:
    """Sum the series by Euler and Maclaurin's formula, to about 0.001."""
    if count == 0:
        return 0.0, 0.0
    z = (count + 0.5) * rate
    remainder = 1 / (24 * (count + 0.5) ** 2)
    if z >= _SATURATED:
        return math.log(z) + np.euler_gamma + offset + remainder, 1.0
    at = int(z * _STEPS)
    ein = z * (_EIN_OVER_Z[at] + (z * _STEPS - at) * (_EIN_OVER_Z[at + 1] - _EIN_OVER_Z[at]))
    none_left = math.exp(-count * rate)
    return ein + offset + remainder * (1 - none_left * root * (1 + z)), 1 - none_left


class Logs(NamedTuple):
    """u for samples × features, with each feature's mean first and second derivative in log p.

    Counting alone gives u a variance of about p times `counting_noise`.
    """

    values: np.ndarray
    slope: np.ndarray
    bend: np.ndarray
    counting_noise: np.ndarray


def common_logs(counts: np.ndarray, log_kept: np.ndarray) -> Logs:
    """Bring samples × features to the common depth."""
    logs, (slope, bend, noise) = np.zeros(counts.shape), np.zeros((3, counts.shape[1]))
    _add_logs(counts, log_kept, logs, slope, bend, noise)
    return Logs(logs, slope / len(counts), bend / len(counts), noise / np.sum(np.exp(-np.minimum(log_kept, 0))))


@kernel
def _add_logs(
    counts: np.ndarray, log_kept: np.ndarray, logs: np.ndarray, slope: np.ndarray, bend: np.ndarray, noise: np.ndarray
) -> None:
    n_samples, n_features = counts.shape
    known = np.empty((_REMEMBERED, 4))
    for sample in range(n_samples):
        rate, offset, root = _thinning(log_kept[sample])
        kept = 1 - root**2
        for stale in range(_REMEMBERED):
            known[stale, 1] = -1
        for feature in range(n_features):
            count = counts[sample, feature]
            whole = np.uint32(min(count, _REMEMBERED - 2))
            slot = whole if whole == count else np.uint32(_REMEMBERED - 1)  # the last serves all other counts
            if whole != count or known[slot, 1] < 0:
                known[slot, 0], known[slot, 1] = _log_and_slope(count, rate, offset, root)
                known[slot, 2] = count * kept * math.exp(-max(count - 1, 0.0) * rate)
                known[slot, 3] = (known[slot, 1] / kept) ** 2 / max(count, 1.0)
            logs[sample, feature] = known[slot, 0]
            slope[feature] += known[slot, 1]
            bend[feature] += known[slot, 2]
            noise[feature] += known[slot, 3]


def balancing_changes(
    counts: np.ndarray, log_kept: np.ndarray, dose: np.ndarray, weights: np.ndarray, start: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Find, for each feature, the log fold by which the richer side must be thinned for `weights @ u` to vanish.

    `dose` runs from 0 to 1, and `start` is a first guess of the right sign. Thinning stops half a read short, so a
    feature that one side lacks changes by as much as its reads on the other side can show. Also returns the
    reads that are left at that point.
    """
    half_read = 0.5 * np.sum(weights**2) / np.sum(np.abs(weights))
    # With other terms in the design there may be no root, so no change may go far past what the reads can show.
    limits = 1 + np.log1p(2 * np.exp(log_kept) @ counts)
    return _balance(counts, log_kept, dose, weights, start, limits, half_read)


@kernel
def _balance(
    counts: np.ndarray,
    log_kept: np.ndarray,
    dose: np.ndarray,
    weights: np.ndarray,
    start: np.ndarray,
    limits: np.ndarray,
    half_read: float,
) -> tuple[np.ndarray, np.ndarray]:
    n_samples, n_features = counts.shape
    untouched = [_thinning(value) for value in log_kept]
    changes, reads_left = np.empty(n_features), np.empty(n_features)
    for feature in range(n_features):
        sign = math.copysign(1.0, start[feature])
        low, high = 0.0, limits[feature]
        size = min(abs(start[feature]), high)
        for _ in range(60):
            gap = fall = detected = reads = 0.0
            for sample in range(n_samples):
                if counts[sample, feature] > 0:
                    reach = dose[sample] if sign > 0 else 1 - dose[sample]
                    rate, offset, root = _thinning(log_kept[sample] - size * reach) if reach else untouched[sample]
                    log, slope = _log_and_slope(counts[sample, feature], rate, offset, root)
                    gap += sign * weights[sample] * log
                    fall += sign * weights[sample] * slope * reach
                    detected += slope / n_samples
                    reads += counts[sample, feature] * (1 - root**2)
            margin = half_read * (1 - detected)
            gap -= margin * size / (1 + size)
            fall += margin / (1 + size) ** 2
            low, high = (size, high) if gap > 0 else (low, size)
            step = gap / fall
            if low <= size + step <= high:
                size += step
                if abs(step) < 0.02:  # Newton's next step would be about the square of this one
                    break
            elif high - low < 0.01:
                break
            else:
                size = (low + high) / 2
        changes[feature], reads_left[feature] = sign * size, reads
    return changes, reads_left
