"""The log ratio of two groups' factors: the centre of the genes that did not change between them."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ..._jit import kernel
from .._exp import exp
from ._profiles import Profile, pooled_dispersion

if TYPE_CHECKING:
    from collections.abc import Sequence

LEAST_INFORMATION = 3.0  # about the count that a gene needs to expect on the smaller side
LEAST_SHARED = 5  # informative genes that both groups have
RATIO_BINS, NOISE_BINS = 81, 8
N_BINS = RATIO_BINS * NOISE_BINS
GENES, SHARED, RATIO, NOISE, FIRST = range(5)  # a bin's two counts of genes, and three means over them
START_BANDWIDTH = 0.14
ROUGH_ITERATIONS, MAX_ITERATIONS = 6, 50
# The prior of the mixture, on the natural log scale. Changed genes lie about `CHANGE` above or below the centre.
CHANGE, CHANGE_VARIANCE, LEAST_CHANGE_VARIANCE, UNCHANGED_SHARE = 1.5, 0.5, 0.03, 0.8
BLUR = 0.05  # that prior weighs a twentieth of the data where the width is this plus a gene's noise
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


class Comparison(NamedTuple):
    """The fitted mixture. Without enough shared genes the variance is infinite."""

    log_ratio: float
    variance: float
    width: float  # the variance of the unchanged genes beyond their noise
    unchanged_share: float
    doubt: float  # 0 where the unchanged genes are a majority, rising to 1 where they are a quarter
    first_share: float  # of the variance, that which comes from the first group


def compare(a: Side, b: Side) -> tuple[Comparison, np.ndarray]:
    """Fit the mixture, and return with it each gene's chance of not having clearly changed."""
    not_changed = np.ones(len(a.counts), np.float32)
    return Comparison(*_compare(*a, *b, not_changed)), not_changed


def compare_parts(parts: Sequence[Profile]) -> list[tuple[Comparison, np.ndarray]]:
    """Compare the deepest part of some cells with each other part."""
    dispersion = pooled_dispersion(parts)
    *others, deepest = sorted((Side.of(part, dispersion) for part in parts), key=lambda side: side.total)
    return [compare(deepest, side) for side in others]


@kernel
def _compare(
    a: np.ndarray,
    log_a: np.ndarray,
    variance_a: np.ndarray,
    total_a: float,
    b: np.ndarray,
    log_b: np.ndarray,
    variance_b: np.ndarray,
    total_b: float,
    not_changed: np.ndarray,
) -> tuple[float, float, float, float, float, float]:
    genes, n_genes = np.empty(len(a), np.uint32), np.uint64(0)
    for gene in range(len(a)):
        genes[n_genes] = gene
        n_genes += np.uint64(a[gene] + b[gene] >= 4 * LEAST_INFORMATION)  # no rarer gene can be informative
    both = np.empty((5, n_genes), np.float32)
    for k in range(len(both[0])):
        gene = genes[k]
        both[0, k], both[1, k], both[2, k] = a[gene], b[gene], log_a[gene] - log_b[gene]
        both[3, k], both[4, k] = variance_a[gene], variance_b[gene]

    bin_of, table, unchanged = np.empty(n_genes, np.uint16), np.empty((N_BINS, 5)), np.empty(N_BINS + 1)
    centre, variance, width, share = 0.0, math.inf, 1e3, math.nan
    # The genes' sampling variances and skews depend on the fit, so they are binned again after a rough one.
    for iterations in (ROUGH_ITERATIONS, MAX_ITERATIONS):
        if _bin_genes(both, math.log(total_b / total_a), centre, width, bin_of, table) < LEAST_SHARED:
            return 0.0, math.inf, 0.0, math.nan, 1.0, 0.5
        start = _kernel_mode(table) if iterations == ROUGH_ITERATIONS else centre
        centre, variance, width, share = _fit_mixture(table, start, iterations, unchanged)
    doubt = min(max(2 - 4 * share, 0.0), 1.0)
    unchanged[N_BINS], trust = share, (1 - doubt) * SHARP / (SHARP + width)
    for gene in range(len(a)):
        not_changed[gene] = 1 - trust * (1 - share)
    for k in range(len(bin_of)):
        not_changed[genes[k]] = 1 - trust * (1 - unchanged[bin_of[k]])
    from_first = from_both = 0.0
    for at in range(N_BINS):
        if table[at, GENES]:
            from_first += table[at, GENES] * table[at, FIRST] / table[at, NOISE] ** 2
            from_both += table[at, GENES] / table[at, NOISE]
    return centre, variance, width, share, doubt, from_first / from_both


@kernel
def _bin_genes(
    both: np.ndarray, offset: float, centre: float, width: float, bin_of: np.ndarray, table: np.ndarray
) -> float:
    """Tabulate genes by log ratio and by its variance. They enter on their combined count: either alone would bias."""
    a, b, log_ratio, variance_a, variance_b = both[0], both[1], both[2], both[3], both[4]
    one, origin = np.float32(1), np.float32(offset - centre)
    p, q = np.float32(1 / (1 + math.exp(offset - centre))), np.float32(1 / (1 + math.exp(centre - offset)))
    middle = np.float32(RATIO_BINS // 2)
    away, noise, first = np.empty(len(a), np.float32), np.empty(len(a), np.float32), np.empty(len(a), np.float32)
    for gene in range(len(a)):
        sampling = one / ((a[gene] + b[gene]) * p * q)
        first[gene], second = sampling * q + variance_a[gene], sampling * p + variance_b[gene]
        noise[gene] = first[gene] + second
        # The log of a small count has a long lower tail, which would pass for change. A Cornish–Fisher term undoes it.
        spread = noise[gene] + np.float32(width)
        skew = (first[gene] * (first[gene] + sampling * q) - second * (second + sampling * p)) / (spread * spread)
        plain = log_ratio[gene] + origin
        reach = min(spread, one)
        away[gene] = plain + skew * np.float32(1 / 6) * (min(plain * plain, np.float32(9) * reach) - reach)
        by_ratio = np.int32(middle + np.float32(0.5) + middle * away[gene] / (abs(away[gene]) + np.float32(0.5)))
        by_noise = np.int32(np.float32(NOISE_BINS - 0.01) * (one - one / (one + np.float32(4) * np.sqrt(noise[gene]))))
        informative = (sampling <= 1 / LEAST_INFORMATION) & (noise[gene] < np.inf)
        bin_of[gene] = by_noise * RATIO_BINS + by_ratio if informative else N_BINS
    table[:] = 0.0
    for gene in range(len(a)):
        at = bin_of[gene]
        if at < N_BINS:
            table[at, GENES] += 1
            table[at, SHARED] += min(a[gene], b[gene]) > 0
            table[at, RATIO] += away[gene] + centre
            table[at, NOISE] += noise[gene]
            table[at, FIRST] += first[gene]
    n_shared = 0.0
    for at in range(N_BINS):
        n_shared += table[at, SHARED]
        for column in range(RATIO, FIRST + 1):
            table[at, column] /= max(table[at, GENES], 1.0)
    return n_shared


@kernel
def _kernel_mode(table: np.ndarray) -> float:
    """Find the densest log ratio among the shared genes, so that genes switched off cannot form the peak."""
    n, ratio, noise = table[:, SHARED], table[:, RATIO], table[:, NOISE]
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
    table: np.ndarray, centre: float, iterations: int, unchanged: np.ndarray
) -> tuple[float, float, float, float]:
    """Fit a narrow normal component beside a wide one above and one below it, by EM.

    The wider the narrow one, the less the data can tell the three apart, and the more the wide ones' prior weighs.
    """
    n, ratio, noise, n_filled = np.empty(N_BINS), np.empty(N_BINS), np.empty(N_BINS), 0
    n_genes = total_precision = 0.0
    for at in range(N_BINS):
        if table[at, GENES]:
            n[n_filled], ratio[n_filled], noise[n_filled] = table[at, GENES], table[at, RATIO], table[at, NOISE]
            n_genes += n[n_filled]
            total_precision += n[n_filled] / noise[n_filled]
            n_filled += 1
    share, shift, spread = np.empty(3), np.empty(3), np.empty(3)
    share[0], share[1], share[2] = 0.7, 0.15, 0.15
    shift[0], shift[1], shift[2] = 0.0, 1.2, -1.2
    spread[0], spread[1], spread[2] = 0.0025, CHANGE_VARIANCE, CHANGE_VARIANCE
    chances, sums = np.empty((3, n_filled)), np.empty((3, 6))
    for _ in range(iterations):
        _expect(n, ratio, noise, centre, share, shift, spread, chances, sums)
        blur = n_genes * (spread[0] / (BLUR + n_genes / total_precision)) ** 2 / 20
        step, earlier_share = sums[0, 2] / sums[0, 1], share[0]
        for k in range(3):
            prior_share = UNCHANGED_SHARE if k == 0 else (1 - UNCHANGED_SHARE) / 2
            share[k] = (sums[k, 0] + (6 + blur / 2) * prior_share) / (n_genes + 6 + blur / 2)
            weight, sign = (0.0, 0.0) if k == 0 else (2 + blur, 3.0 - 2 * k)
            mean = (sums[k, 2] + weight * (sign * CHANGE + step)) / (sums[k, 1] + weight)
            squares = sums[k, 5] - 2 * mean * sums[k, 4] + mean**2 * sums[k, 3]
            least = 0.0 if k == 0 else LEAST_CHANGE_VARIANCE + 2 * spread[0]
            spread[k] = max((squares + weight * CHANGE_VARIANCE) / (sums[k, 3] + weight), least)
            shift[k] = sign * max(sign * (mean - step), math.sqrt(spread[k]))
        centre += step
        if step**2 * sums[0, 1] < 1e-4 and abs(share[0] - earlier_share) < 1e-3:
            break

    information = lost = scatter = 0.0
    i = 0
    for at in range(N_BINS):
        if table[at, GENES]:
            chance, precision = chances[0, i], 1 / (noise[i] + spread[0])
            unchanged[at], score = chance, (ratio[i] - centre) * precision
            information += n[i] * chance * precision
            lost += n[i] * chance * (1 - chance) * score**2
            scatter += n[i] * (chance * score) ** 2
            i += 1
    information = max(information - lost, information / 20)
    return centre, max(scatter / information, 1.0) / information, spread[0], share[0]


@kernel
def _expect(
    n: np.ndarray,
    ratio: np.ndarray,
    noise: np.ndarray,
    centre: float,
    share: np.ndarray,
    shift: np.ndarray,
    spread: np.ndarray,
    chances: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Share each bin out among the components, and sum each one's moments, in loops that vectorize."""
    for k in range(3):
        chance, prior, mean, variance = chances[k], share[k], centre + shift[k], spread[k]
        most = 500.0 if k else 600.0  # so that a wide component claims the bins that are far from all three
        for i in range(len(chance)):
            precision = 1 / (noise[i] + variance)
            chance[i] = prior * math.sqrt(precision) * exp(-min((ratio[i] - mean) ** 2 * precision / 2, most))
    for i in range(chances.shape[1]):
        scale = 1 / (chances[0, i] + chances[1, i] + chances[2, i])
        chances[0, i] *= scale
        chances[1, i] *= scale
        chances[2, i] *= scale
    for k in range(3):
        chance, variance = chances[k], spread[k]
        genes = weight = pull = square_weight = square_pull = excess = 0.0
        for i in range(len(chance)):
            away, precision = ratio[i] - centre, 1 / (noise[i] + variance)
            once = n[i] * chance[i] * precision
            genes += n[i] * chance[i]
            weight += once
            pull += once * away
            square_weight += once * precision
            square_pull += once * precision * away
            excess += once * precision * (away * away - noise[i])
        sums[k, 0], sums[k, 1], sums[k, 2] = genes, weight, pull
        sums[k, 3], sums[k, 4], sums[k, 5] = square_weight, square_pull, excess
