import anndata as ad
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import scanpy as sc
import scipy.sparse as sp
from regression.problems import closed, cohort

import sc_wrench as sw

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


def test_held_out_outcomes_have_no_part_in_their_predictions():
    adata = cohort()
    sw.tl.relative_shift(adata, "age", groups="donor", n_folds=3)
    assert adata.uns[KEY]["params"]["penalty"] == "es"
    before, held_out = adata.obs[f"{KEY}_prediction"].to_numpy(), (adata.obs[f"{KEY}_fold"] == "0").to_numpy()
    adata.obs.loc[held_out, "age"] = np.random.default_rng(0).normal(0, 500, held_out.sum())
    after = predictions(adata, penalty="es", groups="donor")
    np.testing.assert_array_equal(after[held_out], before[held_out])
    assert np.all(after[~held_out] != before[~held_out])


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
        (None, {"outcome": "sex"}, "is categorical"),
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
        assert dots[label] == pytest.approx(adata.var.loc[part, f"{KEY}_coef"])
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
