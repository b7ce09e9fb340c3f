"""Powers of counts at a common depth.

A power below 1 weighs rare parts up, and a deeper sample shows more of them. So each count y is replaced by the
expectation of k^power, where k is what would be left of it at the common depth: a binomial draw from y. A thinned
Poisson count is Poisson, so that expectation has the same mean at any depth above the common one.
"""

from __future__ import annotations

import numpy as np

from .._jit import kernel
from ._vectors import Floats

SHALLOW = 0.05  # the quantile of the depths that is common; the least would let one failed library decide
_MANY = 24.0  # from this expected count on, an expansion holds to 0.0001
_TERMS = 80
_REMEMBERED = 256
_DEEP = 1e12
_MIN_RECOVERED = 100  # a few shares, such as a half and two quarters, are whole multiples of the least by chance


def read_depths(proportions: Floats, totals: Floats) -> Floats:
    """Count each sample's reads. Shares that are whole multiples of the least give theirs away; others are infinite."""
    return np.array([_depth(row[row > 0] * total) for row, total in zip(proportions, totals, strict=True)])


def _depth(seen: Floats) -> float:
    if len(seen) > 1 and 1 < seen.sum() < _DEEP and np.abs(seen - np.rint(seen)).max() < 1e-6 * min(seen.min(), 1):
        return float(np.rint(seen).sum())
    multiples = seen / seen.min()
    few = multiples[(multiples > 1) & (multiples < 20)]  # rounding in a file spoils the greater ones
    is_counted = len(few) > 2 and np.abs(few - np.rint(few)).max() < 0.05 and multiples.sum() >= _MIN_RECOVERED
    return float(np.rint(multiples).sum()) if is_counted else np.inf


def common_depth(depths: Floats) -> float:
    """Choose a depth that nearly all samples reach."""
    return float(np.quantile(depths, SHALLOW, method="lower"))


def expected_powers(proportions: Floats, depths: Floats, common: float, power: float) -> Floats:
    """Return the expected power of each count at the common depth, with a row for each sample."""
    if common == np.inf:
        return proportions**power
    depths = np.minimum(depths, _DEEP)
    return _expected_powers(proportions, depths, np.minimum(common / depths, 1.0), power)


@kernel
def _expected_powers(proportions: Floats, depths: Floats, kept: Floats, power: float) -> Floats:
    expected = np.zeros(proportions.shape[::-1]).T
    powers, known = np.arange(_TERMS + 1.0) ** power, np.empty(_REMEMBERED)
    for sample in range(len(depths)):
        known[:] = -1.0
        for part in range(proportions.shape[1]):
            count = np.rint(proportions[sample, part] * depths[sample])
            if count >= _REMEMBERED:
                expected[sample, part] = _expected_power(count, kept[sample], power, powers)
            elif count > 0:
                if known[int(count)] < 0:
                    known[int(count)] = _expected_power(count, kept[sample], power, powers)
                expected[sample, part] = known[int(count)]
    return expected


@kernel
def _expected_power(count: float, kept: float, power: float, powers: Floats) -> float:
    mean, lost = count * kept, 1 - kept
    if mean >= _MANY or lost == 0:
        second, third = lost / mean, lost * (lost - kept) / mean**2  # the central moments of k / mean
        terms = second / 2 + (power - 2) * (third / 6 + (power - 3) * second**2 / 8)
        return mean**power * (1 + power * (power - 1) * terms)
    chance, total = lost**count, 0.0
    for k in range(1, int(min(count, _TERMS)) + 1):
        chance *= (count - k + 1) / k * kept / lost
        total += chance * powers[k]
    return total
