"""Relative-shift regression as scikit-learn estimators."""

from __future__ import annotations

from numbers import Integral
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from scipy.special import expit
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.metrics import accuracy_score
from sklearn.utils import ClassifierTags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data

from .._threads import check_n_jobs
from ._cross_validation import (
    CrossValidations,
    Curve,
    Power,
    Rule,
    check_rule,
    choose_power,
    fewest_steps,
    make_folds,
    powers_to_try,
)
from ._penalties import PenaltyName, choose_penalty
from ._problem import Problem, RelativeShiftPath, Task, merged_groups, warn_unless_converged
from ._samples import (
    Columns,
    Loss,
    Matrix,
    TreeLike,
    check_power,
    covariate_positions,
    plain_table,
    read_outcome,
    read_samples,
    read_tree,
)

if TYPE_CHECKING:
    from numpy.typing import ArrayLike
    from sklearn.utils import Tags

    from ._vectors import Floats

_TABLE = {"accept_sparse": True, "ensure_all_finite": False}


class _RelativeShiftBase(RegressorMixin, BaseEstimator):
    penalty: PenaltyName | None
    tree: TreeLike
    covariates: Columns
    loss: Loss | None
    tol: float
    max_iter: int

    def _read(self, X: Matrix, y: ArrayLike) -> Task:
        table = validate_data(self, plain_table(X), **_TABLE)
        names = getattr(self, "feature_names_in_", None)
        self._covariate_positions = covariate_positions(self.covariates, names, table.shape[1])
        samples = read_samples(table, self._covariate_positions)
        outcome = read_outcome(y if np.asarray(y).ndim == 1 else column_or_1d(y, warn=True), table.shape[0], self.loss)
        if outcome.classes is not None and not self._classifies():
            raise ValueError(
                "The outcome has two classes. Pass `loss='logistic'`, which tells scikit-learn that this is a "
                "classifier, or `loss='squared'` to fit booleans as numbers."
            )
        tree = read_tree(self.tree, names, self._covariate_positions, samples.proportions.shape[1])
        return Task(samples, outcome, choose_penalty(self.penalty, tree), self.tol, self.max_iter)

    def _adopt(self, path: RelativeShiftPath, k: int, task: Task, power: float) -> None:
        for stale in ("classes_", "mse_path_", "log_loss_path_"):
            self.__dict__.pop(stale, None)
        if task.outcome.classes is not None:
            self.classes_ = task.outcome.classes
        self.penalty_, self.tree_, self.power_ = task.penalty.name, task.penalty.tree, power
        self.alpha_, self.depth_ = float(path.alphas[k]), task.samples.common_depth(power)
        self.coef_, self.covariate_coef_ = path.coef[k].copy(), path.covariate_coef[k].copy()
        self.intercept_ = float(path.intercept[k])
        self.node_coef_ = None if path.node_coef is None else path.node_coef[k].copy()
        self.merged_groups_ = merged_groups(self.coef_)
        self.objective_, self.dual_gap_ = float(path.objective[k]), float(path.dual_gap[k])
        self.converged_, self.n_iter_ = bool(path.converged[k]), int(path.n_iter[k])

    def _classifies(self) -> bool:
        return self.loss == "logistic"

    def _linear_prediction(self, X: Matrix) -> Floats:
        check_is_fitted(self, "coef_")
        samples = read_samples(validate_data(self, plain_table(X), reset=False, **_TABLE), self._covariate_positions)
        proportions, covariates, _ = samples.raised(self.power_, self.depth_)
        return proportions @ self.coef_ + covariates @ self.covariate_coef_ + self.intercept_

    def predict(self, X: Matrix) -> np.ndarray:
        """Predict the outcome, or the likelier class, of each row of `X`, whose columns are as in `fit`."""
        predicted = self._linear_prediction(X)
        return self.classes_[(predicted > 0).astype(int)] if self._classifies() else predicted

    @available_if(_classifies)  # type: ignore[untyped-decorator]
    def decision_function(self, X: Matrix) -> Floats:
        """With two classes, return the log odds of the second."""
        return self._linear_prediction(X)

    @available_if(_classifies)  # type: ignore[untyped-decorator]
    def predict_proba(self, X: Matrix) -> Floats:
        """With two classes, return the probability of each, in the order of `classes_`."""
        return expit(np.outer(self._linear_prediction(X), [-1, 1]))

    def score(self, X: Matrix, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Return R² or, with two classes, the accuracy."""
        if self._classifies():
            return accuracy_score(y, self.predict(X), sample_weight=sample_weight)
        return super().score(X, y, sample_weight)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.positive_only = self.covariates is None
        tags.regressor_tags.poor_score = True  # on tables that are not compositions, whose row totals it ignores
        if self._classifies():
            tags.estimator_type, tags.regressor_tags = "classifier", None
            tags.classifier_tags = ClassifierTags(poor_score=True, multi_class=False)
        return tags


class RelativeShift(_RelativeShiftBase):
    """Linear or logistic regression on proportions, with a penalty that merges parts (Li, Li and Chen 2023).

    Minimises half the mean squared error, or the mean log loss, plus `alpha` times the penalty. Only differences
    between coefficients are effects: moving a share d from part k to part j changes the prediction, or the log odds,
    by ``d * (coef_[j] - coef_[k])``. Zeros need no pseudocount.

    Parameters
    ----------
    penalty
        ``"es"`` merges any parts; ``"l1"``, ``"cl2"`` and ``"dl2"`` merge them along `tree`; ``"ridge"`` shrinks
        without merging. By default ``"cl2"`` with a tree and ``"es"`` without.
    alpha
        The penalty's strength, above zero. By default a tenth of the least at which all parts merge (for ``"ridge"``,
        a hundredth of the start of its path). :class:`RelativeShiftCV` chooses it from the data.
    tree
        A :class:`Tree`, a Newick file, or a table for :meth:`Tree.from_ranks`: a row for each part, and ranks from
        coarse to fine. Leaves that have the names of the columns of `X` are matched by name.
    covariates
        The columns of `X` that are not parts but unpenalised numeric covariates, by position or by name.
    power
        The proportions are raised to this, and made to sum to 1 again; coefficients then refer to those shares. Below
        1, rare parts weigh more, as under a logarithm, and zeros stay zeros. Counts are brought to a common depth.
    loss
        ``"squared"``, the default, or ``"logistic"``, which booleans and labels need. It alone decides whether
        scikit-learn sees a regressor or a classifier.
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
    classes_ : numpy.ndarray
        Under the logistic loss, the two classes, sorted as scikit-learn requires. Coefficients are log odds of the
        second, even if that is the control, which :func:`~sc_wrench.tl.relative_shift` would put first. Pass booleans,
        such as ``y == "Disease"``, to choose the class.
    penalty_, alpha_, power_, depth_
        The penalty, its strength, the power and the depth at which it is taken (infinite if none), as used.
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
        power: float = 1.0,
        loss: Loss | None = None,
        tol: float = 1e-6,
        max_iter: int = 1000,
    ) -> None:
        self.penalty = penalty
        self.alpha = alpha
        self.tree = tree
        self.covariates = covariates
        self.power = power
        self.loss = loss
        self.tol = tol
        self.max_iter = max_iter

    def fit(self, X: Matrix, y: ArrayLike) -> Self:
        """Fit to `X` (samples × parts, as counts or proportions, dense or sparse) and `y`, numbers or two classes."""
        if np.ndim(self.alpha):  # type: ignore[arg-type]
            raise ValueError("`alpha` is one number. For several, use `RelativeShiftCV` or `relative_shift_path`.")
        power = check_power(self.power)
        task = self._read(X, y)
        problem = task.raised(power).checked_problem()
        path = problem.solve(problem.grid(2 if self.alpha is None else [self.alpha], eps=0.1)[-1:])
        warn_unless_converged(path.converged)
        self._adopt(path, 0, task, power)
        return self


class RelativeShiftCV(_RelativeShiftBase):
    """Relative-shift regression, with alpha chosen by cross-validation along a path.

    It has the attributes of :class:`RelativeShift`, for the fit to all samples at the chosen alpha and power, and
    those below. `converged_` covers every fit in every fold.

    Parameters
    ----------
    penalty, tree, covariates, loss, tol, max_iter
        As in :class:`RelativeShift`.
    power
        As there, or ``"cv"`` to choose among 1, 0.5, 0.25 and 0.1. Another must beat 0.25 by a standard error.
    rule
        ``"min"`` takes the alpha of least loss. ``"1se"`` takes the largest whose loss is within a standard error of
        that, which merges more.
    alphas, eps
        As in :func:`relative_shift_path`. If `alphas` is a number, the path goes on in the same steps, to at most
        twice its length, until the loss is clearly 5% above its least. Below a power of 1 it may end sooner.
    cv
        A number of shuffled folds, which keep each of the `groups` given to :meth:`fit` whole, and two classes in
        proportion; or any scikit-learn splitter; or pairs of training and test rows.
    random_state
        The seed of that shuffle.
    n_jobs
        The threads that fit the folds of a large table. By default, numba's number.

    Attributes
    ----------
    alphas_ : numpy.ndarray
        The alphas tried, in descending order.
    mse_path_, log_loss_path_ : numpy.ndarray
        The mean squared error or, with two classes, the log loss on held-out samples, as alphas × folds. Its minimum
        flatters the model, since it chose alpha; for an honest error, cross-validate this estimator.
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
        power: Power = 1.0,
        loss: Loss | None = None,
        rule: Rule = "min",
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
        self.power = power
        self.loss = loss
        self.rule = rule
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
        check_rule(self.rule)
        powers, task = powers_to_try(self.power), self._read(X, y)
        first = task.raised(powers[0]).checked_problem()
        folds = make_folds(self.cv, task.outcome, groups, self.random_state)

        def cross_validate(power: float) -> tuple[Curve, Floats]:
            raised = task.raised(power)
            alphas = (first if power == powers[0] else Problem(raised)).grid(self.alphas, self.eps)
            fewest = len(alphas)
            if isinstance(self.alphas, Integral) and len(alphas) > 3:
                fewest = fewest_steps(len(alphas), power)
                alphas = np.append(alphas, alphas[1:] * (alphas[-1] / alphas[0]))
            (curve,) = CrossValidations(raised, [folds], lambda _: alphas, len(alphas), self.n_jobs).curves(fewest)
            return curve, alphas[: len(curve.losses)]

        tried = {power: cross_validate(power) for power in powers}
        power = choose_power({power: curve for power, (curve, _) in tried.items()})
        (curve, self.alphas_), problem = tried[power], first if power == powers[0] else Problem(task.raised(power))
        self.path_ = problem.solve(self.alphas_)
        self._adopt(self.path_, curve.choose(self.rule), task, power)
        setattr(self, "log_loss_path_" if self._classifies() else "mse_path_", curve.losses)
        converged = np.concatenate([self.path_.converged, *(each.converged for each, _ in tried.values())])
        warn_unless_converged(converged)
        self.converged_ = bool(converged.all())
        return self
