"""Variation that many features share, and the part of it that fell on one side of the contrast by chance.

Samples differ in ways that no column records. Each such factor shows in the residuals, with a loading for every
feature, and its chance imbalance adds a multiple of those loadings to the estimates. Regressing the estimates on the
loadings finds that multiple. One too large for chance is a true effect of the contrast, and is left in.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
from scipy.linalg import eigh
from scipy.special import expit, logsumexp

from ._design import standardized

MAX_FACTORS, FREEDOM_PER_FACTOR, FEATURES_PER_FACTOR = 10, 6, 25
MAX_GRAM = 2000
TAIL_FREEDOM = 4
TRUE_EFFECT_SCALE, TRUE_EFFECT_ODDS = 3.0, 0.25


@dataclass(frozen=True)
class Imbalance:
    """The multiple of each factor's loadings that chance put into the estimates, and how probably it was chance."""

    mean: np.ndarray
    covariance: np.ndarray
    chance: float


def hidden_factors(scores: np.ndarray, freedom: float) -> np.ndarray:
    """Return the leading principal components of units × features, as orthonormal columns."""
    n_units, n_features = scores.shape
    most = min(MAX_FACTORS, int(freedom + 1e-6) // FREEDOM_PER_FACTOR, n_features // FEATURES_PER_FACTOR)
    if not most:
        return np.empty((n_units, 0))
    scaled = standardized(scores[:, :: 1 if n_units <= MAX_GRAM else math.ceil(n_features / MAX_GRAM)])
    gram = scaled @ scaled.T if n_units <= scaled.shape[1] else scaled.T @ scaled
    vectors = eigh(gram, subset_by_index=(len(gram) - most, len(gram) - 1))[1]
    return vectors if n_units <= scaled.shape[1] else np.linalg.qr(scaled @ vectors)[0]


def chance_imbalance(estimates: np.ndarray, loadings: np.ndarray, level: np.ndarray, usual: np.ndarray) -> Imbalance:
    """Regress estimates on factors × features and on `level`, all in units of the features' noise.

    `level` is how a feature answers to a shift of all, and `usual` the variance of each factor's chance imbalance.
    Student's weights keep changed features from counting much.
    """
    n_factors = len(loadings)
    terms = np.vstack([loadings, level])
    prior = np.diag(np.append(1 / usual, 1e-9))
    residuals = estimates - level * np.median(estimates / level)
    for _ in range(12):
        spread = max(1.0, (1.4826 * float(np.median(np.abs(residuals)))) ** 2)
        weighted = terms * ((TAIL_FREEDOM + 1) / (TAIL_FREEDOM * spread + residuals**2))
        covariance = np.linalg.inv(weighted @ terms.T + prior)
        fit = covariance @ (weighted @ estimates)
        residuals = estimates - fit @ terms
    mean, covariance = fit[:-1], covariance[:-1, :-1]

    # The evidence that the contrast truly moves all factors, or any one, by more than chance does.
    learnt = np.maximum(usual - np.diag(covariance), 1e-12)
    widening = 1 + (TRUE_EFFECT_SCALE**2 - 1) * learnt / usual
    each = mean**2 / learnt * (1 - 1 / widening) / 2 - np.log(widening) / 2
    evidence = np.logaddexp(each.sum(), logsumexp(each) - np.log(n_factors)) - np.log(2)
    chance = expit(-evidence - np.log(TRUE_EFFECT_ODDS))
    unexplained = np.diag(usual) + chance * np.outer(mean, mean)
    return Imbalance(chance * mean, chance * covariance + (1 - chance) * unexplained, float(chance))
