"""The logarithm of a count at a common depth, which needs no pseudocount.

Keep each of y reads with probability p, and take the harmonic number 1 + 1/2 + ... of what is left. Its expectation,

    u(y, p) = sum over k = 1 ... y of (1 - (1 - p)^k) / k,

is 0 for no read, about p y for few, and log(p y) + 0.577 for many. A thinned Poisson count is Poisson, so samples
brought to one depth have the same mean of u whatever their own depths and however the abundance is distributed.
The slope of u in log p, 1 - (1 - p)^y, is the chance that the feature is seen at that depth.

Both means also hold past p = 1, and u never falls with y up to p = 2. Past that, it goes on at a slope of 1.
A fractional count is rounded at random, in expectation: u and its slope are straight between whole counts.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from scipy.special import exp1

from ._jit import kernel

MAX_KEPT = 2.0
_LOG_MAX_KEPT = math.log(MAX_KEPT)
_SUMMED = 8  # from this count on, closed forms hold to 0.00003
_STEPS, _SATURATED = 64, 16.0
_GRID = np.arange(1, int(_SATURATED) * _STEPS + 2) / _STEPS
_EIN_OVER_Z = np.append(1.0, (exp1(_GRID) + np.log(_GRID) + np.euler_gamma) / _GRID)


class Thinning(NamedTuple):
    """What the features of one sample share."""

    kept: float  # p, up to MAX_KEPT
    excess: float  # the log of what p has beyond that
    rate: float  # -log |1 - p|
    offset: float  # log p, less the log of `rate` where p < 1


@kernel
def thinning(log_kept: float) -> Thinning:
    """Prepare for a sample that keeps each read with probability `exp(log_kept)`."""
    kept = min(math.exp(log_kept), MAX_KEPT)
    if kept < 1:
        rate = -math.log1p(-kept)
        return Thinning(kept, 0.0, rate, log_kept - math.log(rate))
    return Thinning(kept, max(log_kept - _LOG_MAX_KEPT, 0.0), -math.log(max(kept - 1, 1e-300)), log_kept)


@kernel
def log_and_slope(count: float, sample: Thinning) -> tuple[float, float]:
    """Return u and its slope in log p. Up to p = 2, that is the chance of being seen."""
    if count == 0:
        return 0.0, 0.0
    kept, whole = sample.kept, np.floor(np.float64(count))
    if whole >= _SUMMED:
        log, seen = _of_many(whole, sample)
    else:
        log, seen = sample.excess * min(count, 1.0), 0.0
        for k in range(1, int(whole) + 1):
            seen = kept + (1 - kept) * seen
            log += seen / k
    if count > whole:
        gain = kept * (1 - seen)
        log += (count - whole) * (seen + gain) / (whole + 1)
        seen += (count - whole) * gain
    return log, min(count, 1.0) if sample.excess > 0 else seen


@kernel
def _of_many(count: float, sample: Thinning) -> tuple[float, float]:
    middle = count + 0.5
    z, remainder = middle * sample.rate, 1 / (24 * middle**2)
    if sample.kept < 1:  # Euler and Maclaurin's formula
        if z >= _SATURATED:
            return math.log(z) + np.euler_gamma + sample.offset + remainder, 1.0
        at = int(z * _STEPS)
        ein = z * (_EIN_OVER_Z[at] + (z * _STEPS - at) * (_EIN_OVER_Z[at + 1] - _EIN_OVER_Z[at]))
        unseen = math.exp(-count * sample.rate)
        return ein + sample.offset + remainder * (1 - unseen * math.sqrt(1 - sample.kept) * (1 + z)), 1 - unseen
    log = math.log(middle) + np.euler_gamma + sample.offset + remainder
    if z >= _SATURATED:
        return log, 1.0
    # The terms that the series lacks alternate in sign. Gauss's continued fraction sums them.
    unseen = math.exp(-count * sample.rate) * (1 - 2 * (count - 2 * np.floor(count / 2)))
    share = 1 - 1 / sample.kept
    fraction = 1 - share / (count + 2 - share * (count + 1) / (count + 3))
    return log - unseen * share / ((count + 1) * fraction), 1 - unseen
