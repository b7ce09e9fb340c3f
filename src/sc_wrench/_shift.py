"""How far library size is off between two groups: where the unchanged features lie among all features' changes.

A change x with standard error e comes from a mixture of unchanged features, which form a peak at the shift, and others:

    share * Normal(x; shift, e² + width²) + (1 - share) * others(x)

The others follow Student's t: some are spread like all changes, and some lie to one side of the peak or to
both. So changes to one side do not pull the peak after them, and those to both sides do not pass for peaks.

The posterior is summed over a grid of shifts, widths and shares, so competing peaks are averaged. Changes that spread
without a peak are fitted by a wide one, at their centre.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

INDEPENDENT_FEATURES = 200  # features move in modules, so no number of them counts for more
CANDIDATES = 40  # shifts to try, at quantiles of the changes; also the bins in which many features are pooled
# Each form of the mixture has a share of unchanged features, and parts of the others that lie to one side of the peak
# or to both. It takes a majority to tell that they lie to one side.
FORMS = np.array([(0.35, 0, 0.7), (0.35, 0, 0), (0.55, 0.4, 0), (0.75, 0.7, 0), (0.95, 0.7, 0)], np.float32)
FORM_PRIOR = np.array([0.001, 1, 1, 1, 1])  # noisy changes can mimic three peaks, so those need decisive evidence
MIN_SCATTER = 0.1  # of the changes on one side: their variance over their squared mean
PRIOR_UNCHANGED = 3  # features that are added as unchanged, which settles tables of a few
WIDTHS = np.append(0, np.geomspace(1 / 64, 1, 7))  # squared, over the variance of all changes
WIDTH_PRIOR = np.where(WIDTHS == 0, 60.0, 1.0)  # about nine to one that some features are exactly unchanged
MISFIT = 0.08  # how far the mixture's form may misplace the peak, in errors of a typical feature
USUAL_SHIFT = 0.5  # the scale of a Cauchy prior at library size

# A peak that is wider than WIDE holds no unchanged set. If its centre is also further than LOPSIDED from library size,
# counts cannot tell which of the two is right, and measured loads show that both can be off by OPEN_ERROR.
WIDE, LOPSIDED, OPEN_ERROR = 0.75, 0.3, 0.9
MAX_TRUSTED_ERROR = 0.15  # a 95% interval of about 1.35-fold either way


class Shift(NamedTuple):
    """The natural log fold change that library size gives an unchanged feature, and the share that seem unchanged."""

    value: float
    standard_error: float
    unchanged_share: float
    width: float = 0.0  # the standard deviation of the peak, beyond the features' errors


def find_shift(changes: np.ndarray, errors: np.ndarray) -> Shift:
    """Take finite natural log fold changes under library size, and their positive standard errors."""
    order = np.argsort(changes)
    changes, variances = changes[order].astype(np.float64), np.square(errors[order], dtype=np.float64)
    # Features that are noisier than the changes are spread say little, and must not dilute the others.
    weights = 1 / (variances + np.median(variances) + 2 * np.median(np.square(changes - np.median(changes))))
    weights /= weights.sum()
    centre, variance, squared_width = _posterior(changes, variances, weights)

    wide = squared_width**5 / (squared_width**5 + WIDE**10)
    centre += wide * (float(weights @ changes) - centre)
    lopsided = centre**4 / (centre**4 + LOPSIDED**4)
    # Library size is no rival where it lies outside the peak, as when a phage takes most of the reads.
    within_peak = squared_width**2 / (squared_width**2 + (centre / 2) ** 4 + 1e-300)
    undecided = wide * lopsided * within_peak

    # Half of the unchanged features lie within 0.6745 standard errors of the shift.
    near = np.square(changes - centre) < 0.6745**2 * variances
    error = math.sqrt(variance + (undecided * OPEN_ERROR) ** 2)
    return Shift((1 - undecided) * centre, error, min(2 * float(weights @ near), 1.0), math.sqrt(squared_width))


def _posterior(changes: np.ndarray, variances: np.ndarray, weights: np.ndarray) -> tuple[float, float, float]:
    """Return the mean and variance of the peak's position, and its mean squared width. The changes are sorted."""
    n_features, ranks = len(changes), np.cumsum(weights) - weights / 2
    mean = weights @ changes
    spread, log_variances = weights @ np.square(changes - mean), np.log(variances)
    true_spread = max(float(spread - weights @ variances), 0)
    typical = weights @ log_variances
    edges = np.interp(np.linspace(0.01, 0.99, CANDIDATES + 1), ranks, changes)
    edges += np.linspace(-2, 2, CANDIDATES + 1) * math.sqrt(math.exp(typical) / n_features)
    shifts, steps = (edges[1:] + edges[:-1]) / 2, np.diff(edges)

    if n_features > INDEPENDENT_FEATURES:  # pool features of like change and error, which saves most of the time
        strata = np.clip(np.round((log_variances - typical) / 1.5), -2, 2).astype(np.intp) + 2
        bins = strata * CANDIDATES + (ranks * CANDIDATES).astype(np.intp)
        totals = np.bincount(bins, weights)
        means = (np.bincount(bins, weights * x)[totals > 0] / totals[totals > 0] for x in (changes, log_variances))
        (changes, log_variances), weights = means, totals[totals > 0]
        variances = np.exp(log_variances)

    distances, variances = (changes - shifts[:, None]).astype(np.float32), variances.astype(np.float32)
    precision = 1 / (variances + (spread * WIDTHS).astype(np.float32)[:, None, None])  # widths × 1 × features
    peak = np.exp(np.maximum(-precision / 2 * np.square(distances), -50)) * np.sqrt(precision / (2 * math.pi))
    others = _others(distances, (mean - shifts[:, None]).astype(np.float32), float(spread), true_spread, variances)
    shares, weights = FORMS[:, :1, None], (n_features * weights).astype(np.float32)
    fit = np.array([np.log(peak + over_share) @ weights for over_share in (1 / shares - 1) * others], np.float64)
    fit = (fit + (n_features + PRIOR_UNCHANGED) * np.log(shares)) / (1 + n_features / INDEPENDENT_FEATURES)

    belief = np.tensordot(FORM_PRIOR, np.exp(fit - fit.max()), 1)  # widths × shifts
    belief *= np.outer(WIDTH_PRIOR, steps / (1 + (shifts / USUAL_SHIFT) ** 2))
    belief /= belief.sum()
    centre = belief.sum(axis=0) @ shifts
    variance = belief.sum(axis=0) @ (np.square(shifts - centre) + steps**2 / 12)
    variance += math.exp(typical) * MISFIT**2
    return float(centre), float(variance), float(spread * belief.sum(axis=1) @ WIDTHS)


def _others(
    distances: np.ndarray, to_mean: np.ndarray, spread: float, true_spread: float, variances: np.ndarray
) -> np.ndarray:
    """Return the changed features' density, as forms × shifts × features, with the moments that the peak leaves."""
    share, one_sided, two_sided = FORMS.T[..., None, None]
    density = (1 - one_sided - two_sided) * _student(distances - to_mean, spread + variances)
    gap, mean_square = to_mean / (1 - share), (true_spread + to_mean**2) / (1 - share)
    scatter, reach = np.maximum(mean_square - gap**2, MIN_SCATTER * gap**2), np.sqrt(mean_square / (1 + MIN_SCATTER))
    for form in np.flatnonzero(one_sided):
        density[form] += one_sided[form] * _student(distances - gap[form], scatter[form] + variances)
    for form in np.flatnonzero(two_sided):
        for side in (reach[form], -reach[form]):
            density[form] += two_sided[form] / 2 * _student(distances - side, MIN_SCATTER * side**2 + variances)
    return density


def _student(distances: np.ndarray, squared_scale: np.ndarray) -> np.ndarray:
    """Return the density of Student's t with 4 degrees of freedom."""
    inverse = 1 / (squared_scale + np.square(distances / 2))
    return 3 / 8 * np.square(squared_scale * inverse) * np.sqrt(inverse)
