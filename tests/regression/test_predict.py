import warnings
from pathlib import Path

import anndata as ad
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from regression.problems import closed, cohort, survey

import sc_wrench as sw

KEY, RANKS = "relative_shift", ["lineage", "family"]


def fit(adata, outcome="age", **options):
    return sw.tl.relative_shift(adata, outcome, **{"tree": RANKS, "n_resamples": 0} | options, copy=True)


def predicted(new, fitted, **options):
    return sw.tl.predict(new, fitted, copy=True, **options).obs[f"{KEY}_prediction"].to_numpy()


@pytest.fixture(scope="module")
def fitted():
    return fit(cohort(), covariates=["sex", "bmi"])


@pytest.mark.parametrize(("outcome", "store"), [("age", "h5ad"), ("old", "zarr")])
def test_a_stored_model_predicts_as_the_estimator_does(tmp_path, outcome, store):
    adata, new = cohort(), cohort(20, seed=1)
    adata.obs["old"] = adata.obs["age"] > 55
    getattr(fit(adata, outcome, power=0.5, covariates=["sex", "bmi"]), f"write_{store}")(tmp_path / store)
    fitted = getattr(ad, f"read_{store}")(tmp_path / store)

    X, new_X = (each.to_df().assign(male=each.obs["sex"].eq("m") * 1.0, bmi=each.obs["bmi"]) for each in (adata, new))
    model = sw.regression.RelativeShift(
        alpha=fitted.uns[KEY]["alpha"], tree=adata.var, power=0.5, covariates=["male", "bmi"], tol=1e-10
    )
    model.set_params(loss=None if outcome == "age" else "logistic").fit(X, adata.obs[outcome])
    expected = model.predict(new_X) if outcome == "age" else model.predict_proba(new_X)[:, 1]
    shuffled = new[:, ::-1].copy()
    shuffled.X = sp.csr_array(shuffled.X)
    sw.tl.predict(shuffled, fitted[:3, :2])
    np.testing.assert_allclose(shuffled.obs[f"{KEY}_prediction"], expected, atol=2e-3)
    assert not shuffled.obs[f"{KEY}_unmatched"].any()


def test_a_missing_part_is_zero_and_its_share_is_told(fitted):
    new = cohort(10, seed=1)
    new.X[:, 4] = 0
    with pytest.warns(UserWarning, match=rf"'CD14'\) with {closed(fitted.X)[:, 4].mean():.0%}"):
        np.testing.assert_allclose(predicted(new[:, new.var_names != "CD14"], fitted), predicted(new, fitted))


@pytest.fixture(scope="module", params=[2, 3])
def surveyed(request):
    """A fit to taxa of very different abundance, stored in one of two formats."""
    counts = survey(40)
    var = {"phylum": [f"p{j % 7}" for j in range(300)]}
    adata = ad.AnnData(counts, {"y": closed(counts)[:, :20].sum(axis=1), "age": np.linspace(40, 80, 40)}, var)
    adata = fit(adata, "y", tree=None, penalty="ridge", power=0.5, covariates="age", n_folds=3)
    if request.param == 2:
        entry = adata.uns[KEY]
        del entry["shares"], entry["depth"]
        entry["covariates"] = entry["covariates"][["coef"]]
    return adata


def renumbered(adata, columns):
    return ad.AnnData(adata.X[:, ::-1], adata.obs, adata.var[columns][::-1].set_axis(adata.var_names))


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda a: a[:, 40:].copy(), "Too few genes or taxa in common"),
        (lambda a: ad.AnnData(a.X * (np.arange(300) >= 40), a.obs, a.var), "Too few genes or taxa in common"),
        (lambda a: ad.AnnData(a.X, a.obs.assign(age=12 * a.obs["age"]), a.var), "same unit"),
        (lambda a: renumbered(a, ["phylum"]), "other lineages"),
        (lambda a: renumbered(a, []), "names mean something else"),
    ],
)
def test_samples_that_do_not_fit_the_model_are_refused(surveyed, spoil, message):
    new = ad.AnnData(surveyed.X, surveyed.obs[["age"]], surveyed.var[["phylum"]])
    with warnings.catch_warnings(action="error"):
        predicted(new, surveyed)
        predicted(new[:1], surveyed)
    with pytest.raises(ValueError, match=message):
        sw.tl.predict(spoil(new), surveyed)


@pytest.mark.parametrize("penalty", ["l1", "cl2", "dl2"])
@pytest.mark.parametrize("lineage", [("myeloid", "mono"), ("myeloid", "new family"), ("lymphoid", None), ("new", "T")])
def test_an_unseen_part_acts_as_one_that_was_in_the_tree_without_counts(penalty, lineage):
    adata, new = cohort(), cohort(10, seed=1)
    var = pd.concat([adata.var, pd.DataFrame([lineage], ["unseen"], RANKS)])
    with_zeros = ad.AnnData(np.column_stack([adata.X, np.zeros(48)]), obs=adata.obs, var=var)
    new = ad.AnnData(np.column_stack([new.X, new.X.sum(axis=1) / 3]), var=var)
    with pytest.warns(UserWarning, match="25% of a sample's reads are in 1 part that the model never saw"):
        result = sw.tl.predict(new, fit(adata, penalty=penalty, power=0.5), copy=True)
    np.testing.assert_allclose(result.obs[f"{KEY}_unmatched"], 0.25)
    expected = predicted(new, fit(with_zeros, penalty=penalty, power=0.5))
    np.testing.assert_allclose(result.obs[f"{KEY}_prediction"], expected, rtol=1e-4)


@pytest.mark.filterwarnings("ignore:On average")
def test_unseen_tips_of_a_phylogeny_and_parts_without_a_tree_penalty():
    var = pd.concat([cohort().var, pd.DataFrame({"lineage": "myeloid", "family": "mono"}, ["unseen"])])
    new = ad.AnnData(np.eye(9)[[4, 8]], var=var)
    newick = "(platelet,((memory_B,'naive $B$'),('_Treg',CD4/8)),(DC,(CD16,(CD14,unseen))));"
    seen, unseen = predicted(new, fit(cohort(), tree=newick))
    assert unseen == seen
    ridge = fit(cohort(), penalty="ridge")
    expected = ridge.var.loc[["CD14", "CD16"], f"{KEY}_coef"].mean() + ridge.uns[KEY]["intercept"]
    assert predicted(new, ridge)[1] == pytest.approx(expected)


def test_samples_that_lack_something(fitted):
    new = cohort(6, seed=1)
    as_each = [predicted(ad.AnnData(new.X, new.obs.assign(sex=sex), new.var), fitted) for sex in "fm"]
    new.obs["sex"] = ["f", "m", "other", None, "f", "f"]
    new.X[4] = 0
    with pytest.warns(UserWarning, match="never saw 'other'"), pytest.warns(UserWarning, match="no counts.*no 'sex'"):
        result = predicted(new, fitted)
    female, male = as_each
    np.testing.assert_allclose(result, [female[0], male[1], (female[2] + male[2]) / 2, np.nan, np.nan, female[5]])


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda a: ad.AnnData(a.X, obs=a.obs), "No part"),
        (lambda a: ad.AnnData(a.X, var=a.var), "'sex' is not a column"),
        (lambda a: ad.AnnData(a.X, a.obs.astype({"bmi": str}), a.var), "the model had numbers"),
        (lambda a: ad.AnnData(-a.X, a.obs, a.var), "negative values"),
        (lambda a: ad.AnnData(0 * a.X, a.obs, a.var), "No sample can be predicted"),
    ],
)
def test_bad_input_leaves_the_data_untouched(fitted, spoil, message):
    new = spoil(cohort(6))
    before = repr(new)
    with pytest.raises((ValueError, KeyError), match=message):
        sw.tl.predict(new, fitted)
    assert repr(new) == before


def test_levels_that_became_floats_are_the_same_levels():
    adata, new = cohort(), cohort(6, seed=1)
    for each in (adata, new):
        each.obs["sex"] = pd.Categorical(1 + (each.obs["sex"] == "m"))
    fitted = fit(adata, covariates="sex")
    expected = predicted(new, fitted)
    new.obs["sex"] = new.obs["sex"].astype(float)
    np.testing.assert_array_equal(predicted(new, fitted), expected)


def test_swapped_arguments(fitted):
    with pytest.raises(KeyError, match=r"Call `sw\.tl\.relative_shift` first"):
        sw.tl.predict(fitted, cohort())


def test_what_is_left_of_two_fits_is_no_model(fitted):
    both = ad.concat([fitted, fit(cohort(seed=1))], uns_merge="same", index_unique="-")
    with pytest.raises(KeyError, match="no result"):
        sw.tl.predict(cohort(), both)


@pytest.mark.filterwarnings("ignore:On average", "ignore:Results are less certain")
def test_names_that_mean_other_parts_give_way_to_the_lineage(fitted):
    renumbered, unrelated = cohort(6), cohort(6)
    renumbered.var_names, unrelated.var_names = renumbered.var_names[::-1], "new " + unrelated.var_names
    with pytest.warns(UserWarning, match="another lineage"):
        np.testing.assert_array_equal(predicted(renumbered, fitted), predicted(unrelated, fitted))


@pytest.mark.filterwarnings("error")
def test_names_hold_where_only_the_taxonomy_was_revised(fitted):
    revised = cohort(6)
    revised.var["family"] = "renamed"
    np.testing.assert_array_equal(predicted(revised, fitted), predicted(cohort(6), fitted))


def test_predictions_never_replace_or_pass_for_out_of_fold_ones(fitted):
    adata = fitted.copy()
    sw.tl.predict(adata, adata, key_added="refit")
    with pytest.raises(ValueError, match=r"out-of-fold predictions.*`key_added`"):
        sw.tl.predict(adata, adata)
    pd.testing.assert_frame_equal(adata.obs[fitted.obs.columns], fitted.obs)
    assert sw.pl.relative_shift(adata, "prediction", show=False).collections
    replaced = sw.tl.predict(adata, adata, copy=True)
    assert not sw.pl.relative_shift(replaced, "prediction", show=False).collections
    assert sw.pl.relative_shift(fit(replaced), "prediction", show=False).collections


def test_only_our_own_predictions_are_replaced(fitted):
    new = cohort(6)
    for _ in range(2):
        sw.tl.predict(new, fitted, key_added="age")
    assert new.uns["age_prediction"]["params"] == {"outcome": "age"}
    new.obs[["my_prediction", "my_unmatched"]] = 0.5
    with pytest.raises(ValueError, match="would be overwritten"):
        sw.tl.predict(new, fitted, key_added="my")


def test_a_model_in_format_1_predicts():
    fitted = ad.read_h5ad(Path(__file__).parents[1] / "stored" / "0.1.0.h5ad")
    new = ad.AnnData(fitted.layers["counts"].toarray(), var=fitted.var[["family"]])
    expected = closed(new.X) @ fitted.var[f"{KEY}_coef"] + fitted.uns[KEY]["intercept"]
    np.testing.assert_allclose(predicted(new[:, ::-1], fitted[:, ::-1]), expected, rtol=1e-6)
