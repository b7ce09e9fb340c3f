"""Generalized least squares for all features at once, with weights for samples and a correlation within subjects."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import scipy.sparse as sp

from ._design import TOLERANCE

if TYPE_CHECKING:
    from ._design import Design

MAX_CORRELATION = 0.95
TEMPERING = 0.8  # features move together, so a sample's scatter is less certain than their number suggests
CHANCE_F = 9.0  # a term's F statistic that chance can explain
PRIOR_FEATURES = 10  # that have the same variance in every sample


class LinearModel:
    """A design after whitening, which makes its samples independent and of equal variance."""

    def __init__(self, design: Design, variances: np.ndarray | float = 1.0, correlation: float = 0.0) -> None:
        self.subjects, n_samples = design.subjects, len(design.subjects)
        self.members = sp.csr_array((np.ones(n_samples), (self.subjects, np.arange(n_samples))))
        self.sizes = np.bincount(self.subjects)
        self._root = np.sqrt((1 - correlation) / (1 + (self.sizes - 1) * correlation))
        self._scale = np.broadcast_to(variances, n_samples)[:, None] ** -0.5
        self._unwhitened = design.basis
        self.basis, self._triangle = np.linalg.qr(self.whiten(design.basis))

    @classmethod
    def suited_to(cls, design: Design, values: np.ndarray) -> LinearModel:
        """Learn the variances and the correlation from all features, as limma does."""
        variances = sample_variances(design, values)
        model = cls(design, variances)
        return model if model.is_independent else cls(design, variances, model.correlation(values))

    @property
    def is_independent(self) -> bool:
        """Whether every subject has one sample."""
        return len(self.sizes) == len(self.subjects)

    @property
    def fitted(self) -> np.ndarray:
        """The fitted values, for a unit of each vector of `basis`."""
        return np.linalg.solve(self._triangle.T, self._unwhitened.T).T

    def whiten(self, values: np.ndarray) -> np.ndarray:
        """Whiten samples × anything."""
        return self._decorrelate(self._scale * values)

    def weights(self, coordinates: np.ndarray) -> np.ndarray:
        """Return the weights of the samples in the estimates along some combinations of `basis`."""
        return self._scale * self._decorrelate(self.basis @ coordinates)

    def fit(self, values: np.ndarray) -> Fit:
        """Fit samples × features."""
        residuals = self.whiten(values)
        coefficients = self.basis.T @ residuals
        residuals -= self.basis @ coefficients
        return Fit(coefficients, residuals)

    def correlation(self, values: np.ndarray) -> float:
        """Match the residuals' sums of squares, of samples and of subjects' totals, to their expectations."""
        residuals, fitted = _standardized(self.fit(values).residuals), self.members @ self.basis
        leverage = np.sum(fitted**2, axis=1)
        cross = np.sum(self.sizes - leverage)
        between = np.sum(self.sizes**2 - 2 * self.sizes * leverage) + np.sum((fitted.T @ fitted) ** 2)
        expected = [[len(values) - self.basis.shape[1], cross], [cross, between]]
        observed = [np.sum(residuals**2), np.sum((self.members @ residuals) ** 2)]
        own, shared = np.linalg.lstsq(expected, observed, rcond=TOLERANCE)[0]
        return float(np.clip(shared / max(own + shared, TOLERANCE), 0, MAX_CORRELATION))

    def _decorrelate(self, values: np.ndarray) -> np.ndarray:
        pull = ((1 - self._root) / self.sizes)[:, None]
        return values - self.members.T @ (pull * (self.members @ values)) if pull.any() else values


@dataclass
class Fit:
    """Each feature's coefficients in the model's basis, and its whitened residuals."""

    coefficients: np.ndarray
    residuals: np.ndarray

    @cached_property
    def squares(self) -> np.ndarray:
        """The squared residuals, which all contrasts share."""
        return np.square(self.residuals)


def sample_variances(design: Design, values: np.ndarray) -> np.ndarray:
    """Return relative variances, from each sample's mean absolute standardized residual over the features.

    Fitting a term favours the samples that agree with it by chance, and the test would then find that chance again.
    So the residuals keep those effects that noise can explain, and their degrees of freedom with them.
    """
    (n_samples, n_features), n_coefficients = values.shape, design.basis.shape[1]
    residuals = values - design.basis @ (design.basis.T @ values)
    noise = np.einsum("ij,ij->j", residuals, residuals) / (n_samples - n_coefficients) + TOLERANCE**2
    effects = [term.T @ values for term in design.terms]
    effects = [effect / (1 + (np.mean(effect**2, axis=0) / noise / CHANCE_F) ** 2) for effect in effects]
    residuals += np.hstack(design.terms) @ np.vstack(effects)
    precision = n_samples / (np.einsum("ij,ij->j", residuals, residuals) + TOLERANCE**2)
    freedom = np.maximum(1 - np.sum(design.basis**2, axis=1), 0) + TOLERANCE
    is_alone = freedom < 100 * TOLERANCE
    for term, effect in zip(design.terms, effects, strict=True):
        freedom += np.sum(term**2, axis=1) * min(np.mean(effect**2, axis=0) @ precision / (noise @ precision), 1)
    observed = (np.square(np.abs(residuals, out=residuals) @ np.sqrt(precision)) / freedom + TOLERANCE) ** TEMPERING
    observed[is_alone] = np.maximum(observed[is_alone], observed[~is_alone].mean())  # no residual shows it to be quiet
    return (n_features * observed / observed.mean() + PRIOR_FEATURES) / (n_features + PRIOR_FEATURES)


def _standardized(residuals: np.ndarray) -> np.ndarray:
    return residuals / np.sqrt(np.mean(residuals**2, axis=0) + TOLERANCE**2)
