"""A linear model's design, and the contrasts that it can estimate."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from collections.abc import Mapping

TOLERANCE = 1e-8


class UntestableError(ValueError):
    """These samples cannot answer the question. The message completes "Cannot test: ..."."""


@dataclass(frozen=True)
class Contrast:
    """A null hypothesis, as samples × its degrees of freedom: the weights of the unweighted estimates.

    Samples with the same code in `cells` have the same values of the variables that it is about. `sides` is 1 for the
    samples of the level, -1 for those of the reference and otherwise 0. A test of any difference has none.
    """

    weights: np.ndarray
    cells: np.ndarray
    sides: np.ndarray | None


@dataclass(frozen=True)
class Design:
    """A model matrix, with orthonormal bases of all of it and of what each term adds (type II sums of squares).

    Samples with the same code in `subjects` are not independent.
    """

    matrix: np.ndarray
    basis: np.ndarray
    terms: list[np.ndarray]
    subjects: np.ndarray

    @classmethod
    def of(cls, matrix: np.ndarray, terms: Mapping[frozenset[str], list[int]], subjects: np.ndarray | None) -> Design:
        """Take a matrix, which may have redundant columns, and the columns of each set of interacting variables."""
        basis = _basis(matrix)
        if not _lies_in(basis, np.ones(len(matrix))):
            raise UntestableError("the design lacks an intercept")
        added = []
        for variables, columns in terms.items():
            others = [column for other, theirs in terms.items() if not variables <= other for column in theirs]
            added.append(_beyond(matrix[:, columns], matrix[:, others]))
        codes = np.arange(len(matrix)) if subjects is None else np.unique(subjects, return_inverse=True)[1]
        return cls(matrix, basis, [term for term in added if term.size], codes)

    def linear(self, coefficients: np.ndarray, cells: np.ndarray, sides: np.ndarray | None = None) -> Contrast:
        """Test one combination of the coefficients."""
        lengths = _lengths(self.matrix)
        rows, wanted = (self.matrix / lengths).T @ self.basis, coefficients / lengths
        solution = np.linalg.lstsq(rows, wanted)[0]
        if not wanted.any() or np.linalg.norm(rows @ solution - wanted) > 100 * TOLERANCE * np.linalg.norm(wanted):
            raise UntestableError("the contrast is confounded with other terms of the design, or does not vary")
        weights = self.basis @ solution
        if abs(weights.sum()) > 100 * TOLERANCE * abs(weights).sum():
            raise UntestableError("the contrast compares no samples with others")
        return Contrast(weights[:, None], cells, np.sign(weights.round(12)) if sides is None else sides)

    def any_difference(self, columns: list[int], cells: np.ndarray) -> Contrast:
        """Test whether some columns of the matrix add anything to the others."""
        weights = _beyond(self.matrix[:, columns], np.delete(self.matrix, columns, axis=1))
        if not weights.size:
            raise UntestableError("the contrast is confounded with other terms of the design, or does not vary")
        return Contrast(weights, cells, None)


def _lengths(matrix: np.ndarray) -> np.ndarray:
    return np.linalg.norm(matrix, axis=0) + ~matrix.any(axis=0)


def _basis(matrix: np.ndarray, less: np.ndarray | None = None) -> np.ndarray:
    columns = matrix / _lengths(matrix)
    vectors, values, _ = np.linalg.svd(columns if less is None else columns - less @ (less.T @ columns), False)
    return vectors[:, values > TOLERANCE]


def _beyond(columns: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Span what some columns add to others and a constant."""
    return _basis(columns, _basis(np.column_stack([np.ones(len(others)), others])))


def _lies_in(basis: np.ndarray, vector: np.ndarray) -> bool:
    return bool(np.linalg.norm(vector - basis @ (basis.T @ vector)) <= 100 * TOLERANCE * np.linalg.norm(vector))
