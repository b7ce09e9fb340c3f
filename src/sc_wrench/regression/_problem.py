"""One set of training samples, reduced to the penalised least squares that the solvers take, and back."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache, cached_property
from numbers import Integral
from typing import TYPE_CHECKING

import numpy as np
from scipy.linalg.lapack import dpstrf
from sklearn.exceptions import ConvergenceWarning
from threadpoolctl import ThreadpoolController

from .._report import warn
from ._tree import sum_downward, sum_upward
from ._vectors import Floats, Integers, Solution

if TYPE_CHECKING:
    from contextlib import AbstractContextManager

    from numpy.typing import ArrayLike, NDArray

    from ._penalties import Penalty
    from ._samples import Samples

# What is left after centring is rounding error if it is smaller than this, relatively.
_ROUNDING = 1e-13
# The solvers start from the previous solution, so wider steps between alphas are filled in.
_WIDEST_STEP = 1.6


@dataclass(frozen=True)
class RelativeShiftPath:
    """Fits along a path. Each array has one row for each alpha."""

    alphas: Floats
    """The penalty's strengths, in descending order."""
    coef: Floats
    """The parts' coefficients, centred so that the mean training composition contributes zero."""
    intercept: Floats
    """The prediction for the mean training composition, with every covariate at zero."""
    covariate_coef: Floats
    """The covariates' coefficients."""
    node_coef: Floats | None
    """Under a tree penalty, the coefficient of each node of the tree but its root."""
    objective: Floats
    """Half the mean squared error, plus alpha times the penalty."""
    dual_gap: Floats
    """An upper bound on the objective's distance from its minimum."""
    converged: NDArray[np.bool_]
    """Whether the gap is at most `tol` times the objective."""
    n_iter: Integers
    """The solver's iterations."""


def predict_path(path: RelativeShiftPath, samples: Samples) -> Floats:
    """Return a row of predictions for each sample, with a column for each alpha."""
    return samples.proportions @ path.coef.T + samples.covariates @ path.covariate_coef.T + path.intercept


def merged_groups(coef: Floats) -> Integers:
    """Label the parts that share a coefficient alike, from 0 for the lowest coefficient upward."""
    values, position = np.unique(coef, return_inverse=True)
    return np.append(0, np.cumsum(np.diff(values) > 1e-10 * np.ptp(values)))[position]


def warn_unless_converged(converged: NDArray[np.bool_]) -> None:
    """Tell the caller of a public function about fits that stopped short."""
    if not converged.all():
        warn(
            f"{np.sum(~converged)} of {converged.size} fits did not converge: the duality gap is above `tol` times the "
            "objective. Raise `max_iter`, `tol` or the smallest alpha.",
            ConvergenceWarning,
        )


@cache
def _thread_pools() -> ThreadpoolController:
    return ThreadpoolController()


def one_blas_thread() -> AbstractContextManager:
    """Keep NumPy's and SciPy's BLAS serial: the solvers alternate small calls to both, whose threads would compete."""
    return _thread_pools().limit(limits=1, user_api="blas")


class Problem:
    """Training samples with the intercept and the covariates projected out."""

    def __init__(self, samples: Samples, y: Floats, penalty: Penalty) -> None:
        self._penalty, self._n = penalty, len(y)
        n, p = samples.proportions.shape
        self._mean_composition, self._mean_y = samples.proportions.mean(axis=0), y.mean()
        self._mean_covariates = samples.covariates.mean(axis=0)
        basis, to_covariates = _orthonormalize(samples.covariates)
        if n < basis.shape[1] + 2:
            raise ValueError(
                f"Too few samples: {n} sample(s) leave nothing to fit after the intercept and {basis.shape[1]} "
                "covariate column(s). Add samples or drop covariates."
            )

        # The outcome rides along as row p, which the first inner node of a tree then overwrites.
        n_rows = p if penalty.tree is None else len(penalty.tree.parents) - 1
        rows = np.empty((p + 1 if n > p + 1 else max(n_rows, p + 1), n))
        np.subtract(samples.proportions.T, self._mean_composition[:, None], out=rows[:p])
        rows[p] = y - self._mean_y
        # The solvers see an outcome near 1, whatever its unit. A power of two changes no digit.
        self._unit = 2.0 ** np.frexp(np.ptp(y))[1]
        loadings = rows[: p + 1] @ basis
        self._on_covariates = loadings @ to_covariates.T
        if basis.size:
            rows[: p + 1] -= loadings @ basis.T
        if np.linalg.norm(rows[p]) <= _ROUNDING * np.linalg.norm(y):
            rows[p] = 0
        rows[p] /= self._unit
        self._alpha_unit = self._unit ** (2 - penalty.degree) / n
        if np.linalg.norm(rows[:p]) <= _ROUNDING * np.sqrt(n):
            rows[:p] = 0
        if n > p + 1:
            rows = _compress(rows, max(n_rows, p + 1))
        self._y, self._design = rows[p].copy(), rows[:n_rows]
        if penalty.tree is not None:
            self._design[p:] = 0
            sum_upward(self._design, penalty.tree.parents)

    @cached_property
    def alpha_max(self) -> float:
        """The alpha at which the path starts. If every alpha gives equal coefficients, 1."""
        # Rounded up, so that no part separates there by a rounding error.
        return self._penalty.greatest_strength(self._design, self._y) * (1 + 1e-12) * self._alpha_unit or 1.0

    def grid(self, alphas: int | ArrayLike, eps: float) -> Floats:
        """Return the alphas given, in descending order, or so many from `alpha_max` down."""
        if isinstance(alphas, Integral):
            if int(alphas) < 1 or not 0 < eps < 1:
                raise ValueError(f"A path needs `alphas` >= 1 and 0 < `eps` < 1, but they are {alphas} and {eps}.")
            return self.alpha_max * (eps**self._penalty.degree) ** (np.arange(int(alphas)) / max(int(alphas) - 1, 1))
        given = np.asarray(alphas, dtype=np.float64).ravel()
        if not (len(given) and np.isfinite(given).all() and given.min() > 0):
            raise ValueError(f"Each alpha must be a positive number, but got {alphas!r}.")
        return np.sort(given)[::-1].copy()

    def solve(self, alphas: Floats, tol: float, max_iter: int) -> RelativeShiftPath:
        """Fit at each of the descending `alphas`."""
        if not (tol > 0 and max_iter >= 1):
            raise ValueError(f"`tol` and `max_iter` must be positive, but are {tol} and {max_iter}.")
        visited = _fill_in(alphas, self.alpha_max) if self._penalty.degree == 1 else alphas
        with one_blas_thread():
            solution = self._penalty.solve(self._design, self._y, visited / self._alpha_unit, float(tol), int(max_iter))
        if not np.array_equal(visited, alphas):
            solution = Solution._make(values[np.searchsorted(-visited, -alphas)] for values in solution)

        tree, unit = self._penalty.tree, self._unit
        solution = Solution(solution.coef * unit, solution.objective * unit**2, solution.gap * unit**2, solution.n_iter)
        coef = solution.coef if tree is None else sum_downward(solution.coef, tree.parents, tree.n_leaves)
        coef -= (coef @ self._mean_composition)[:, None]
        covariate_coef = self._on_covariates[-1] - coef @ self._on_covariates[:-1]
        return RelativeShiftPath(
            alphas=alphas,
            coef=coef,
            intercept=self._mean_y - covariate_coef @ self._mean_covariates,
            covariate_coef=covariate_coef,
            node_coef=None if tree is None else solution.coef,
            objective=solution.objective / self._n,
            dual_gap=solution.gap / self._n,
            converged=solution.gap <= tol * solution.objective,
            n_iter=solution.n_iter,
        )


def _orthonormalize(covariates: Floats) -> tuple[Floats, Floats]:
    """Return a basis of the centred covariates, and the map from its coefficients to theirs.

    A covariate that is constant gets zero, and collinear ones share their effect, whatever their units.
    """
    if not covariates.size:
        return covariates, np.empty((0, 0))
    spread = np.ptp(covariates, axis=0)
    spread[spread <= _ROUNDING * np.abs(covariates).max(axis=0)] = np.inf
    left, singular, right = np.linalg.svd((covariates - covariates.mean(axis=0)) / spread, full_matrices=False)
    kept = singular > 1e-9 * singular[0]
    return left[:, kept], right[kept].T / singular[kept] / spread[:, None]


def _compress(rows: Floats, n_rows: int) -> Floats:
    """Return rows with the same inner products that are no longer than their number, at the top of `n_rows`."""
    gram = rows @ rows.T
    norms = np.sqrt(gram.diagonal())
    scale = np.where(norms > 0, norms, 1)
    factor, pivots, rank, _ = dpstrf((gram / scale / scale[:, None]).T, lower=True, overwrite_a=True)
    short = np.zeros((n_rows, max(rank, 1)))
    short[pivots - 1, :rank] = np.tril(factor[:, :rank]) * norms[pivots - 1, None]
    return short


def _fill_in(alphas: Floats, alpha_max: float) -> Floats:
    """Return distinct descending alphas that include those given and go down from `alpha_max` in short steps."""
    lower = np.unique(alphas)[::-1]
    upper = np.minimum(np.append(alpha_max, lower[:-1]), alpha_max)
    steps = np.ceil(np.log(upper / lower) / np.log(_WIDEST_STEP)).astype(int)
    between = [np.geomspace(upper[k], lower[k], steps[k] + 1)[1:-1] for k in np.flatnonzero(steps > 1)]
    return np.sort(np.concatenate([lower, *between]))[::-1].copy()
