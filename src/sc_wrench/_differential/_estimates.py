"""One fit under fixed size factors, and what it says of each contrast: changes in abundance and in presence."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from ._design import TOLERANCE
from ._fold_changes import fold_changes
from ._least_squares import LinearModel
from ._logs import common_logs, log_shares_kept
from ._moderation import Moderator
from ._variance import Sandwich

if TYPE_CHECKING:
    from ._design import Contrast, Design


@dataclass(frozen=True)
class Estimate:
    """Natural log fold changes along one direction of a contrast, and the differences in presence."""

    weights: np.ndarray  # of the samples
    pattern: np.ndarray  # the samples' fitted values for a unit of change
    change: np.ndarray
    error: np.ndarray  # that of the test against no change
    counting_error: np.ndarray  # larger where a side has few reads: a change can be certain, and its size not
    credit: np.ndarray
    if_lost: np.ndarray
    presence: np.ndarray
    presence_error: np.ndarray
    bend: np.ndarray
    normalization_error: float = 0.0

    def shifted(self, shift: float, error: float) -> Estimate:
        """Move the size factors along the direction, to first order."""
        change, presence = self.change - shift * self.credit, self.presence - shift * self.bend
        return replace(self, change=change, presence=presence, normalization_error=error)


@dataclass(frozen=True)
class Estimates:
    """The directions of one contrast, with the degrees of freedom of their errors."""

    directions: list[Estimate]
    freedom: float
    presence_freedom: float
    undecided_samples: np.ndarray  # for each feature, about how many samples could differ in presence
    has_lone_side: bool


class Study:
    """Samples × features, fitted once for all contrasts."""

    def __init__(self, counts: np.ndarray, design: Design, log_size: np.ndarray) -> None:
        log_kept = log_shares_kept(log_size, design)
        self.kept, self.logs = np.exp(np.minimum(log_kept, 0)), common_logs(counts, log_kept)
        self.model = LinearModel.suited_to(design, self.logs.values)
        self.abundance, self.presence = self.model.fit(self.logs.values), self.model.fit(self.logs.seen)
        self.moderate = Moderator(self.logs.values.mean(axis=0))

    def estimate(self, contrast: Contrast) -> Estimates:
        """Estimate each degree of freedom of a contrast."""
        model, slope = self.model, self.logs.slope
        coordinates = model.fitted.T @ contrast.weights
        axes = np.linalg.qr(coordinates)[0]
        sandwich = Sandwich(model, model.basis @ axes)
        variances, freedom = self.moderate(*sandwich.variances(self.abundance))
        presence_variances, presence_freedom = self.moderate(*sandwich.variances(self.presence))
        if contrast.sides is None:
            # The principal axes of the changes do not depend on how levels are coded. Each is scaled as two groups are.
            scores = axes.T @ self.abundance.coefficients / np.sqrt(variances)
            coordinates = axes @ np.linalg.eigh(scores @ scores.T)[1]
            coordinates = coordinates * 2 / np.abs(model.weights(coordinates)).sum(axis=0)
        under_null = model.fitted - model.fitted @ axes @ axes.T
        under_null -= under_null.mean(axis=0)
        spread = slope * (1 - slope)
        directions = []
        for along, weights in zip(coordinates.T, model.weights(coordinates).T, strict=True):
            folds = fold_changes(self.logs, weights, self.kept, contrast.cells)
            # Effects that multiply do not add up at low counts, which would pass for an interaction (Tukey 1949).
            form = (under_null.T * weights) @ under_null / 2
            curvature = self.logs.bend / slope**2 * _quadratic(form, self.abundance.coefficients)
            presence_curvature = _quadratic(form, self.presence.coefficients) / (spread + TOLERANCE)
            # A shallow side that is all zeros shows no scatter, but has that of counting.
            variance = np.maximum(variances * (along @ along), self.logs.counting_noise * (weights**2 @ self.kept))
            # Half a sample's weight corrects for continuity, as in a test of a two-by-two table.
            presence_variance = np.maximum(presence_variances * (along @ along), _counting(slope, weights, self.kept))
            presence_variance += np.mean(weights**2) / 4 + presence_curvature**2
            estimate = Estimate(
                weights=weights,
                pattern=model.fitted @ along / (along @ along),
                change=(along @ self.abundance.coefficients - curvature) * folds.per_difference,
                error=np.sqrt(variance + np.square(curvature / 2)) * folds.per_difference,
                counting_error=folds.counting_error,
                credit=folds.credit,
                if_lost=folds.if_lost,
                presence=along @ self.presence.coefficients,
                presence_error=np.sqrt(presence_variance),
                bend=self.logs.bend,
            )
            directions.append(estimate)
        return Estimates(directions, freedom, presence_freedom, len(self.kept) * spread, sandwich.has_lone_side)


def _counting(seen: np.ndarray, weights: np.ndarray, kept: np.ndarray) -> np.ndarray:
    """Return the variance that Poisson counts give a difference in the chance of being seen."""
    unseen = np.maximum(1 - seen, 0)
    return (weights @ weights) * (unseen ** (2 - weights**2 @ kept / (weights @ weights)) - unseen**2)


def _quadratic(form: np.ndarray, coefficients: np.ndarray) -> np.ndarray:
    if np.abs(form).max() < TOLERANCE:  # as for two groups or pairs
        return np.zeros(coefficients.shape[1])
    return np.einsum("ij,ij->j", coefficients, form @ coefficients)
