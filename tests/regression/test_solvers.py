import warnings

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from regression.problems import PENALTIES, closed, cvxpy_minimum, objective_of, random_parents, random_problem
from sklearn.exceptions import ConvergenceWarning

from sc_wrench.regression import RelativeShift, RelativeShiftCV, Tree, relative_shift_path

pytestmark = pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")
MERGING = PENALTIES[:4]
BOTH_LOSSES = pytest.mark.parametrize("two_classes", [False, True])


@BOTH_LOSSES
@pytest.mark.parametrize("penalty", PENALTIES)
@pytest.mark.parametrize("n_covariates", [0, 2])
@pytest.mark.parametrize(("n", "p", "widest"), [(40, 12, 2), (15, 40, 4), (16, 45, 25)])
def test_objective_matches_cvxpy(penalty, n_covariates, n, p, widest, two_classes):
    rng = np.random.default_rng([n, n_covariates])
    counts, Z, y = random_problem(rng, n, p, n_covariates)
    if two_classes:  # not the covariates' doing, or they would separate so few samples
        y = y - Z @ 0.1 ** np.arange(n_covariates)
        y = y > np.median(y)
    parents, X = random_parents(rng, p, widest), np.hstack([counts, Z])
    shared = {"penalty": penalty, "tree": Tree(parents), "covariates": range(p, p + n_covariates)}
    path = relative_shift_path(X, y, alphas=10, **shared)
    for k in (1, 5, 9):
        minimum = cvxpy_minimum(penalty, path.alphas[k], counts, Z, y, parents)
        model = RelativeShift(alpha=path.alphas[k], loss="logistic" if y.dtype == bool else None, **shared).fit(X, y)
        assert -1e-5 < objective_of(model, X, y) / minimum - 1 < 1e-6  # Clarabel itself can stop short
        assert objective_of(model, X, y) == pytest.approx(model.objective_, rel=1e-8, abs=1e-10)
        assert path.objective[k] == pytest.approx(min(minimum, model.objective_), rel=1e-6)
        assert path.objective[k] - path.dual_gap[k] <= minimum * (1 + 1e-9) + 1e-10


@BOTH_LOSSES
@pytest.mark.parametrize("penalty", MERGING)
def test_gap_bounds_the_error_of_a_fit_that_is_cut_short(penalty, two_classes):
    rng = np.random.default_rng(1)
    counts, Z, y = random_problem(rng, 20, 40)
    y = y > np.median(y) if two_classes else y
    parents = random_parents(rng, 40)
    alpha = relative_shift_path(counts, y, penalty=penalty, tree=Tree(parents), alphas=1).alphas[0] / 50
    loss = "logistic" if y.dtype == bool else None
    with pytest.warns(ConvergenceWarning, match="1 of 1 fits did not converge"):
        model = RelativeShift(penalty, alpha, tree=Tree(parents), loss=loss, max_iter=1, tol=1e-12).fit(counts, y)
    assert not model.converged_
    assert objective_of(model, counts, y) == pytest.approx(model.objective_)
    assert 0 < model.objective_ - cvxpy_minimum(penalty, alpha, counts, Z, y, parents) <= model.dual_gap_


def test_cross_validation_reports_fits_that_are_cut_short():
    counts, _, y = random_problem(np.random.default_rng(1), 20, 40)
    with pytest.warns(ConvergenceWarning, match="fits did not converge"):
        assert not RelativeShiftCV(max_iter=1).fit(counts, y).converged_


@pytest.mark.parametrize("penalty", MERGING)
def test_path_starts_where_the_first_parts_separate(penalty):
    rng = np.random.default_rng(2)
    counts, _, y = random_problem(rng, 30, 20)
    tree = Tree(random_parents(rng, 20))
    top = relative_shift_path(counts, y, penalty=penalty, tree=tree, alphas=1).alphas[0]
    path = relative_shift_path(counts, y, penalty=penalty, tree=tree, alphas=[top * 0.99, top, 5 * top, top])
    np.testing.assert_array_equal(path.alphas, [5 * top, top, top, top * 0.99])
    assert not path.coef[:3].any()
    assert np.ptp(path.coef[3]) > 1e-3
    assert path.intercept[0] == pytest.approx(y.mean())


@pytest.mark.parametrize("penalty", PENALTIES)
@given(seed=st.integers(0, 10**6), n=st.integers(4, 40), p=st.integers(2, 60), depth=st.sampled_from([2, 20, 10**5]))
def test_converges_with_ties_and_absent_or_duplicated_parts(penalty, seed, n, p, depth):
    rng = np.random.default_rng(seed)
    counts, _, y = random_problem(rng, n, p, depth=depth)
    counts = np.column_stack([counts, counts[:, :2], np.zeros((n, 2))])
    tree = Tree(random_parents(rng, p + 4, rng.choice([2, 5, 30])))
    path = relative_shift_path(counts, y.round(), penalty=penalty, tree=tree, alphas=12)
    errors = np.mean((closed(counts) @ path.coef.T + path.intercept - y.round()[:, None]) ** 2, axis=0)
    assert path.converged.all()
    assert np.all(errors / 2 <= path.objective * (1 + 1e-9) + 1e-20)
    assert np.all(np.diff(path.objective) <= 1e-6 * path.objective[1:])


@pytest.mark.filterwarnings("ignore:The covariates alone")
@pytest.mark.parametrize("penalty", PENALTIES)
@given(
    seed=st.integers(0, 10**6),
    n=st.integers(6, 60),
    p=st.integers(2, 60),
    depth=st.sampled_from([2, 20, 10**5]),
    n_covariates=st.integers(0, 2),
)
def test_two_classes_converge_however_they_are_separated(penalty, seed, n, p, depth, n_covariates):
    rng = np.random.default_rng(seed)
    counts, Z, y = random_problem(rng, n, p, n_covariates, depth)
    X, y = np.column_stack([counts, counts[:, :2], np.zeros((n, 2)), Z]), y > np.quantile(y, rng.uniform(0.1, 0.9))
    shared = {"tree": Tree(random_parents(rng, p + 4, rng.choice([2, 5, 30]))), "covariates": range(p + 4, X.shape[1])}
    path = relative_shift_path(X, y, penalty=penalty, alphas=12, eps=1e-5, **shared)
    log_odds = closed(X[:, : p + 4]) @ path.coef.T + Z @ path.covariate_coef.T + path.intercept
    assert path.converged.all()
    assert np.all(np.logaddexp(0, log_odds.T * (1 - 2 * y)).mean(axis=1) <= path.objective * (1 + 1e-8))
    assert np.all(np.diff(path.objective) <= 1e-6 * path.objective[1:])


@pytest.mark.parametrize("penalty", PENALTIES)
@pytest.mark.parametrize("unit", [1e-65, 1e65])
def test_units_of_the_outcome_do_not_matter(penalty, unit):
    rng = np.random.default_rng(3)
    counts, _, y = random_problem(rng, 30, 15)
    tree = Tree(random_parents(rng, 15))
    plain, scaled = (relative_shift_path(counts, v, penalty=penalty, tree=tree) for v in (y, (y + 100) * unit))
    np.testing.assert_allclose(scaled.coef / unit, plain.coef, atol=1e-5)


def test_a_large_ridge_is_the_plain_formula():
    counts, _, y = random_problem(np.random.default_rng(5), 210, 260)
    X = closed(counts) - closed(counts).mean(axis=0)
    model = RelativeShift("ridge").fit(counts, y)
    assert model.alpha_ == pytest.approx(np.linalg.norm(X, 2) ** 2 / 210)
    expected = X @ np.linalg.solve(X.T @ X + 210 * model.alpha_ * np.eye(260), X.T @ y) + y.mean()
    np.testing.assert_allclose(model.predict(counts), expected)


@pytest.mark.parametrize("penalty", PENALTIES)
def test_nothing_to_explain_gives_equal_coefficients(penalty):
    rng = np.random.default_rng(4)
    counts, _, y = random_problem(rng, 30, 6)
    model = RelativeShiftCV(penalty, tree=Tree(random_parents(rng, 6)), alphas=5)
    same_composition = np.outer(rng.uniform(1, 9, 30), [1, 2, 3, 4, 5, 7])
    for X, outcome in ((counts, np.full(30, 0.1)), (same_composition, y)):
        assert not model.fit(X, outcome).coef_.any()
        assert model.intercept_ == pytest.approx(outcome.mean())


@pytest.mark.parametrize("penalty", PENALTIES)
def test_converges_on_real_data(real_data, penalty):
    adata = real_data("scd14_hiv")
    with warnings.catch_warnings(action="error"):
        path = relative_shift_path(adata.X, adata.obs["sCD14"], penalty=penalty, tree=adata.var.iloc[:, :6], eps=1e-4)
    assert np.all(path.dual_gap <= 1e-6 * path.objective)
