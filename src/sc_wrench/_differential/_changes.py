"""Each feature's change and its standard error, under fixed size factors."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ._design import LinearFit
from ._hidden import chance_imbalance, hidden_factors
from ._logs import balancing_changes, common_logs, log_shares_kept
from ._moderation import moderate

if TYPE_CHECKING:
    from ._design import Design


@dataclass(frozen=True)
class FoldChanges:
    """Natural log fold changes over the range of the dose.

    `errors` and `degrees_of_freedom` have a row for an ordinary feature and one for an erratic feature, and `erratic`
    is the probability of the second. `reads` are those that both sides have in common; with few, a change is only a
    bound. `sporadic` is the probability that the changes do not follow the hidden factors.
    """

    change: np.ndarray
    errors: np.ndarray
    degrees_of_freedom: np.ndarray
    erratic: np.ndarray
    reads: np.ndarray
    sporadic: float


class _Scatter(NamedTuple):
    loadings: np.ndarray  # hidden factors × features
    usual_imbalance: np.ndarray  # its variance by chance, for each factor
    variances: np.ndarray  # of the estimates, apart from the factors
    doubt: np.ndarray  # to add to the reciprocal of the degrees of freedom


def fit_changes(
    counts: np.ndarray, design: Design, log_size: np.ndarray, anchors: np.ndarray | None = None
) -> FoldChanges:
    """Fit samples × features. With `anchors`, the errors leave out what a shift of those features will settle."""
    log_kept = log_shares_kept(log_size, design.direction)
    logs, slope, bend, counting_noise = common_logs(counts, log_kept)
    model = LinearFit.suited_to(design, logs)
    estimates = model.weights @ logs
    changes, reads = balancing_changes(counts, log_kept, design.dose, model.weights, estimates / slope)
    response = np.divide(estimates, changes, out=slope.copy(), where=np.abs(changes) > 1e-9)
    # Effects that multiply do not add up where counts are low, which would pass for an interaction (Tukey 1949).
    fitted = model.fitted_under_null(logs)
    curvature = bend / slope**2 / 2 * (model.weights @ (fitted - fitted.mean(axis=0)) ** 2)
    estimates -= curvature

    loadings, usual, variances, doubt = _split_scatter(model, logs)
    variances, freedom, erratic = moderate(variances, model.degrees_of_freedom - len(loadings), logs.mean(axis=0))
    freedom = 1 / (1 / freedom + doubt)
    # A shallow side that is all zeros shows no scatter, but has that of counting.
    variances = np.maximum(variances, counting_noise * (model.weights**2 @ np.exp(np.minimum(log_kept, 0))))
    variances += (curvature / 2) ** 2  # it is exact only for very low and for high counts
    if not len(loadings):
        return FoldChanges(estimates / response, np.sqrt(variances) / response, freedom, erratic, reads, 0.5)
    noise = np.sqrt(variances[0])
    imbalance = chance_imbalance(estimates / noise, loadings / noise, response / noise, usual)
    estimates -= imbalance.mean @ loadings
    if anchors is not None:
        weights = anchors * response / variances[0]
        loadings -= np.outer(loadings @ weights / (response @ weights), response)
    # The loadings hold the feature's own noise too: it enters with the correction, and must not count twice.
    variances *= max(1 + imbalance.mean @ imbalance.mean - np.trace(imbalance.covariance), 0.5)
    variances += np.sum(loadings * (imbalance.covariance @ loadings), axis=0)
    return FoldChanges(estimates / response, np.sqrt(variances) / response, freedom, erratic, reads, imbalance.chance)


def _split_scatter(model: LinearFit, logs: np.ndarray) -> _Scatter:
    scores = model.scores(logs)
    factors = hidden_factors(scores, model.degrees_of_freedom)
    loadings = factors.T @ scores
    squares = (scores - factors @ loadings) ** 2
    left = np.maximum(model.freedom - np.sum(factors**2, axis=1), 1e-9)
    # Pooling is wrong if the units that weigh most, such as a small group, also vary most. Then they decide, with
    # their few degrees of freedom.
    pooled, weighted = squares.sum(axis=0) / left.sum(), model.shares @ squares / (model.shares @ left)
    variances = np.maximum(pooled, weighted) + 1e-18
    fewer = model.shares**2 @ left / (model.shares @ left) ** 2 - 1 / left.sum()
    doubt = (1 - pooled / variances) * max(fewer, 0)
    usual = np.maximum(1 / model.freedom.sum(), model.shares @ factors**2 / (model.shares @ model.freedom))
    # A feature draws the factors toward its own noise, the more so the fewer the features.
    pull = loadings**2 / (np.sum(scores**2, axis=0) + 1e-18)
    leverage = np.sum(pull / (pull.sum(axis=1, keepdims=True) + 1e-18), axis=0)
    return _Scatter(loadings, usual, variances / np.maximum(1 - leverage, 0.1), doubt)
