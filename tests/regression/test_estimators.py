import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from regression.problems import PENALTIES, closed, cohort, random_parents, random_problem
from scipy.stats import sem
from sklearn.base import clone, is_classifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import (
    GridSearchCV,
    KFold,
    LeaveOneGroupOut,
    StratifiedKFold,
    cross_val_predict,
    cross_val_score,
)
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils.estimator_checks import parametrize_with_checks

from sc_wrench.regression import RelativeShift, RelativeShiftCV, Tree, _cross_validation, relative_shift_path
from sc_wrench.regression._cross_validation import Curve, choose_power

EMPTY_ROWS = dict.fromkeys(
    [
        "check_estimators_dtypes",
        "check_estimator_sparse_array",
        "check_estimator_sparse_matrix",
        "check_estimator_sparse_tag",
    ],
    "its data have empty rows, which have no proportions",
)


@parametrize_with_checks(
    [RelativeShift(), RelativeShiftCV(alphas=4, cv=3)], expected_failed_checks=lambda _: EMPTY_ROWS
)
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


@pytest.fixture
def data():
    rng = np.random.default_rng(0)
    counts, _, y = random_problem(rng, 40, 10)
    return counts, y, Tree(random_parents(rng, 10))


@pytest.mark.parametrize(
    "convert",
    [closed, sp.csr_array, sp.csc_matrix, sp.coo_array, pd.DataFrame, np.asfortranarray, np.ndarray.tolist, np.float32],
)
def test_storage_does_not_matter(data, convert):
    counts, y, tree = data
    expected = RelativeShift(tree=tree).fit(counts, y)
    model = RelativeShift(tree=tree).fit(convert(counts), y)
    np.testing.assert_allclose(model.predict(convert(counts)), expected.predict(counts))
    path = relative_shift_path(convert(counts), y, tree=tree, alphas=[expected.alpha_])
    np.testing.assert_allclose(path.coef[0], expected.coef_, atol=1e-9)


def test_a_shift_of_share_changes_the_prediction_by_the_difference_of_coefficients(data):
    counts, y, _ = data
    model = RelativeShift().fit(counts, y)
    j, k, mean = model.coef_.argmax(), model.coef_.argmin(), closed(counts).mean(axis=0)
    shifted = mean + mean[k] * (np.eye(10)[j] - np.eye(10)[k])
    before, after = model.predict([mean, shifted])
    assert before == pytest.approx(model.intercept_)
    assert after - before == pytest.approx(mean[k] * np.ptp(model.coef_))


@pytest.mark.parametrize("penalty", PENALTIES)
def test_cross_validation_is_a_grid_search(data, penalty):
    counts, y, tree = data
    model = RelativeShiftCV(penalty, tree=tree, alphas=6, cv=KFold(3), tol=1e-10).fit(counts, y)
    single = RelativeShift(penalty, tree=tree, tol=1e-10)
    search = GridSearchCV(single, {"alpha": model.alphas_}, cv=KFold(3), scoring="neg_mean_squared_error").fit(
        counts, y
    )
    np.testing.assert_allclose(model.mse_path_.mean(axis=1), -search.cv_results_["mean_test_score"], rtol=1e-3)
    assert model.alpha_ == search.best_params_["alpha"]
    np.testing.assert_allclose(model.predict(counts), search.predict(counts), atol=1e-3)


def test_groups_keep_replicates_from_flattering_the_error():
    rng = np.random.default_rng(1)
    donor = np.arange(60) // 4
    X, y = rng.dirichlet(np.ones(40), 15)[donor], rng.normal(size=15)[donor]
    assert RelativeShiftCV("ridge").fit(X, y).mse_path_.mean(axis=1).min() < 0.1 * y.var()
    for cv in (5, LeaveOneGroupOut()):
        model = RelativeShiftCV("ridge", cv=cv).fit(X, y, groups=[f"d{i}" for i in donor])
        assert model.mse_path_.mean(axis=1).min() > 0.7 * y.var()


@pytest.mark.parametrize("penalty", PENALTIES)
def test_path_goes_on_to_reach_a_rare_part(penalty):
    rng = np.random.default_rng(2)
    X = closed(rng.gamma(2, size=(80, 4)) * [1, 1, 1, 1e-3])
    y = X @ [0, 1, 2, 300] + rng.normal(0, 1e-3, 80)
    model = RelativeShiftCV(penalty, tree=[0, 0, 1, 1]).fit(X, y)
    assert len(model.alphas_) > 50
    np.testing.assert_allclose(np.diff(np.log(model.alphas_), 2), 0, atol=1e-9)
    assert model.coef_[3] - model.coef_[0] == pytest.approx(300, rel=0.02)


def test_threads_change_nothing(data, monkeypatch):
    counts, y, tree = data
    monkeypatch.setattr(_cross_validation, "_THREADED_ENTRIES", 0)
    one, two = (RelativeShiftCV(tree=tree, n_jobs=n_jobs).fit(counts, y) for n_jobs in (1, 2))
    np.testing.assert_array_equal(one.mse_path_, two.mse_path_)


def test_named_columns_in_a_pipeline():
    adata = cohort()
    X = adata.to_df().assign(male=adata.obs["sex"].eq("m") * 1.0, constant=0.1)
    model = RelativeShiftCV(tree=adata.var.iloc[::-1], covariates=["male", "constant"], alphas=15)
    pipeline = make_pipeline(FunctionTransformer(), model)
    assert cross_val_score(clone(pipeline), X, adata.obs["age"], cv=3).min() > 0.9
    model = pickle.loads(pickle.dumps(pipeline.fit(X, adata.obs["age"])))[-1]
    assert model.tree_.names[:8].tolist() == adata.var_names.tolist()
    np.testing.assert_allclose(model.covariate_coef_, [8, 0], atol=0.6)


def test_collinear_covariates_change_no_prediction(data):
    counts, y, _ = data
    z = np.random.default_rng(3).normal(size=(40, 1))
    once, twice = np.hstack([counts, z]), np.hstack([counts, z, 1e6 * z + 5])
    np.testing.assert_allclose(
        RelativeShift(covariates=[-1]).fit(once, y).predict(once),
        RelativeShift(covariates=[10, 11]).fit(twice, y).predict(twice),
    )


def spoiled(X, value):
    X = X.astype(float)
    X[3] = value
    return X


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda X, y: {"X": spoiled(X, -1)}, "Negative values"),
        (lambda X, y: {"X": spoiled(X, np.nan)}, "NaN"),
        (lambda X, y: {"X": spoiled(X, 0)}, "1 empty sample, the first in row 3"),
        (lambda X, y: {"X": X[:, :1]}, "at least two parts"),
        (lambda X, y: {"X": X[:1], "y": y[:1]}, "Too few samples"),
        (lambda X, y: {"X": sp.csr_array((100_000, 30_000))}, "exceeds the limit"),
        (lambda X, y: {"y": spoiled(y, np.nan)}, "outcome y contains NaN"),
        (lambda X, y: {"y": y[1:]}, "one number for each"),
        (lambda X, y: {"y": pd.Series(np.arange(40) % 3, dtype="category")}, "two classes, but has 3"),
        (lambda X, y: {"y": pd.Series(["ill", "well"] * 20), "loss": "squared"}, "needs numbers"),
        (lambda X, y: {"y": ["ill", None] * 20}, "contains NaN"),
        (lambda X, y: {"y": y < np.inf}, "but has 1 class"),
        (lambda X, y: {"loss": "hinge"}, "`loss` must be"),
        (lambda X, y: {"power": 0}, "`power` must be above 0"),
        (lambda X, y: {"power": "cv"}, "'cv' in `RelativeShiftCV`"),
        (lambda X, y: {"penalty": "lasso"}, "no penalty 'lasso'"),
        (lambda X, y: {"penalty": "l1"}, "needs a hierarchy"),
        (lambda X, y: {"tree": ["a", "a", "b"]}, "3 leaves, but X has 10 parts"),
        (lambda X, y: {"covariates": ["age"]}, "must list columns of X"),
        (lambda X, y: {"covariates": y}, "must list columns of X"),
        (lambda X, y: {"tol": 0}, "must be positive"),
    ],
)
def test_bad_input(data, change, message):
    counts, y, _ = data
    options = {"X": counts, "y": y} | change(counts, y)
    X, y = options.pop("X"), options.pop("y")
    with pytest.raises(ValueError, match=message):
        relative_shift_path(X, y, **options)
    with pytest.raises(ValueError, match=message):
        RelativeShift(**options).fit(X, y)


@pytest.mark.parametrize("alpha", [0, -1, np.nan, [1, 2]])
def test_bad_alpha(data, alpha):
    with pytest.raises(ValueError, match="alpha"):
        RelativeShift(alpha=alpha).fit(*data[:2])


def test_a_tree_with_named_tips_is_matched_by_name():
    adata = cohort()
    X, y = adata.to_df(), adata.obs["age"]
    newick = "(platelet,((('memory B','naive $B$'),('_Treg',CD4/8)),extra),(DC,(CD16,CD14)));"
    expected = RelativeShift(tree=adata.var, tol=1e-10).fit(X, y).coef_
    for tree in (Tree.from_ranks(adata.var[::-1]), newick):
        np.testing.assert_allclose(RelativeShift(tree=tree, tol=1e-10).fit(X, y).coef_, expected, atol=1e-4)
    with pytest.raises(ValueError, match="Pass X as a DataFrame"):
        RelativeShift(tree=newick).fit(adata.X, y)


@pytest.mark.parametrize("penalty", PENALTIES)
def test_a_power_is_the_plain_model_on_powered_proportions(data, penalty):
    counts, y, tree = data
    counts = counts * np.random.default_rng(0).uniform(1, 2, counts.shape)  # shares that tell of no depth
    powered = RelativeShift(penalty, tree=tree, power=0.3).fit(counts, y)
    plain = RelativeShift(penalty, tree=tree).fit(counts**0.3, y)
    np.testing.assert_allclose(powered.predict(counts), plain.predict(counts**0.3), atol=1e-6)
    path = relative_shift_path(counts, y, penalty=penalty, tree=tree, power=0.3, alphas=[plain.alpha_])
    np.testing.assert_allclose(path.coef[0], plain.coef_, atol=1e-6)


@pytest.mark.parametrize("power", [1, 0.25])
def test_cross_validation_finds_the_power(power):
    rng = np.random.default_rng(0)
    X = rng.dirichlet(np.full(6, 0.5), 100)
    y = closed(X**power) @ [1, 1, 3, 3, 0, 0] + rng.normal(0, 0.02, 100)
    model = RelativeShiftCV(power="cv").fit(X, y)
    assert model.power_ == power
    assert model.score(X, y) > 0.98


def test_a_power_must_beat_the_usual_one_by_a_standard_error():
    def chosen(losses_at_one):
        losses = {1.0: losses_at_one, 0.25: [1, 5, 9]}
        return choose_power({power: Curve(np.array([each]), np.array([True])) for power, each in losses.items()})

    assert chosen([0.9, 4.9, 8.9]) == 1
    assert chosen([0, 6.5, 7]) == 0.25


def test_one_standard_error_rule(data):
    counts, y, tree = data
    least, simpler = (RelativeShiftCV(tree=tree, rule=rule).fit(counts, y) for rule in ("min", "1se"))
    mean = least.mse_path_.mean(axis=1)
    within = mean <= mean.min() + sem(least.mse_path_[mean.argmin()])
    assert simpler.alpha_ == least.alphas_[within].max() > least.alpha_


def test_solvers_that_cannot_wait_give_the_same_curve(data, monkeypatch):
    counts, y, tree = data
    expected = RelativeShiftCV(tree=tree, power="cv", tol=1e-10).fit(counts, y)
    monkeypatch.setattr(_cross_validation, "_WAITING_BYTES", 0)
    model = RelativeShiftCV(tree=tree, power="cv", tol=1e-10).fit(counts, y)
    np.testing.assert_allclose(model.mse_path_, expected.mse_path_, rtol=1e-3)


@pytest.mark.filterwarnings("ignore:'C' was deprecated")
@pytest.mark.parametrize("labels", [[False, True], ["healthy", "ill"], pd.Categorical([3, 7])])
def test_two_classes_agree_with_scikit_learns_logistic_regression(data, labels):
    counts, y, _ = data
    y = pd.Series(labels).iloc[1 * (y > np.median(y))]
    model = RelativeShift("ridge", 1e-3, loss="logistic", tol=1e-12).fit(counts, y)
    peer = LogisticRegression(C=1 / (40 * 1e-3), tol=1e-10).fit(closed(counts), y)
    np.testing.assert_allclose(model.predict_proba(counts), peer.predict_proba(closed(counts)), atol=1e-5)
    np.testing.assert_array_equal(model.predict(counts), peer.predict(closed(counts)))
    assert model.score(counts, y) == peer.score(closed(counts), y)
    assert cross_val_score(model, counts, y, scoring="roc_auc", cv=3).mean() > 0.8


@pytest.mark.parametrize("estimator", [RelativeShift, RelativeShiftCV])
def test_an_estimators_kind_does_not_depend_on_the_fit(data, estimator):
    counts, y, _ = data
    labels = np.where(y > np.median(y), "ill", "well")
    for outcome in (labels, labels == "ill"):
        with pytest.raises(ValueError, match="loss='logistic'"):
            estimator("ridge").fit(counts, outcome)
    model = estimator("ridge", loss="logistic")
    assert is_classifier(model)
    assert is_classifier(clone(model.fit(counts, labels)))


@pytest.mark.parametrize(
    "tree",
    [
        "((0,1),(2,3));",
        Tree([4, 4, 5, 5, 6, 6, -1], list("abcdefg")),
        Tree.from_newick("((0,1),(2,3));"),
        pd.DataFrame({"family": list("xxyy")}, list("abcd")),
        pd.Series(list("xxyy"), list("0123")),
    ],
)
def test_names_that_do_not_match_are_not_matched_by_position(tree):
    adata = cohort()[:, :4]
    with pytest.raises(ValueError, match="lacks 4 of the 4 parts"):
        RelativeShift(tree=tree).fit(adata.to_df(), adata.obs["age"])


def test_zero_and_one_are_numbers_unless_the_loss_is_logistic(data):
    counts, y, _ = data
    y = 1 * (y > np.median(y))
    as_booleans = RelativeShiftCV(loss="logistic").fit(counts, y > 0).predict_proba(counts)
    model = RelativeShiftCV().fit(counts, y)
    assert not hasattr(model, "predict_proba")
    np.testing.assert_allclose(model.predict(counts), RelativeShiftCV().fit(counts, y + 5.0).predict(counts) - 5)
    np.testing.assert_array_equal(model.set_params(loss="logistic").fit(counts, y).predict_proba(counts), as_booleans)
    assert cross_val_predict(model, counts, y, cv=2, method="predict_proba").shape == (40, 2)


def test_cross_validated_log_loss_is_that_of_stratified_folds(data):
    counts, y, tree = data
    y = y > np.quantile(y, 0.75)
    model = RelativeShiftCV(tree=tree, loss="logistic", alphas=5, tol=1e-10).fit(counts, y)
    single, folds = (
        RelativeShift(tree=tree, loss="logistic", alpha=model.alphas_[2]),
        StratifiedKFold(5, shuffle=True, random_state=0),
    )
    losses = -cross_val_score(single.set_params(tol=1e-10), counts, y, cv=folds, scoring="neg_log_loss")
    np.testing.assert_allclose(model.log_loss_path_[2], losses, rtol=1e-3)


@pytest.mark.parametrize("penalty", ["l1", "ridge"])
def test_covariates_that_separate_the_classes_end_cleanly(data, penalty):
    counts, y, tree = data
    y = y > np.median(y)
    model = RelativeShiftCV(penalty, tree=tree, covariates=[-1], loss="logistic", alphas=10)
    with pytest.warns(UserWarning, match="decide the class of 40 samples"):
        model.fit(np.column_stack([counts, y]), y)
    assert model.converged_
    np.testing.assert_allclose(model.coef_, 0, atol=1e-4)
    site = y & (np.arange(40) < 10)
    X = np.column_stack([counts, site])
    with pytest.warns(UserWarning, match=f"decide the class of {site.sum()} samples"):
        model.fit(X, y)
    assert model.converged_
    rest = RelativeShift(penalty, model.alpha_ * 40 / np.sum(~site), tree=tree, loss="logistic").fit(
        counts[~site], y[~site]
    )
    np.testing.assert_allclose(model.predict_proba(X[~site]), rest.predict_proba(counts[~site]), atol=5e-3)
