"""Where no change lies among the features' changes, and how surely.

Unchanged features sit at one value, the shift, within their standard errors. The rest spread normally about a mean of
their own. Each candidate shift is weighed by the best such mixture, so competing peaks are averaged, and without a
peak the shift is as uncertain as the changes are spread.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from .._estimators._exp import exp
from .._jit import kernel

CANDIDATES, MAX_FEATURES, ROUNDS = 48, 1500, 15
SHARPNESS = 8.0  # a hard cut would turn the slightest difference between errors into a choice
# Each pair holds for changes that follow the hidden factors, and so come in modules, and for changes that do not.
INDEPENDENT_FEATURES = 60.0, 400.0  # no number of features counts for more
PRIOR_UNCHANGED = 1.0, 15.0


@dataclass(frozen=True)
class Shift:
    """The apparent log fold change of an unchanged feature, and the share of features that seem unchanged."""

    value: float
    standard_error: float
    unchanged_share: float


def find_shift(changes: np.ndarray, errors: np.ndarray, sporadic: float, by_depth: float) -> Shift:
    """Return the posterior mean and standard deviation of the shift.

    `sporadic` is the probability that the changes do not follow the hidden factors. `by_depth` is the shift that
    library size implies, and the centre of a wide Cauchy prior.
    """
    order = np.argsort(changes)
    if len(order) > MAX_FEATURES:
        order = order[_precise_sample(changes[order], errors[order])]
    changes, errors = changes[order], errors[order]
    shift = _posterior(changes, errors, sporadic, by_depth)
    if shift.unchanged_share >= 0.5:
        return shift
    # Changes of most features are not sporadic, whatever the hidden factors say.
    return _posterior(changes, errors, sporadic * max(4 * shift.unchanged_share - 1, 0), by_depth)


def _precise_sample(changes: np.ndarray, errors: np.ndarray) -> np.ndarray:
    """Take evenly spaced ranks among the sorted changes, mostly from the precise half, which knows most.

    A rise brings reads, and so precision. The errors' trend with the change is therefore taken out first, or features
    that rose would be favoured and pull the shift after them.
    """
    logs, weights = np.log(errors), 1 / (errors**2 + changes.var())
    centred = changes - np.average(changes, weights=weights)
    logs -= centred * ((weights * centred) @ logs / (weights @ centred**2 + 1e-12))
    ranks = np.cumsum(expit(SHARPNESS * (np.quantile(logs, max(0.5, MAX_FEATURES / len(logs))) - logs)))
    return np.searchsorted(ranks, (np.arange(MAX_FEATURES) + 0.5) / MAX_FEATURES * ranks[-1])


def _posterior(changes: np.ndarray, errors: np.ndarray, sporadic: float, by_depth: float) -> Shift:
    """Weigh candidates that lie among the sorted changes."""
    typical = float(np.median(errors))
    independent, prior = (low * (high / low) ** sporadic for low, high in (INDEPENDENT_FEATURES, PRIOR_UNCHANGED))
    worth = 1 / (1 + len(changes) / independent)
    precision = 1 / (errors + typical)
    ranks = (np.cumsum(precision) - precision / 2) / precision.sum()
    edges = np.interp(np.linspace(0.01, 0.99, CANDIDATES + 1), ranks, changes)
    edges += typical * np.linspace(-1, 1, CANDIDATES + 1) / math.sqrt(len(changes))
    candidates, widths = (edges[1:] + edges[:-1]) / 2, np.diff(edges)
    support, shares = _mixtures(
        changes, errors**2, (changes.mean(), changes.var()), candidates, typical**2, worth, prior
    )
    weights = np.exp(support - support.max()) * widths / (1 + (candidates - by_depth) ** 2)
    weights /= weights.sum()
    value = float(weights @ candidates)
    variance = weights @ ((candidates - value) ** 2 + widths**2 / 12)
    return Shift(value, math.sqrt(variance), float(weights @ shares))


@kernel
def _mixtures(
    changes: np.ndarray,
    variances: np.ndarray,
    overall: tuple[float, float],
    candidates: np.ndarray,
    typical: float,
    worth: float,
    prior: float,
) -> tuple[np.ndarray, np.ndarray]:
    """Fit the mixture at each candidate by EM. Return its log posterior, and its share of unchanged features.

    The changed features start at the `overall` mean and variance. The prior is a few features that are known to be
    unchanged, and one changed feature that lies at the shift.
    """
    support, shares = np.empty(len(candidates)), np.empty(len(candidates))
    peak, densities = np.empty(len(changes)), np.empty(len(changes))
    for at, shift in enumerate(candidates):
        for feature in range(len(changes)):
            peak[feature] = exp(-0.5 * (changes[feature] - shift) ** 2 / variances[feature]) / math.sqrt(
                variances[feature]
            )
        share, mean, spread = 0.5, overall[0], overall[1]
        for _ in range(ROUNDS + 1):
            precision, gap = 1 / (spread + typical), shift - mean
            fit = prior * math.log(share) + 0.5 * (math.log(precision) - gap**2 * precision)
            unchanged, weight, pull = prior, precision, precision * gap
            squared_weight, excess = precision**2, precision**2 * (gap**2 - typical)
            for feature in range(len(changes)):
                precision, gap = 1 / (spread + variances[feature]), changes[feature] - mean
                rest = (1 - share) * exp(-0.5 * gap**2 * precision) * math.sqrt(precision) + 1e-30
                densities[feature] = density = share * peak[feature] + rest
                changed = worth * rest / density
                unchanged += worth - changed
                weight += changed * precision
                pull += changed * precision * gap
                squared_weight += changed * precision**2
                excess += changed * precision**2 * (gap**2 - variances[feature])
            share = unchanged / (worth * len(changes) + prior)
            mean, spread = mean + pull / weight, max(excess / squared_weight, 0.0)
        for density in densities:
            fit += worth * math.log(density)
        support[at], shares[at] = fit, share
    return support, shares
