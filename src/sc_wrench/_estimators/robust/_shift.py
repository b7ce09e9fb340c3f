"""The log ratio of the unchanged genes between two pools of cells, with its variance."""

from __future__ import annotations

from functools import cache
from itertools import product
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ._constants import CHANGED_SHARES, CHANGES, INDEPENDENT_GENES, USUAL_SHIFT, WELL_COUNTED

if TYPE_CHECKING:
    from ._pools import Pools

BINS = np.linspace(-4, 4, 201)
SHIFTS = 0.2 * np.sinh(np.linspace(-3, 3, 81))
WIDTHS = np.geomspace(0.05, 1.6, 8)
PAIRS_AT_ONCE = 64


class Shifts(NamedTuple):
    """For each pair of pools: the posterior mean and variance of the shift, and the share of unchanged genes."""

    mean: np.ndarray
    variance: np.ndarray
    unchanged: np.ndarray


class Evidence(NamedTuple):
    """For each pair: a histogram of the genes' log ratios, how many genes it is worth, and their mean variance."""

    histogram: np.ndarray
    worth: np.ndarray
    noise: np.ndarray
    per_cell: np.ndarray


def find_shifts(pools: Pools, first: np.ndarray, second: np.ndarray, dispersion: np.ndarray) -> Shifts:
    """Compare each of the pools `first` with its partner in `second`."""
    runs = [slice(at, at + PAIRS_AT_ONCE) for at in range(0, len(first), PAIRS_AT_ONCE)]
    return Shifts(*np.hstack([posterior(evidence(pools, first[run], second[run], dispersion)) for run in runs]))


def evidence(pools: Pools, first: np.ndarray, second: np.ndarray, dispersion: np.ndarray) -> Evidence:
    """Weigh genes by their joint count, since either side's would bias the ratio, scaled to the smaller pool."""
    a, b = pools.per_read[first, None], pools.per_read[second, None]
    reads = 4 * (b * pools.shares[first] + a * pools.shares[second]) / (a + b) ** 2
    per_cell = pools.per_cell[first] + pools.per_cell[second]
    variance = a / pools.padded(first) + b / pools.padded(second) + np.outer(per_cell, dispersion)
    weights = np.square(reads) / (np.square(reads) + WELL_COUNTED**2) + 1e-30
    weights /= weights.sum(axis=1, keepdims=True)
    place = np.clip((pools.log_ratios(first, second) - BINS[0]) / (BINS[1] - BINS[0]), 0, len(BINS) - 1.001)
    lower = place.astype(np.int64)
    upper_part = weights * (place - lower)
    lower += len(BINS) * np.arange(len(first))[:, None]
    histogram = np.bincount(lower.ravel(), (weights - upper_part).ravel(), len(first) * len(BINS))
    histogram += np.bincount(lower.ravel() + 1, upper_part.ravel(), len(histogram))
    worth = 1 / (np.square(weights).sum(axis=1) + 1 / INDEPENDENT_GENES)
    return Evidence(histogram.reshape(len(first), -1), worth, (weights * variance).sum(axis=1), per_cell)


def posterior(found: Evidence) -> Shifts:
    """Weigh every mixture at every position of its peak, so that competing peaks are averaged (9)."""
    log_density, of_peak = _mixtures()
    support = (found.histogram * found.worth[:, None]).astype(np.float32) @ log_density.reshape(len(BINS), -1)
    unchanged = np.einsum("pb,bp->p", found.histogram, of_peak.reshape(len(BINS), -1)[:, support.argmax(axis=1)])
    support -= support.max(axis=1, keepdims=True)
    np.exp(np.maximum(support, -60, out=support), out=support)
    likelihood = support.reshape(-1, *log_density.shape[1:]).sum(axis=2)  # pairs × widths × shifts

    doubt = np.square(np.maximum(WIDTHS**2 - found.noise[:, None], 0))[:, :, None]
    belief = likelihood * np.gradient(SHIFTS) / (1 + SHIFTS**2 / (3 * (USUAL_SHIFT**2 + doubt))) ** 2
    belief /= belief.sum(axis=(1, 2), keepdims=True)
    trust = USUAL_SHIFT**2 / (USUAL_SHIFT**2 + doubt)
    mean = (belief * trust * SHIFTS).sum(axis=(1, 2))
    variance = (belief * (np.square(trust * SHIFTS - mean[:, None, None]) + trust * doubt)).sum(axis=(1, 2))
    of_modules = found.per_cell * (belief.sum(axis=2) @ WIDTHS**2) / 4
    return Shifts(mean, variance + of_modules + 1e-5, unchanged)


@cache
def _mixtures() -> tuple[np.ndarray, np.ndarray]:
    """Tabulate the log density (8) and the peak's part of it, as bins × widths × forms of change × shifts."""
    gaps, widths = (BINS[:, None, None] - SHIFTS).astype(np.float32), WIDTHS.astype(np.float32)[:, None]

    def student(centre: float, scale: np.ndarray) -> np.ndarray:
        return (1 + np.square((gaps - centre) / scale) / 6) ** -3.5 / scale

    peak = student(0, widths)
    slabs = [[student(sign * change, np.hypot(widths, 0.4 * change)) for sign in (1, -1)] for change in CHANGES]
    forms = [(up, down, *pair) for up, down, pair in product(CHANGED_SHARES, CHANGED_SHARES, slabs) if up + down < 0.6]
    peaks = np.stack([(1 - up - down) * peak for up, down, _, _ in forms], axis=2)
    density = peaks + np.stack([up * above + down * below for up, down, above, below in forms], axis=2) + 2.5e-3
    return np.log(density), peaks / density
