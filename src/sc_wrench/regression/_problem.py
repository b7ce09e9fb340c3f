"""One set of training samples, reduced to what the solvers take, and back."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from numbers import Integral
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from scipy.linalg.lapack import dpstrf

from .._blas import one_blas_thread
from .._jit import kernel
from .._report import counted, warn
from ._logistic import LogisticSolver
from ._tree import sum_downward, sum_upward
from ._vectors import Floats, Integers, Solution, Solver

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, NDArray

    from ._penalties import Penalty
    from ._samples import Outcome, Samples

# What is left after centring is rounding error if it is smaller than this, relatively.
_ROUNDING = 1e-13
# The solvers start from the previous solution, so wider steps between alphas are filled in.
_MAX_STEP = 1.6
# Log odds beyond this, from the covariates alone, mean that they separate the classes.
_CERTAIN = 15


@dataclass(frozen=True)
class RelativeShiftPath:
    """Fits along a path. Each array has one row for each alpha. For two classes, predictions are log odds."""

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
    """Half the mean squared error, or the mean log loss, plus alpha times the penalty."""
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
        from sklearn.exceptions import ConvergenceWarning  # slow to import, and a path needs no more of it

        warn(
            f"{np.sum(~converged)} of {converged.size} fits did not converge: the duality gap is above `tol` times the "
            "objective. Raise `max_iter`, `tol` or the smallest alpha.",
            ConvergenceWarning,
        )


class Task(NamedTuple):
    """What to fit, and how closely."""

    samples: Samples
    outcome: Outcome
    penalty: Penalty
    tol: float = 1e-6
    max_iter: int = 1000

    def raised(self, power: float) -> Task:
        """Return the task at a power of the proportions."""
        return self._replace(samples=self.samples.raised(power))

    def checked_problem(self) -> Problem:
        """Set up the fit to all samples, and tell the caller of a public function what stands in its way."""
        if not (self.tol > 0 and self.max_iter >= 1):
            raise ValueError(f"`tol` and `max_iter` must be positive, but are {self.tol} and {self.max_iter}.")
        problem, n = Problem(self), len(self.outcome.values)
        if n < problem.n_covariates + 2:
            raise ValueError(
                f"Too few samples: {n} sample(s) leave nothing to fit after the intercept and {problem.n_covariates} "
                "covariate column(s). Add samples or drop covariates."
            )
        if problem.n_decided:
            warn(
                f"The covariates alone decide the class of {counted(problem.n_decided, 'sample')}, which then say "
                "nothing about the parts, and the covariates' coefficients are arbitrarily large. Pool any level that "
                "has only one class, or drop that covariate."
            )
        return problem


class Problem:
    """Some of a task's samples, with the intercept and the covariates projected out, and a solver's state on them."""

    def __init__(self, task: Task, train: Integers | None = None) -> None:
        train = np.arange(len(task.outcome.values)) if train is None else train
        y, covariates, tree = task.outcome.values[train], task.samples.covariates[train], task.penalty.tree
        n, p, is_numeric = len(y), task.samples.proportions.shape[1], task.outcome.classes is None
        self._task, self._n, self.degree, self._last_alpha = task, n, task.penalty.degree, np.inf
        self._mean_y, self._mean_covariates = y.mean(), covariates.mean(axis=0)
        basis, self._to_covariates = _orthonormalize(covariates)

        # The outcome rides along as row p, which the first inner node of a tree then overwrites.
        n_rows, is_tall = p if tree is None else len(tree.parents) - 1, is_numeric and n > p + 1
        rows = np.empty((p + 1 if is_tall else max(n_rows, p + 1), n))
        self._mean_composition = _take_centred(task.samples.proportions.T, train, rows)
        rows[p] = y - self._mean_y
        loadings = rows[: p + 1] @ basis
        self._on_covariates = loadings @ self._to_covariates.T
        if basis.size:
            rows[: p + 1] -= loadings @ basis.T
        if np.linalg.norm(rows[p]) <= _ROUNDING * np.linalg.norm(y):
            rows[p] = 0
        if np.linalg.norm(rows[:p]) <= _ROUNDING * np.sqrt(n):
            rows[:p] = 0
        # The solvers see an outcome near 1, whatever its unit. A power of two changes no digit.
        self._unit = 2.0 ** np.frexp(np.ptp(y))[1] if is_numeric else 1.0
        self._alpha_unit = self._unit ** (2 - self.degree) / n
        rows[p] /= self._unit
        if is_tall:
            rows = _compress(rows, max(n_rows, p + 1))
        self._y, design = rows[p].copy(), rows[:n_rows]
        if tree is not None:
            design[p:] = 0
            sum_upward(design, tree.parents)

        self._solver: Solver | LogisticSolver = task.penalty.solver(design, self._y)
        self.n_bytes, self.n_covariates, self.n_decided = design.nbytes, basis.shape[1], 0
        if not is_numeric:
            free = np.ascontiguousarray(np.vstack([np.full(n, n**-0.5), basis.T]))
            self._solver = LogisticSolver(self._solver, y, free, n_rows)
            self.n_decided = int(np.sum(np.abs(self._solver.null_log_odds) > _CERTAIN))

    @cached_property
    def alpha_max(self) -> float:
        """The alpha at which the path starts. If every alpha gives equal coefficients, 1."""
        solver = self._solver
        greatest = (
            solver.greatest_strength() if isinstance(solver, LogisticSolver) else solver.greatest_strength(self._y)
        )
        # Rounded up, so that no part separates there by a rounding error.
        return greatest * (1 + 1e-12) * self._alpha_unit or 1.0

    def grid(self, alphas: int | ArrayLike, eps: float) -> Floats:
        """Return the alphas given, in descending order, or so many from `alpha_max` down."""
        if isinstance(alphas, Integral):
            if int(alphas) < 1 or not 0 < eps < 1:
                raise ValueError(f"A path needs `alphas` >= 1 and 0 < `eps` < 1, but they are {alphas} and {eps}.")
            return self.alpha_max * (eps**self.degree) ** (np.arange(int(alphas)) / max(int(alphas) - 1, 1))
        given = np.asarray(alphas, dtype=np.float64).ravel()
        if not (len(given) and np.isfinite(given).all() and given.min() > 0):
            raise ValueError(f"Each alpha must be a positive number, but got {alphas!r}.")
        return np.sort(given)[::-1].copy()

    def solve(self, alphas: Floats) -> RelativeShiftPath:
        """Fit at each of the descending `alphas`, which go on from those of the last call."""
        task, unit, is_logistic = self._task, self._unit, isinstance(self._solver, LogisticSolver)
        start, self._last_alpha = min(self.alpha_max, self._last_alpha), alphas[-1]
        visited = _fill_in(alphas, start, _MAX_STEP**self.degree) if self.degree == 1 or is_logistic else alphas
        with one_blas_thread():
            solution = self._solver.solve(visited / self._alpha_unit, float(task.tol), int(task.max_iter))
        if not np.array_equal(visited, alphas):
            solution = Solution._make(values[np.searchsorted(-visited, -alphas)] for values in solution)

        penalised, tree = solution.coef if is_logistic else solution.coef * unit, task.penalty.tree
        level, on_covariates = self._mean_y, self._on_covariates[-1]
        if is_logistic:
            penalised, free = map(np.ascontiguousarray, np.hsplit(penalised, [-1 - self.n_covariates]))
            level, on_covariates = free[:, 0] / np.sqrt(self._n), free[:, 1:] @ self._to_covariates.T
        coef = penalised if tree is None else sum_downward(penalised, tree.parents, tree.n_leaves)
        coef -= (coef @ self._mean_composition)[:, None]
        covariate_coef = on_covariates - coef @ self._on_covariates[:-1]
        return RelativeShiftPath(
            alphas=alphas,
            coef=coef,
            intercept=level - covariate_coef @ self._mean_covariates,
            covariate_coef=covariate_coef,
            node_coef=None if tree is None else penalised,
            objective=solution.objective * unit**2 / self._n,
            dual_gap=solution.gap * unit**2 / self._n,
            converged=solution.gap <= task.tol * solution.objective,
            n_iter=solution.n_iter,
        )


@kernel
def _take_centred(parts: Floats, columns: Integers, out: Floats) -> Floats:
    """Write some columns of each row into `out`, less their mean, and return the means."""
    means = np.empty(len(parts))
    for i in range(len(parts)):
        source, row, total = parts[i], out[i], 0.0
        for j in range(len(columns)):
            row[j] = source[np.uint64(columns[j])]
        for j in range(len(columns)):
            total += row[j]
        means[i] = mean = total / len(columns)
        for j in range(len(columns)):
            row[j] -= mean
    return means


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


def _fill_in(alphas: Floats, start: float, widest_step: float) -> Floats:
    """Return distinct descending alphas that include those given and go down from `start` in short steps."""
    steps = np.append(start, alphas[:-1]) / alphas
    if steps.max() <= widest_step and np.all(steps[1:] > 1):
        return alphas
    lower = np.unique(alphas)[::-1]
    upper = np.minimum(np.append(start, lower[:-1]), start)
    steps = np.ceil(np.log(upper / lower) / np.log(widest_step)).astype(int)
    between = [np.geomspace(upper[k], lower[k], steps[k] + 1)[1:-1] for k in np.flatnonzero(steps > 1)]
    return np.sort(np.concatenate([lower, *between]))[::-1].copy()
