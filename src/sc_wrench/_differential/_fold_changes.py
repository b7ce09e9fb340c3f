"""From differences in the mean of the thinned logarithm u to natural log fold changes.

Poisson counts of mean λ have a mean u of Ein(λ) = E1(λ) + log λ + 0.577, and are seen with probability 1 - exp(-λ).
A feature that varies between samples is seen less often at the same mean u, and u follows a change that much less.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from scipy.special import exp1

if TYPE_CHECKING:
    from ._logs import Logs

_LOG_MEANS = np.linspace(-9, 3, 241)
_EIN = exp1(np.exp(_LOG_MEANS)) + _LOG_MEANS + np.euler_gamma
_LOG_EIN = np.log(_EIN)
# Among the samples in which it is seen: the mean u, and the log of the mean count.
_GIVEN_SEEN = _EIN / -np.expm1(-np.exp(_LOG_MEANS))
_LOG_READS = _LOG_MEANS - np.log(-np.expm1(-np.exp(_LOG_MEANS)))
_TINY = 1e-7


class FoldChanges(NamedTuple):
    """For each feature, how differences in u turn into fold changes."""

    per_difference: np.ndarray  # if all samples of a side change alike
    if_lost: np.ndarray  # the part of that which holds if some samples lose the feature instead
    credit: np.ndarray  # the part of a difference that its reads can vouch for
    counting_error: np.ndarray


def fold_changes(logs: Logs, weights: np.ndarray, kept: np.ndarray, cells: np.ndarray) -> FoldChanges:
    """Compare the samples of positive `weights` with those of negative ones."""
    means = _Means(weights, kept, weights > 0)
    values, seen = means.matrix @ logs.values, means.matrix @ logs.seen + _TINY
    poorer = values[1] < values[0]
    poor, rich = np.minimum(*values) + _TINY, np.maximum(*values) + 2 * _TINY
    seen = np.where(poorer, seen[::-1], seen)
    # A side without reads gets the mean at which that is as likely as not, but stays below the other side.
    read = np.where(poorer, means.one_read[1], means.one_read[0])
    credit = 1 - np.exp(-poor / read) / np.sqrt(1 + np.square(rich / read / np.log(2)))
    credit = np.maximum(credit, 1e-3)
    low, raised, high = _log_poisson_mean(np.array([poor, rich - credit * (rich - poor), rich]))
    as_poisson = -np.expm1(-np.exp([low, high]))
    lag = np.maximum(1 - seen / as_poisson, 0).sum(axis=0) / seen.sum(axis=0)
    change = high - raised + lag * credit * (rich - poor)

    # The log ratio of means under a zero-inflated Poisson model
    given_seen = np.array([poor, rich]) / seen
    log_means = np.log(seen) + given_seen + np.interp(given_seen, _GIVEN_SEEN, _LOG_READS - _GIVEN_SEEN)
    if_lost = np.clip((log_means[1] - log_means[0]) / change, 0, 1)

    means = _Means(weights, kept, 2 * cells + (weights > 0))
    reads = np.exp(np.minimum(_log_poisson_mean(means.matrix @ logs.values + _TINY), 50)) / means.one_read[:, None]
    return FoldChanges(change / (rich - poor), if_lost, credit, np.sqrt(means.totals**2 @ (1 / (reads + 0.5))))


class _Means:
    """Weighted means of groups of samples, with the groups' total weights and what one read adds to each mean."""

    def __init__(self, weights: np.ndarray, kept: np.ndarray, codes: np.ndarray) -> None:
        sizes = np.abs(weights) * (np.abs(weights) > 1e-9 * np.abs(weights).max())
        self.matrix = sizes * (codes == np.unique(codes[sizes > 0])[:, None])
        self.totals = self.matrix.sum(axis=1)
        self.matrix /= self.totals[:, None]
        self.one_read = self.matrix**2 @ kept


def _log_poisson_mean(values: np.ndarray) -> np.ndarray:
    """Invert Ein."""
    logs = np.log(values)
    return np.where(values < _EIN[-1], np.interp(logs, _LOG_EIN, _LOG_MEANS - _LOG_EIN) + logs, values - np.euler_gamma)
