"""Relative-shift regression as scikit-learn estimators."""

from __future__ import annotations

from numbers import Integral
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data

from .._threads import check_n_jobs
from ._cross_validation import error_curve, make_folds
from ._penalties import Penalty, PenaltyName, choose_penalty
from ._problem import Problem, RelativeShiftPath, merged_groups, warn_unless_converged
from ._samples import Columns, Matrix, Samples, TreeLike, covariate_positions, read_outcome, read_samples, read_tree

if TYPE_CHECKING:
    from numpy.typing import ArrayLike
    from sklearn.utils import Tags

    from ._vectors import Floats

_TABLE = {"accept_sparse": True, "ensure_all_finite": False}


class _RelativeShiftBase(RegressorMixin, BaseEstimator):
    penalty: PenaltyName | None
    tree: TreeLike
    covariates: Columns

    def _read(self, X: Matrix, y: ArrayLike) -> tuple[Samples, Floats, Penalty]:
        table = validate_data(self, X, **_TABLE)
        names = getattr(self, "feature_names_in_", None)
        self._covariate_positions = covariate_positions(self.covariates, names, table.shape[1])
        samples = read_samples(table, self._covariate_positions)
        outcome = read_outcome(y if np.asarray(y).ndim == 1 else column_or_1d(y, warn=True), table.shape[0])
        tree = read_tree(self.tree, names, self._covariate_positions, samples.proportions.shape[1])
        return samples, outcome, choose_penalty(self.penalty, tree)

    def _adopt(self, path: RelativeShiftPath, k: int, penalty: Penalty) -> None:
        self.penalty_, self.tree_, self.alpha_ = penalty.name, penalty.tree, float(path.alphas[k])
        self.coef_, self.covariate_coef_ = path.coef[k].copy(), path.covariate_coef[k].copy()
        self.intercept_ = float(path.intercept[k])
        self.node_coef_ = None if path.node_coef is None else path.node_coef[k].copy()
        self.merged_groups_ = merged_groups(self.coef_)
        self.objective_, self.dual_gap_ = float(path.objective[k]), float(path.dual_gap[k])
        self.converged_, self.n_iter_ = bool(path.converged[k]), int(path.n_iter[k])

    def predict(self, X: Matrix) -> Floats:
        """Predict the outcome of each row of `X`, whose columns are as in `fit`."""
        check_is_fitted(self, "coef_")
        samples = read_samples(validate_data(self, X, reset=False, **_TABLE), self._covariate_positions)
        return samples.proportions @ self.coef_ + samples.covariates @ self.covariate_coef_ + self.intercept_

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.positive_only = self.covariates is None
        tags.regressor_tags.poor_score = True  # on tables that are not compositions, whose row totals it ignores
        return tags


class RelativeShift(_RelativeShiftBase):
    """Linear regression on proportions, with a penalty that merges parts (Li, Li and Chen, Biometrics 2023).

    Minimises half the mean squared error plus `alpha` times the penalty. Only differences between coefficients are
    effects: moving a share d from part k to part j changes the prediction by ``d * (coef_[j] - coef_[k])``. Zeros need
    no pseudocount.

    Parameters
    ----------
    penalty
        ``"es"`` merges any parts; ``"l1"``, ``"cl2"`` and ``"dl2"`` merge them along `tree`; ``"ridge"`` shrinks
        without merging. By default ``"cl2"`` with a tree and ``"es"`` without.
    alpha
        The penalty's strength, above zero. By default a tenth of the least at which all parts merge (for ``"ridge"``,
        a hundredth of the start of its path). :class:`RelativeShiftCV` chooses it from the data.
    tree
        A :class:`Tree`, or a table for :meth:`Tree.from_ranks`: a row for each part, and ranks from coarse to fine.
        If its index holds the column names of `X`, rows are matched by name.
    covariates
        The columns of `X` that are not parts but unpenalised numeric covariates, by position or by name.
    tol
        A fit has converged when its duality gap is at most `tol` times its objective.
    max_iter
        The most iterations at one alpha. A fit that has not converged by then raises a
        :class:`~sklearn.exceptions.ConvergenceWarning`.

    Attributes
    ----------
    coef_ : numpy.ndarray
        One coefficient for each part, centred so that the mean training composition contributes zero.
    intercept_ : float
        The prediction for that composition, with every covariate at zero.
    covariate_coef_ : numpy.ndarray
        One coefficient for each of `covariates`.
    merged_groups_ : numpy.ndarray
        A label for each part, shared by parts with equal coefficients, from 0 for the lowest coefficient upward.
    tree_, node_coef_
        Under a tree penalty, the :class:`Tree` and the coefficient of each node but its root; otherwise None.
    penalty_, alpha_
        The penalty and its strength, as used.
    objective_, dual_gap_ : float
        The objective, and an upper bound on its distance from the minimum.
    converged_, n_iter_
        Whether the gap met `tol`, and the iterations taken at `alpha_`.

    Examples
    --------
    >>> import numpy as np
    >>> from sc_wrench.regression import RelativeShift
    >>> X = np.random.default_rng(0).dirichlet(np.ones(4), 50)
    >>> model = RelativeShift(tree=[["T"], ["T"], ["B"], ["B"]]).fit(X, X @ [1, 1, 3, 3])
    >>> model.merged_groups_
    array([0, 0, 1, 1])
    """

    def __init__(
        self,
        penalty: PenaltyName | None = None,
        alpha: float | None = None,
        *,
        tree: TreeLike = None,
        covariates: Columns = None,
        tol: float = 1e-6,
        max_iter: int = 1000,
    ) -> None:
        self.penalty = penalty
        self.alpha = alpha
        self.tree = tree
        self.covariates = covariates
        self.tol = tol
        self.max_iter = max_iter

    def fit(self, X: Matrix, y: ArrayLike) -> Self:
        """Fit to `X` (samples × parts, as counts or proportions, dense or sparse) and a numeric outcome `y`."""
        if np.ndim(self.alpha):  # type: ignore[arg-type]
            raise ValueError("`alpha` is one number. For several, use `RelativeShiftCV` or `relative_shift_path`.")
        samples, outcome, penalty = self._read(X, y)
        problem = Problem(samples, outcome, penalty)
        alphas = problem.grid(2 if self.alpha is None else [self.alpha], eps=0.1)[-1:]
        path = problem.solve(alphas, self.tol, self.max_iter)
        warn_unless_converged(path.converged)
        self._adopt(path, 0, penalty)
        return self


class RelativeShiftCV(_RelativeShiftBase):
    """Relative-shift regression, with alpha chosen by cross-validation along a path.

    It has the attributes of :class:`RelativeShift`, for the fit to all samples at the alpha of least error, and those
    below. `converged_` covers every fit in every fold.

    Parameters
    ----------
    penalty, tree, covariates, tol, max_iter
        As in :class:`RelativeShift`.
    alphas, eps
        As in :func:`relative_shift_path`. If `alphas` is a number, the path goes on in the same steps, to at most
        twice its length, until the error has risen 5% above its least.
    cv
        A number of shuffled folds, which keep each of the `groups` given to :meth:`fit` whole; or any scikit-learn
        splitter; or pairs of training and test rows.
    random_state
        The seed of that shuffle.
    n_jobs
        The threads that fit the folds of a large table. By default, numba's number.

    Attributes
    ----------
    alphas_ : numpy.ndarray
        The alphas tried, in descending order.
    mse_path_ : numpy.ndarray
        The mean squared error on held-out samples, as alphas × folds. Its minimum flatters the model, since it chose
        alpha; for an honest error, cross-validate this estimator.
    path_ : RelativeShiftPath
        The fits to all samples.

    Examples
    --------
    >>> import numpy as np
    >>> from sc_wrench.regression import RelativeShiftCV
    >>> rng = np.random.default_rng(0)
    >>> counts = rng.poisson(5, (60, 4))
    >>> y = counts @ [1, 1, 3, 3] / counts.sum(axis=1) + rng.normal(0, 0.05, 60)
    >>> model = RelativeShiftCV().fit(counts, y, groups=np.arange(60) // 3)
    >>> (model.coef_ + model.intercept_).round()
    array([1., 1., 3., 3.])
    """

    def __init__(
        self,
        penalty: PenaltyName | None = None,
        *,
        tree: TreeLike = None,
        covariates: Columns = None,
        alphas: int | ArrayLike = 50,
        eps: float = 1e-3,
        cv: Any = 5,
        random_state: int | None = 0,
        tol: float = 1e-6,
        max_iter: int = 1000,
        n_jobs: int | None = None,
    ) -> None:
        self.penalty = penalty
        self.tree = tree
        self.covariates = covariates
        self.alphas = alphas
        self.eps = eps
        self.cv = cv
        self.random_state = random_state
        self.tol = tol
        self.max_iter = max_iter
        self.n_jobs = n_jobs

    def fit(self, X: Matrix, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Choose alpha and fit. `groups` labels the samples that must share a fold, such as those of one donor."""
        check_n_jobs(self.n_jobs)
        samples, outcome, penalty = self._read(X, y)
        problem = Problem(samples, outcome, penalty)
        curve = error_curve(
            samples,
            outcome,
            penalty,
            make_folds(self.cv, outcome, groups, self.random_state),
            problem.grid(self.alphas, self.eps),
            lengthen=isinstance(self.alphas, Integral),
            tol=self.tol,
            max_iter=self.max_iter,
            n_jobs=self.n_jobs,
        )
        self.alphas_, self.mse_path_ = curve.alphas, curve.errors
        self.path_ = problem.solve(curve.alphas, self.tol, self.max_iter)
        self._adopt(self.path_, int(curve.errors.mean(axis=1).argmin()), penalty)
        converged = np.append(curve.converged, self.path_.converged)
        warn_unless_converged(converged)
        self.converged_ = bool(converged.all())
        return self
