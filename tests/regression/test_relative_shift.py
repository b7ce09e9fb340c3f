import warnings

import anndata as ad
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import scanpy as sc
import scipy.sparse as sp
from regression.problems import PENALTIES, closed, cohort
from sklearn.metrics import log_loss, roc_auc_score

import sc_wrench as sw
from sc_wrench.regression._nested import _halves
from sc_wrench.regression._samples import Outcome

pytestmark = pytest.mark.filterwarnings("ignore:Out of fold")
KEY, RANKS = "relative_shift", ["lineage", "family"]


def predictions(adata, outcome="age", **options):
    result = sw.tl.relative_shift(adata, outcome, **{"penalty": "ridge", "n_folds": 3} | options, copy=True)
    return result.obs[f"{KEY}_prediction"].to_numpy()


@pytest.fixture(scope="module")
def fitted():
    return sw.tl.relative_shift(cohort(), "age", tree=RANKS, covariates=["sex", "bmi"], groups="donor", copy=True)


def test_recovers_the_truth(fitted):
    result, coef = fitted.uns[KEY], fitted.var[f"{KEY}_coef"]
    assert result["params"]["penalty"] == "cl2"
    assert result["converged"]
    np.testing.assert_allclose(coef - coef.iloc[:4].mean(), [0, 0, 0, 0, 60, 60, 60, 0], atol=4)
    effects = result["covariates"]["coef"]
    assert effects["sex=m"] - effects["sex=f"] == pytest.approx(8, abs=0.7)
    error = np.mean((fitted.obs["age"] - fitted.obs[f"{KEY}_prediction"]) ** 2)
    assert result["scores"]["mse"] == pytest.approx(error)
    assert error < 2 < 50 < result["scores"]["baseline_mse"]
    np.testing.assert_allclose(result["groups"]["coef"].loc[fitted.var[f"{KEY}_group"]], coef)
    np.testing.assert_array_equal(result["path"]["coef"][result["path"]["alphas"] == result["alpha"]][0], coef)
    assert fitted.obs.groupby("donor")[f"{KEY}_fold"].nunique().eq(1).all()


def test_baseline_is_least_squares_on_the_covariates(fitted):
    Z = np.column_stack([np.ones(48), fitted.obs["sex"] == "m", fitted.obs["bmi"]])
    y, fold = fitted.obs["age"].to_numpy(), fitted.obs[f"{KEY}_fold"].cat.codes.to_numpy()
    errors = [y[fold == k] - Z[fold == k] @ np.linalg.lstsq(Z[fold != k], y[fold != k])[0] for k in range(5)]
    assert fitted.uns[KEY]["scores"]["baseline_mse"] == pytest.approx(np.mean(np.concatenate(errors) ** 2))


@pytest.mark.parametrize("options", [{"n_folds": 3}, {"n_folds": 5, "power": "cv"}])
def test_held_out_outcomes_have_no_part_in_their_predictions(options):
    adata = cohort()
    sw.tl.relative_shift(adata, "age", groups="donor", **options)
    assert adata.uns[KEY]["params"]["penalty"] == "es"
    before, held_out = adata.obs[f"{KEY}_prediction"].to_numpy(), (adata.obs[f"{KEY}_fold"] == "0").to_numpy()
    adata.obs.loc[held_out, "age"] = np.random.default_rng(0).normal(0, 500, held_out.sum())
    after = predictions(adata, penalty="es", groups="donor", **options)
    np.testing.assert_allclose(after[held_out], before[held_out], rtol=1e-12)
    assert np.all(after[~held_out] != before[~held_out])


@pytest.mark.parametrize("rule", ["min", "1se"])
def test_nested_predictions_are_those_of_plain_loops(rule):
    adata = cohort()
    sw.tl.relative_shift(adata, "age", tree=RANKS, penalty="l1", rule=rule, n_resamples=0)
    X, y, fold = closed(adata.X), adata.obs["age"].to_numpy(), adata.obs[f"{KEY}_fold"].cat.codes.to_numpy()

    def predict(*left_out):
        train = ~np.isin(fold, left_out)
        path = sw.regression.relative_shift_path(
            X[train], y[train], penalty="l1", tree=adata.var[RANKS], alphas=99, eps=1e-6
        )
        return X @ path.coef.T + path.intercept

    for k in range(5):
        errors = np.array([np.mean((predict(k, j).T - y)[:, fold == j] ** 2, axis=1) for j in range(5) if j != k])
        errors = errors[:, ::2]
        mean = errors.mean(axis=0)
        step = 2 * np.argmax(mean <= mean.min() + (rule == "1se") * errors[:, mean.argmin()].std(ddof=1) / 2)
        np.testing.assert_allclose(adata.obs[f"{KEY}_prediction"][fold == k], predict(k)[fold == k, step], rtol=1e-6)


@pytest.mark.parametrize("penalty", PENALTIES)
def test_two_classes(penalty):
    adata = cohort(80)
    is_old = (adata.obs["age"] > adata.obs["age"].quantile(0.75)).to_numpy()
    adata.obs["status"] = pd.Categorical(np.where(is_old, "case", "well"), ["well", "unused", "case"])
    sw.tl.relative_shift(adata, "status", tree=RANKS, penalty=penalty, covariates="sex", n_resamples=4)
    result, chance = adata.uns[KEY], adata.obs[f"{KEY}_prediction"]
    assert result["classes"].tolist() == ["well", "case"]
    assert result["converged"]
    assert result["beats_baseline"]
    assert result["scores"]["auc"] == pytest.approx(roc_auc_score(is_old, chance))
    assert result["scores"]["auc"] > 0.9
    assert result["scores"]["log_loss"] == pytest.approx(log_loss(is_old, chance))
    assert adata.obs[is_old][f"{KEY}_fold"].value_counts().tolist() == [4] * 5


@pytest.mark.parametrize("dtype", [bool, "boolean", object, str])
def test_forms_of_two_classes_agree(dtype):
    adata = cohort()
    adata.obs["old"] = pd.Categorical(adata.obs["age"] > 55)
    expected = predictions(adata, "old", groups="donor")
    adata.obs["old"] = (adata.obs["age"] > 55).astype(dtype)
    np.testing.assert_array_equal(predictions(adata, "old", groups="donor"), expected)
    adata.obs["old"] = 1 * (adata.obs["age"] > 55)
    assert "r2" in sw.tl.relative_shift(adata, "old", copy=True).uns[KEY]["scores"]


@pytest.mark.parametrize("power", [1, 0.25])
def test_an_effect_is_what_one_percentage_point_does(power):
    adata = cohort()
    adata.X = adata.X * np.random.default_rng(0).uniform(1, 2, adata.shape)  # shares that tell of no depth
    sw.tl.relative_shift(adata, "age", tree=RANKS, power=power)
    X, coef = closed(adata.X), adata.var[f"{KEY}_coef"].to_numpy()
    changes = [np.mean((closed((0.99 * X + 0.01 * part) ** power) - closed(X**power)) @ coef) for part in np.eye(8)]
    np.testing.assert_allclose(adata.var[f"{KEY}_effect"], changes)
    drawn = [dot.get_offsets()[0, 0] for dot in sw.pl.relative_shift(adata, "tree", show=False).collections]
    np.testing.assert_allclose(sorted(drawn), sorted(changes))


def texts_of(ax):
    return [text.get_text() for text in ax.texts]


def test_real_nodes_recur_in_resamples_and_noise_is_called_noise():
    adata = cohort(100)
    sw.tl.relative_shift(adata, "age", tree=RANKS, penalty="l1", covariates="sex")
    frequency = adata.uns[KEY]["nodes"].set_index("name")["frequency"]
    assert frequency["myeloid"] == 1
    assert frequency.drop("myeloid").mean() < 0.4
    texts = texts_of(sw.pl.relative_shift(adata, "tree", show=False))
    assert "100" in texts
    assert not any("No clear gain" in text for text in texts)

    with pytest.warns(UserWarning, match="do not clearly predict 'bmi'"):
        sw.tl.relative_shift(adata, "bmi", tree=RANKS)
    assert not adata.uns[KEY]["beats_baseline"]
    for kind in ("tree", "cv", "prediction"):
        assert any("No clear gain" in text for text in texts_of(sw.pl.relative_shift(adata, kind, show=False)))


@pytest.mark.parametrize("dtype", [str, int])
def test_repeated_donors_are_noticed(dtype):
    rng, donor = np.random.default_rng(0), np.arange(48) // 3
    obs = {"x": donor.astype(dtype), "y": rng.normal(size=16)[donor]}
    adata = ad.AnnData(rng.poisson(1000 * rng.dirichlet(np.ones(8), 16)[donor]), obs)
    with pytest.warns(UserWarning, match="groups='x'"):
        predictions(adata, "y")
    adata.X = rng.poisson(1000 * rng.dirichlet(np.ones(8), 48))
    with warnings.catch_warnings():
        warnings.filterwarnings("error", "Samples with the same")
        predictions(adata, "y")


def test_halves_differ_and_keep_groups_whole_and_classes_even():
    y, sites = Outcome(1.0 * (np.random.default_rng(0).random(60) < 0.3), np.array(["a", "b"])), np.arange(60) // 10
    splits = [_halves(y, sites, seed) for seed in range(10)]
    assert len({frozenset(map(tuple, split)) for split in splits}) > 3
    assert all(sorted([*{*sites[one]}, *{*sites[other]}]) == list(range(6)) for one, other in splits)
    one, other = _halves(y, None, 0)
    assert abs(y.values[one].sum() - y.values[other].sum()) <= 1


def test_a_newick_file_and_a_tree_are_the_same_as_ranks(tmp_path):
    file = tmp_path / "types.nwk"
    file.write_text("[&R] (platelet:1,(((memory_B,'naive $B$')0.9,('_Treg',CD4/8)T)95/100,x),(DC,(CD16,CD14))):0;\n")
    adata = cohort()
    expected = predictions(adata, tree=RANKS, penalty="cl2")
    numbered = sw.regression.Tree(sw.regression.Tree.from_ranks(adata.var).parents)
    for tree in (file, str(file), sw.regression.Tree.from_newick(file), numbered):
        np.testing.assert_allclose(predictions(adata, tree=tree, penalty="cl2"), expected, rtol=1e-4)
    sw.tl.relative_shift(adata, "age", tree=file)
    adata.write_h5ad(tmp_path / "fit.h5ad")
    file.unlink()
    labels = labels_of(sw.pl.relative_shift(ad.read_h5ad(tmp_path / "fit.h5ad"), "tree", show=False))
    assert len(labels) == 8
    assert abs(labels.index("CD14") - labels.index("CD16")) == 1


def test_the_plot_follows_parts_that_were_dropped_reordered_and_renamed(fitted):
    adata = fitted[:, [6, 4, 0, 1]].copy()
    adata.var_names = ["a", "b", "c", "d"]
    ax = sw.pl.relative_shift(adata, "tree", show=False)
    dots = {label[-1]: dot.get_offsets()[0, 0] for label, dot in zip(labels_of(ax), ax.collections, strict=True)}
    assert dots == pytest.approx(adata.var[f"{KEY}_effect"].to_dict())


def test_incomplete_samples_are_left_out_and_named():
    adata = cohort()
    adata.obs["age"] = adata.obs["age"].astype("Float64").mask(adata.obs_names == "s0")
    adata.obs.loc["s1", "sex"] = None
    adata.X[2] = 0
    with pytest.warns(UserWarning, match=r"no counts \('s2'\).*no 'age' \('s0'\).*no 'sex' \('s1'\)"):
        predicted = predictions(adata, covariates="sex")
    assert np.isnan(predicted[:3]).all()
    np.testing.assert_array_equal(predicted[3:], predictions(adata[3:], covariates="sex"))


def test_forms_of_the_same_data_agree(tmp_path):
    adata = cohort()
    adata.obs.loc["s5", "sex"] = "seen once"
    expected = predictions(adata, covariates="sex")
    other = adata.copy()
    other.obs["sex"] = pd.Categorical(other.obs["sex"], ["unused", "seen once", "m", "f"])
    other.obs["age"] = other.obs["age"].astype(object)
    other.layers["shares"], other.X = sp.csc_matrix(closed(adata.X)), None
    np.testing.assert_allclose(predictions(other, covariates="sex", layer="shares"), expected)
    adata.write_h5ad(tmp_path / "cohort.h5ad")
    np.testing.assert_allclose(predictions(ad.read_h5ad(tmp_path / "cohort.h5ad", "r"), covariates="sex"), expected)
    sw.pp.normalize(adata, method="total")
    sc.pp.log1p(adata)
    np.testing.assert_allclose(predictions(adata, covariates="sex"), expected)


@pytest.mark.parametrize("unit", [1e-200, 1e200])
def test_units_of_counts_and_covariates_do_not_matter(unit):
    adata = cohort()
    expected = predictions(adata, covariates="bmi")
    adata.X, adata.obs["bmi"] = adata.X * unit, adata.obs["bmi"] * unit
    np.testing.assert_allclose(predictions(adata, covariates="bmi"), expected)


def test_a_view_leaves_its_parent_alone():
    adata = cohort()
    view = adata[:30]
    with pytest.warns(UserWarning, match="view"):
        sw.tl.relative_shift(view, "age", penalty="ridge", key_added="fit")
    assert "fit_prediction" in view.obs
    assert "fit_prediction" not in adata.obs
    assert not adata.uns


@pytest.mark.parametrize(
    ("spoil", "options", "message"),
    [
        (None, {"outcome": "donor"}, "is categorical, with 24 levels"),
        (lambda a: a.obs.__setitem__("age", np.arange(48) < 3), {}, "'True' has 3 samples"),
        (
            lambda a: setattr(a, "obs", a.obs.assign(age=np.arange(48) < 8, site=np.arange(48) // 8)),
            {"groups": "site"},
            "in one of the `groups`",
        ),
        (lambda a: a.var.__setitem__("type_group", "x"), {"key_added": "type"}, "would be overwritten"),
        (
            lambda a: setattr(a, "obs", a.obs.assign(my_prediction=0.5, my_fold="0")),
            {"key_added": "my"},
            "would be overwritten",
        ),
        (lambda a: a.obs.__setitem__(f"{KEY}_prediction", 0.5), {}, "would be overwritten"),
        (None, {"outcome": "sex", "positive": "x"}, "no level"),
        (lambda a: a.obs.__setitem__("sex", ["m", "M ", "f"] * 16), {"covariates": "sex"}, "case or blanks"),
        (None, {"power": 2}, "`power` must be"),
        (None, {"rule": "best"}, "`rule` must be"),
        (None, {"n_resamples": -1}, "`n_resamples` must be"),
        (None, {"tree": "tree.nwk"}, "not a file, and not a column"),
        (None, {"tree": "((CD14,CD16),DC);"}, "lacks 5 of the 8 parts: 'CD4/8'"),
        (None, {"tree": "((CD14,CD16,DC);"}, "not in Newick format"),
        (None, {"outcome": "weight"}, "not a column"),
        (None, {"tree": ["genus"]}, "not a column of `adata.var`"),
        (None, {"penalty": "dl2"}, "needs a hierarchy"),
        (None, {"covariates": ["age"]}, "both the outcome and a covariate"),
        (None, {"groups": "sex"}, "2 groups cannot be split into 5 folds"),
        (None, {"layer": "raw"}, "There is no"),
        (None, {"key_added": "a/b"}, "without '/'"),
        (lambda a: a.X.__setitem__((3, 1), -1), {}, "negative values in 's3'"),
        (lambda a: a.obs.__setitem__("age", 5), {}, "the same in every sample"),
        (lambda a: a.obs.__setitem__("age", a.obs["age"] * 1e200), {}, "too large.*Change its unit"),
        (lambda a: a.obs.__setitem__("age", a.obs["age"] * 1e-200), {}, "too small.*Change its unit"),
        (lambda a: a.obs.__setitem__("age", np.inf), {}, "infinite"),
        (lambda a: setattr(a, "obs", a.obs.assign(age=a.obs["age"].head(4))), {}, "Too few samples: 4"),
        (lambda a: setattr(a, "obs", a.obs.astype({"bmi": str})), {"covariates": "bmi"}, "48 levels"),
        (sc.pp.log1p, {}, "log1p"),
    ],
)
def test_bad_input_leaves_the_data_untouched(spoil, options, message):
    adata = cohort()
    if spoil is not None:
        spoil(adata)
    before = repr(adata)
    with pytest.raises((ValueError, KeyError), match=message):
        sw.tl.relative_shift(adata, **{"outcome": "age"} | options)
    assert repr(adata) == before


def labels_of(ax):
    ax.figure.canvas.draw()
    return [label.get_text() for label in ax.get_yticklabels()]


@pytest.mark.parametrize("store", ["h5ad", "zarr"])
def test_result_survives_a_file_and_plots(fitted, tmp_path, store):
    getattr(fitted.copy(), f"write_{store}")(tmp_path / store)
    adata = getattr(ad, f"read_{store}")(tmp_path / store)
    assert adata.uns[KEY]["scores"] == fitted.uns[KEY]["scores"]
    tree, curve, scatter = sw.pl.relative_shift(adata, show=False)
    dots = {label: dot.get_offsets()[0, 0] for label, dot in zip(labels_of(tree), tree.collections, strict=True)}
    for label, part in {"T › CD4/8": "CD4/8", "T › _Treg": "_Treg", r"B › naive \$B\$": "naive $B$"}.items():
        assert dots[label] == pytest.approx(adata.var.loc[part, f"{KEY}_effect"])
    assert len(dots) == 8
    np.testing.assert_allclose(curve.lines[0].get_ydata(), adata.uns[KEY]["path"]["mse"].mean(axis=1))
    points = adata.obs[["age", f"{KEY}_prediction"]].to_numpy()
    assert sorted(scatter.collections[0].get_offsets().tolist()) == sorted(points.tolist())


@pytest.mark.parametrize("tree", [["phylum", "genus"], None])
def test_thousands_of_parts_fit_in_few_rows(tree):
    rng = np.random.default_rng(0)
    var = {"phylum": [f"p{j // 200}" for j in range(2000)], "genus": [f"g{j // 20}" for j in range(2000)]}
    adata = ad.AnnData(rng.gamma(1, size=(30, 2000)) * np.repeat(rng.gamma(1, size=(30, 100)), 20, axis=1), var=var)
    adata.obs["y"] = closed(adata.X)[:, 420:440].sum(axis=1)
    sw.tl.relative_shift(adata, "y", tree=tree, penalty="l1" if tree else "ridge", n_folds=3)
    labels = labels_of(sw.pl.relative_shift(adata, "tree", max_rows=20, show=False))
    assert len(labels) <= 20
    assert "p2 › g21 (20 parts)" in labels if tree else labels[-1] == "1,981 other parts"


def test_plot_errors(fitted):
    with pytest.raises(KeyError, match=r"Call `sw\.tl\.relative_shift` first"):
        sw.pl.relative_shift(cohort())
    with pytest.raises(ValueError, match="`kind` must be"):
        sw.pl.relative_shift(fitted, "path")
    with pytest.raises(ValueError, match="3 panels"):
        sw.pl.relative_shift(fitted, ax=plt.gca())


def test_no_tool_overwrites_the_result_of_another(fitted):
    adata = fitted.copy()
    with pytest.raises(ValueError, match="another kind of result, that of `relative_shift`"):
        sw.pp.size_factors(adata, key_added=KEY)
    sw.pp.normalize(adata, allow_fractional=True)
    with pytest.raises(ValueError, match="another kind of result, that of `size_factors`"):
        sw.tl.relative_shift(adata, "age", key_added="wrench")


def test_the_labels_of_a_short_path_do_not_overlap():
    adata = cohort()
    sw.tl.relative_shift(adata, "age", n_resamples=0)
    path = adata.uns["relative_shift"]["path"]
    path["alphas"] = np.geomspace(5e-7, 3e-8, len(path["alphas"]))
    adata.uns["relative_shift"]["alpha"] = 1e-7
    ax = sw.pl.relative_shift(adata, "cv", show=False)
    ax.figure.canvas.draw()
    boxes = [text.get_window_extent() for text in ax.get_xticklabels(which="both") if text.get_text()]
    assert max(box.count_overlaps(boxes) for box in boxes) == 1
