"""One contrast of a linear model, and its weighted fit to all features at once."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp
from scipy.linalg import null_space, orth

TOLERANCE = 1e-9
MAX_CORRELATION = 0.95
CHANCE_T = 3.0


class UntestableError(ValueError):
    """These samples cannot answer the question. The message completes "Cannot test this: ..."."""


@dataclass(frozen=True)
class Design:
    """The contrast is the coefficient of `dose`, which runs from 0 to 1, divided by `span`.

    `others` is an orthonormal basis of the rest of the model. Samples with the same code in `units` are not
    independent.
    """

    dose: np.ndarray
    span: float
    others: np.ndarray
    units: np.ndarray

    @classmethod
    def of(
        cls,
        matrix: np.ndarray,
        contrast: np.ndarray,
        subjects: np.ndarray | None = None,
        dose: np.ndarray | None = None,
    ) -> Design:
        """Split a model matrix, which may have redundant columns, along a vector over its columns.

        Many vectors have the contrast as their coefficient. `dose` is the one to prefer, if it is among them.
        """
        lengths = np.linalg.norm(matrix, axis=0)
        lengths[lengths == 0] = 1
        others = orth(matrix / lengths @ null_space((contrast / lengths)[None]), TOLERANCE)
        plain = matrix @ contrast / (contrast @ contrast or 1)
        if dose is None or not _lies_in(others, dose - plain + 1):
            dose = plain
        if not np.ptp(dose) or _lies_in(others, dose):
            raise UntestableError("the contrast is confounded with other terms of the design, or does not vary")
        if not _lies_in(others, np.ones(len(dose))):
            raise UntestableError("the contrast compares no samples with others, as the design lacks an intercept")
        units = np.arange(len(dose)) if subjects is None else np.unique(subjects, return_inverse=True)[1]
        design = cls((dose - dose.min()) / np.ptp(dose), float(np.ptp(dose)), others, units)
        if LinearFit(design).degrees_of_freedom < 0.5:
            kind = "samples" if subjects is None else "subjects"
            raise UntestableError(f"there are no replicates, as the design uses up all {units.max() + 1} {kind}")
        return design

    @property
    def direction(self) -> np.ndarray:
        """The weights of the unweighted estimate."""
        residual = self.under_null(self.dose)
        return residual / (residual @ residual)

    @property
    def has_lone_side(self) -> bool:
        """Whether a side of the contrast is a single unit, whose scatter must be taken from the other side."""
        model = LinearFit(self)
        return bool(model.shares[model.freedom < 1e-6].sum() > 1e-6)

    def under_null(self, values: np.ndarray) -> np.ndarray:
        """Return the residuals of the model without the contrast."""
        return values - self.others @ (self.others.T @ values)


def _lies_in(basis: np.ndarray, vector: np.ndarray) -> bool:
    return bool(np.linalg.norm(vector - basis @ (basis.T @ vector)) <= 1e-7 * np.linalg.norm(vector))


class LinearFit:
    """Generalized least squares, with a variance for each sample and one correlation within subjects.

    An estimate is `weights @ values`, a sum of independent parts, one for each unit. `scores` gives the residual of
    each part, scaled so that its variance is about that of the estimate. Inference rests on these, so it holds where
    the variances or the correlation do not fit a feature.
    """

    def __init__(self, design: Design, variances: np.ndarray | float = 1.0, correlation: float = 0.0) -> None:
        units, n_samples = design.units, len(design.units)
        self._members = sp.csr_array((np.ones(n_samples), (units, np.arange(n_samples))))
        sizes = np.bincount(units)
        self._pull = ((1 - np.sqrt((1 - correlation) / (1 + (sizes - 1) * correlation))) / sizes)[:, None]
        self._scale = np.broadcast_to(variances, n_samples)[:, None] ** -0.5
        whitened = self._whiten(np.column_stack([design.others, design.dose]))
        self._basis = np.linalg.qr(whitened)[0]
        direction = self._basis[:, -1]
        length = direction @ whitened[:, -1]
        self.weights = (self._scale * self._decorrelate(direction[:, None]))[:, 0] / length

        self.shares = self._members @ direction**2
        direction = np.where(self.shares[units] > TOLERANCE**2, direction, 1.0)
        direction = direction / np.sqrt(self._members @ direction**2)[units]
        self._parts = sp.csr_array((direction / abs(length), (units, np.arange(n_samples))))
        fitted = self._parts @ self._basis * abs(length)
        leverage = np.sum(fitted**2, axis=1)
        self.freedom = np.maximum(1 - leverage, 0)
        # Satterthwaite's, for the scores' sum of squares: their covariance is the identity less fitted @ fitted.T.
        squares = len(sizes) - 2 * leverage.sum() + np.sum((fitted.T @ fitted) ** 2)
        self.degrees_of_freedom = float(self.freedom.sum() ** 2 / squares) if squares > 1e-6 else 0.0

    @classmethod
    def suited_to(cls, design: Design, values: np.ndarray) -> LinearFit:
        """Learn the variances and the correlation from all features.

        Fitting the contrast would favour the samples that agree with it, and leaving it out those that do not. So
        the residuals keep the changes that noise can explain, and lose the others. What they lose is taken from the
        degrees of freedom too, or a sample that is alone on its side would pass for a quiet one.
        """
        n_samples, n_features = values.shape
        residuals, axis = design.under_null(values), design.direction / np.linalg.norm(design.direction)
        along = axis @ residuals
        residuals -= np.outer(axis, along)
        spare = n_samples - design.others.shape[1] - 1
        noise = np.sum(residuals**2, axis=0) / spare + TOLERANCE**2
        residuals = standardized(residuals + np.outer(axis, along / (1 + (along**2 / noise / CHANCE_T**2) ** 2)))
        squares, kept = np.sum(residuals**2, axis=1), np.sum((axis @ residuals) ** 2)
        lost = max(1 - kept * spare / max(squares.sum() - kept, TOLERANCE), 0)
        freedom = np.maximum(1 - np.sum(design.others**2, axis=1) - lost * axis**2, TOLERANCE)
        observed = squares * freedom.mean() / freedom
        variances = (observed + 10) / (n_features + 10)  # ten features' worth of equal variances
        if design.units.max() + 1 == n_samples:
            return cls(design, variances)
        return cls(design, variances, cls(design, variances)._correlation(values))

    def scores(self, values: np.ndarray) -> np.ndarray:
        """Return units × features."""
        return self._parts @ self._residuals(values)

    def fitted_under_null(self, values: np.ndarray) -> np.ndarray:
        """Fit the model without the contrast."""
        basis = self._basis[:, :-1]
        fitted = basis @ (basis.T @ self._whiten(values))
        sizes = self._members.sum(axis=1)[:, None]
        return (
            fitted + self._members.T @ (self._pull / (1 - sizes * self._pull) * (self._members @ fitted))
        ) / self._scale

    def _decorrelate(self, values: np.ndarray) -> np.ndarray:
        return values - self._members.T @ (self._pull * (self._members @ values)) if self._pull.any() else values

    def _whiten(self, values: np.ndarray) -> np.ndarray:
        return self._decorrelate(self._scale * values)

    def _residuals(self, values: np.ndarray) -> np.ndarray:
        whitened = self._whiten(values)
        return whitened - self._basis @ (self._basis.T @ whitened)

    def _correlation(self, values: np.ndarray) -> float:
        """Match the residuals' sums of squares, of samples and of subjects' totals, to their expectations."""
        residuals = standardized(self._residuals(values))
        sizes, fitted = self._members.sum(axis=1), self._members @ self._basis
        leverage = np.sum(fitted**2, axis=1)
        cross = np.sum(sizes - leverage)
        between = np.sum(sizes**2 - 2 * sizes * leverage) + np.sum((fitted.T @ fitted) ** 2)
        expected = [[len(values) - self._basis.shape[1], cross], [cross, between]]
        observed = [np.sum(residuals**2), np.sum((self._members @ residuals) ** 2)]
        own, shared = np.linalg.lstsq(expected, observed, rcond=TOLERANCE)[0]
        return float(np.clip(shared / max(own + shared, TOLERANCE), 0, MAX_CORRELATION))


def standardized(residuals: np.ndarray) -> np.ndarray:
    """Give each feature a mean square of 1."""
    return residuals / np.sqrt(np.mean(residuals**2, axis=0) + TOLERANCE**2)
