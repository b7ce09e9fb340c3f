"""The log ratio of two groups' factors: the centre of the genes that did not change between them."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ..._jit import kernel

if TYPE_CHECKING:
    from ._profiles import Profile

LEAST_INFORMATION = 3.0  # about the count that a gene needs to expect on the smaller side
LEAST_SHARED_GENES = 5
RATIO_BINS, NOISE_BINS = 81, 8
N_BINS = RATIO_BINS * NOISE_BINS
START_BANDWIDTH = 0.14
ROUGH_ITERATIONS, MAX_ITERATIONS = 6, 50
# The prior of the mixture, on the natural log scale. Changed genes lie about `CHANGE` above or below the centre.
CHANGE, CHANGE_VARIANCE, LEAST_CHANGE_VARIANCE, UNCHANGED_SHARE = 1.5, 0.5, 0.09, 0.8
BLUR = 0.05  # the variance of the unchanged genes (beyond a gene's noise) at which that prior weighs a twentieth of the data
SHARP = 0.01  # the variance below which a gene's membership is trusted


class Side(NamedTuple):
    """What a comparison needs of a group."""

    counts: np.ndarray
    log_counts: np.ndarray
    variance: np.ndarray  # of the log of the mean abundance, without sampling; infinite to leave a gene out
    total: float

    @classmethod
    def of(cls, profile: Profile, dispersion: np.ndarray) -> Side:
        """Take logarithms, corrected for their downward bias under sampling and under biological noise."""
        variance = dispersion / np.float32(profile.effective_cells)
        return cls(profile.counts, np.log(profile.counts + 0.5) + np.minimum(variance, 1) / 2, variance, profile.total)


@dataclass(frozen=True)
class Comparison:
    """The fitted mixture. Without enough shared genes the variance is infinite."""

    log_ratio: float = 0.0
    variance: float = math.inf
    width: float = 0.0  # the variance of the unchanged genes beyond their noise
    unchanged_share: float = math.nan
    first_share: float = 0.5  # of the variance, that which comes from the first group


def compare(a: Side, b: Side) -> tuple[Comparison, np.ndarray | None]:
    """Fit the mixture, and return with it each gene's chance of not having clearly changed."""
    bin_of, centre, width = np.empty(len(a.counts), np.uint16), 0.0, np.inf
    # The genes' sampling variances and skews depend on the fit, so they are binned again after a rough one.
    for rough in (True, False):
        table = np.zeros((N_BINS + 1, 5))
        _bin_genes(*a, *b, centre, min(width, 1e3), bin_of, table)
        filled = np.flatnonzero(table[:N_BINS, 0])
        n, shared, ratio, noise, first_share = table[filled].T.copy()
        if shared.sum() < LEAST_SHARED_GENES:
            return Comparison(), None
        ratio, noise, unchanged = ratio / n, noise / n, np.empty(len(n))
        start, iterations = _kernel_mode(shared, ratio, noise), ROUGH_ITERATIONS if rough else MAX_ITERATIONS
        centre, variance, width, share = _fit_mixture(n, ratio, noise, start, iterations, unchanged)
    chance = np.full(N_BINS + 1, share)
    chance[filled] = unchanged
    trusted = (1 - (1 - chance) * SHARP / (SHARP + width) * (1 - minority(share))).astype(np.float32)
    first = float((first_share / noise**2).sum() / (n / noise).sum())
    return Comparison(centre, variance, width, share, first), trusted.take(bin_of)


def minority(unchanged_share: np.ndarray | float) -> np.ndarray:
    """Doubt a narrow component that holds less than half of the genes, fully where it holds a quarter."""
    return np.clip(2 - 4 * np.asarray(unchanged_share), 0, 1)


@kernel
def _bin_genes(
    a: np.ndarray,
    log_a: np.ndarray,
    variance_a: np.ndarray,
    total_a: float,
    b: np.ndarray,
    log_b: np.ndarray,
    variance_b: np.ndarray,
    total_b: float,
    centre: float,
    width: float,
    bin_of: np.ndarray,
    table: np.ndarray,
) -> None:
    """Tabulate genes by log ratio and by its variance. They enter on their combined count: either alone would bias."""
    one, offset = np.float32(1), np.float32(math.log(total_b / total_a))
    p, q = np.float32(1 / (1 + math.exp(offset - centre))), np.float32(1 / (1 + math.exp(centre - offset)))
    middle = np.float32(RATIO_BINS // 2)
    away, noise, first = np.empty(len(a), np.float32), np.empty(len(a), np.float32), np.empty(len(a), np.float32)
    for gene in range(len(a)):
        sampling = one / ((a[gene] + b[gene]) * p * q)
        first[gene], second = sampling * q + variance_a[gene], sampling * p + variance_b[gene]
        noise[gene] = first[gene] + second
        # The log of a small count has a long lower tail, which would pass for change. Cornish and Fisher's term undoes it.
        spread = noise[gene] + np.float32(width)
        skew = (first[gene] * (first[gene] + sampling * q) - second * (second + sampling * p)) / (spread * spread)
        plain = log_a[gene] - log_b[gene] + offset - np.float32(centre)
        reach = min(spread, one)
        away[gene] = plain + skew * np.float32(1 / 6) * (min(plain * plain, np.float32(9) * reach) - reach)
        by_ratio = np.int32(middle + np.float32(0.5) + middle * away[gene] / (abs(away[gene]) + np.float32(0.5)))
        by_noise = np.int32(np.float32(NOISE_BINS - 0.01) * (one - one / (one + np.float32(4) * np.sqrt(noise[gene]))))
        informative = (sampling <= 1 / LEAST_INFORMATION) & (noise[gene] < np.inf)
        bin_of[gene] = by_noise * RATIO_BINS + by_ratio if informative else N_BINS
    for gene in range(len(a)):
        at = bin_of[gene]
        if at < N_BINS:
            table[at, 0] += 1
            table[at, 1] += min(a[gene], b[gene]) > 0
            table[at, 2] += away[gene] + centre
            table[at, 3] += noise[gene]
            table[at, 4] += first[gene]


@kernel
def _kernel_mode(n: np.ndarray, ratio: np.ndarray, noise: np.ndarray) -> float:
    step, reach = 0.05, 160
    density = np.zeros(2 * reach + 1)
    for at in range(len(n)):
        if n[at] > 0:
            spread = math.sqrt(min(noise[at], 4.0) + START_BANDWIDTH**2)
            first, last = math.ceil((ratio[at] - 3 * spread) / step), math.floor((ratio[at] + 3 * spread) / step)
            for point in range(max(first, -reach), min(last, reach) + 1):
                triweight = 1 - ((point * step - ratio[at]) / (3 * spread)) ** 2
                density[point + reach] += n[at] * triweight * triweight * triweight / spread
    best = reach
    for point in range(len(density)):
        if density[point] > density[best]:
            best = point
    return (best - reach) * step


@kernel
def _fit_mixture(
    n: np.ndarray, ratio: np.ndarray, noise: np.ndarray, centre: float, iterations: int, unchanged: np.ndarray
) -> tuple[float, float, float, float]:
    """Fit a narrow normal component beside a wide one above and one below it, by EM.

    The wider the narrow one, the less the data can tell the three apart, and the more the prior of the wide ones weighs.
    """
    n_genes = total_precision = 0.0
    for at in range(len(n)):
        n_genes += n[at]
        total_precision += n[at] / noise[at]
    share, shift, spread, density = np.empty(3), np.empty(3), np.empty(3), np.empty(3)
    share[0], share[1], share[2] = 0.7, 0.15, 0.15
    shift[0], shift[1], shift[2] = 0.0, 1.2, -1.2
    spread[0], spread[1], spread[2] = 0.0025, CHANGE_VARIANCE, CHANGE_VARIANCE
    sums = np.empty((3, 6))
    for _ in range(iterations):
        sums[:] = 0.0
        for at in range(len(n)):
            away, total = ratio[at] - centre, 0.0
            for k in range(3):
                precision = 1 / (noise[at] + spread[k])
                exponent = min((away - shift[k]) ** 2 * precision / 2, 600.0 - 100.0 * (k > 0))
                density[k] = share[k] * math.sqrt(precision) * math.exp(-exponent)
                total += density[k]
            unchanged[at] = density[0] / total
            for k in range(3):
                genes, precision = n[at] * density[k] / total, 1 / (noise[at] + spread[k])
                sums[k, 0] += genes
                sums[k, 1] += genes * precision
                sums[k, 2] += genes * precision * away
                sums[k, 3] += genes * precision**2
                sums[k, 4] += genes * precision**2 * away
                sums[k, 5] += genes * precision**2 * (away**2 - noise[at])
        blur = n_genes * (spread[0] / (BLUR + n_genes / total_precision)) ** 2 / 20
        step, earlier_share = sums[0, 2] / sums[0, 1], share[0]
        for k in range(3):
            prior_share = UNCHANGED_SHARE if k == 0 else (1 - UNCHANGED_SHARE) / 2
            share[k] = (sums[k, 0] + (6 + blur / 2) * prior_share) / (n_genes + 6 + blur / 2)
            weight, sign = (0.0, 0.0) if k == 0 else (2 + blur, 3.0 - 2 * k)
            mean = (sums[k, 2] + weight * (sign * CHANGE + step)) / (sums[k, 1] + weight)
            squares = sums[k, 5] - 2 * mean * sums[k, 4] + mean**2 * sums[k, 3]
            least = 0.0 if k == 0 else LEAST_CHANGE_VARIANCE + 1.5 * spread[0]
            spread[k] = max((squares + weight * CHANGE_VARIANCE) / (sums[k, 3] + weight), least)
            shift[k] = sign * max(sign * (mean - step), math.sqrt(spread[k]))
        centre += step
        if step**2 * sums[0, 1] < 1e-4 and abs(share[0] - earlier_share) < 1e-3:
            break

    information = lost = scatter = 0.0
    for at in range(len(n)):
        precision = 1 / (noise[at] + spread[0])
        score = (ratio[at] - centre) * precision
        information += n[at] * unchanged[at] * precision
        lost += n[at] * unchanged[at] * (1 - unchanged[at]) * score**2
        scatter += n[at] * (unchanged[at] * score) ** 2
    information = max(information - lost, information / 20)
    return centre, max(scatter / information, 1.0) / information, spread[0], share[0]
