"""The variance of a contrast's estimates: between the pooled and the sandwich estimate, as far as the data ask."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import scipy.sparse as sp

from ._design import TOLERANCE, UntestableError

if TYPE_CHECKING:
    from ._least_squares import Fit, LinearModel


class Sandwich:
    """An estimate is a sum of independent parts, one for each subject, and each has a residual of its own.

    Inference rests on these residuals, so it holds where the model's variances or correlation do not fit a feature.
    `shares` are the parts' shares in the variance, and `freedom` their residuals' degrees of freedom.
    """

    def __init__(self, model: LinearModel, directions: np.ndarray) -> None:
        """Take orthonormal samples × degrees of freedom, after whitening."""
        if model.is_independent:
            self._parts, self.shares, self._fitted = None, np.sum(directions**2, axis=1), model.basis
        else:
            self._parts, self.shares = _parts(model, directions)
            self._fitted = self._parts @ model.basis
        self.freedom = np.maximum(1 - np.sum(self._fitted**2, axis=1), 0)
        if self.freedom.sum() < 0.5:
            kind = "samples" if model.is_independent else "subjects"
            raise UntestableError(f"there are no replicates, as the design uses up all {len(model.sizes)} {kind}")

    @property
    def has_lone_side(self) -> bool:
        """Whether a part has no residual, as when a side of the contrast is a single sample."""
        return bool(self.shares[self.freedom < 100 * TOLERANCE].sum() > 100 * TOLERANCE)

    def variances(self, fit: Fit) -> tuple[np.ndarray, float]:
        """Return each feature's variance along any of the directions, and its degrees of freedom.

        Pooling is wrong if the parts that weigh most, such as a small group, vary most. The sandwich estimate is then
        right, but has few degrees of freedom. It counts by the share of its departures that chance does not explain.
        """
        squares = fit.squares if self._parts is None else np.square(self._parts @ fit.residuals)
        weights = np.array([np.ones_like(self.shares), self.shares + TOLERANCE])
        weights /= (weights @ self.freedom)[:, None]
        (pooled, sandwich), (many, few) = weights @ squares + TOLERANCE**2, map(self._satterthwaite, weights)
        by_chance = 2 * max(many / few - 1, 0) / (many + 2)
        weight = max(1 - by_chance / (np.mean(np.square(sandwich / pooled - 1)) + TOLERANCE), 0)
        return pooled + weight * (sandwich - pooled), self._satterthwaite((1 - weight, weight) @ weights)

    def _satterthwaite(self, weights: np.ndarray) -> float:
        """Give a weighted sum of squares its degrees of freedom. The residuals' covariance is I - fitted fitted'."""
        spread = weights**2 @ (2 * self.freedom - 1) + np.sum(np.square((self._fitted.T * weights) @ self._fitted))
        return float((weights @ self.freedom) ** 2 / max(spread, TOLERANCE**2))


def _parts(model: LinearModel, directions: np.ndarray) -> tuple[sp.csr_array, np.ndarray]:
    """Return parts × samples, which spans the directions within each subject, and the parts' shares."""
    order, ends = np.argsort(model.subjects, kind="stable"), np.cumsum(model.sizes)
    parts, shares = [], []
    for size in np.unique(model.sizes):
        samples = order[ends[model.sizes == size, None] - np.arange(1, size + 1)]
        vectors, values, _ = np.linalg.svd(directions[samples], full_matrices=False)
        subject, rank = np.nonzero(values > 100 * TOLERANCE)
        entries = vectors[subject, :, rank].ravel(), samples[subject].ravel(), size * np.arange(len(rank) + 1)
        parts.append(sp.csr_array(entries, shape=(len(rank), len(order))))
        shares.append(values[subject, rank] ** 2)
    return sp.vstack(parts, format="csr"), np.concatenate(shares)
