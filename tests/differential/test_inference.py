"""Whether the whole test holds its rate and finds what changed."""

from contextlib import nullcontext

import numpy as np
import pytest
from differential.studies import results, study

import sc_wrench as sw


def called(table, column="adjusted_p_value"):
    return table[column] < 0.1


def assert_calibrated(table):
    assert 0.015 < np.mean(table["p_value"] < 0.05) < 0.075
    assert np.mean(table["p_value"] < 0.002) < 0.006


def test_changes_that_lean_one_way_are_found_where_library_size_misleads():
    adata = study(n_features=1000, changed=0.3)
    table = results(adata)
    changed = table["truth"] > 0
    assert called(table)[changed].mean() > 0.95
    assert (called(table) & ~changed).sum() / called(table).sum() < 0.13
    assert called(table, "adjusted_p_value_total")[~changed].mean() > 0.8
    assert 0.92 < table["truth"].between(table["low"], table["high"]).mean() < 0.98
    assert (table["low"] * table["high"] > 0).equals(table["p_value"] < 0.05)
    shift = adata.uns["wrench_differential"]["groups"]["shift"].item()
    assert shift == pytest.approx((table["log2_fold_change_total"] - table["log2_fold_change"]).median(), abs=0.05)


def test_the_total_columns_are_the_test_under_library_size():
    adata = study(changed=0.3, level=300)
    adata.obs["depth"] = adata.X.sum(axis=1)
    ours, by_depth = results(adata), results(adata, size_factors="depth")
    np.testing.assert_allclose(ours["adjusted_p_value_total"], by_depth["adjusted_p_value"])
    np.testing.assert_allclose(
        by_depth["mean_abundance"],
        (adata.X / adata.X.sum(1)[:, None]).mean(0) * np.exp(np.log(adata.obs["depth"]).mean()),
    )


@pytest.mark.parametrize("level", [0.5, 3, 100])
def test_fold_changes_are_unbiased_at_any_abundance(level):
    table = results(study((30, 30), changed=0.3, level=level, noise=0.8), size_factors="size")
    assert table.groupby("truth")["log2_fold_change"].median().to_numpy() == pytest.approx([0, 2], abs=0.12)


@pytest.mark.parametrize("sizes", [(3, 3), (4, 40), (40, 40)])
def test_depth_that_follows_the_condition_is_no_change(sizes):
    table = results(study(sizes, 3000, level=1, noise=0.7, depth=np.repeat([1, 20], sizes)))
    assert_calibrated(table)


def test_a_small_group_that_varies_more():
    scatter = np.random.default_rng(1).normal(size=(45, 2000)) * np.repeat([0.8, 0], [5, 40])[:, None]
    scatter[:, 400:] = 0
    table = results(study((5, 40), 2000, level=300, extra=scatter))
    assert np.mean(table["p_value"][:400] < 0.01) < 0.08  # pooling gives about a quarter


def test_a_feature_absent_from_one_side_is_finite_and_called():
    adata = study((4, 4), level=100)
    adata.X[:, 0] = [0, 0, 0, 0, 100, 120, 90, 110]
    adata.X[:, 1] = [1000, 1200, 900, 1100, 0, 0, 0, 0]
    adata.X[:, 2] = [0, 0, 0, 0, 0, 0, 0, 50]
    table = results(adata)
    assert table["log2_fold_change"][:2].to_numpy() == pytest.approx([np.log2(840), -np.log2(8400)], abs=1.2)
    assert called(table)[:2].all()
    assert (table["standard_error"][:2] > 1).all()
    assert "f2" not in table.index


def test_given_factors_and_controls_show_a_change_of_most_features():
    adata = study((20, 20), changed=0.9)
    assert results(adata).query("truth > 0")["log2_fold_change"].median() == pytest.approx(0, abs=0.1)
    for options in ({"size_factors": "size"}, {"mask_var": adata.var["truth"] == 0}):
        table = results(adata, **options)
        assert table.groupby("truth")["log2_fold_change"].median().to_numpy() == pytest.approx([0, 2], abs=0.12)
        assert (table["normalization_error"] == 0).all() == ("size_factors" in options)


def test_subjects_are_the_replicates_of_a_contrast_between_them():
    subjects = np.repeat(np.arange(12), [2, 8, 4, 6, 5, 5] * 2)
    adata = study((30, 30), 2000, extra=np.random.default_rng(1).normal(0, 0.5, (12, 2000))[subjects])
    adata.obs["mouse"] = subjects
    assert_calibrated(results(adata, subject="mouse"))
    assert np.mean(results(adata)["p_value"] < 0.05) > 0.085


def test_subjects_sharpen_a_contrast_within_them():
    subjects = np.tile(np.repeat(np.arange(8), 2), 2)
    own = np.random.default_rng(1).normal(0, 1, (8, 2000))[subjects]
    adata = study((16, 16), 2000, changed=0.1, fold=2, extra=own)
    adata.obs["mouse"] = subjects
    table = results(adata, subject="mouse")
    assert_calibrated(table.query("truth == 0"))
    assert called(table)[:200].mean() > 0.9
    both = results(adata, "~ C(mouse) + condition", subject="mouse")
    assert called(both)[:200].mean() > 0.9


def test_subjects_that_respond_each_in_their_own_way_are_no_common_change():
    subjects = np.tile(np.repeat(np.arange(6), 6), 2)
    own = np.random.default_rng(1).normal(0, 0.5, (6, 2000))[subjects] * np.repeat([-1, 1], 36)[:, None]
    adata = study((36, 36), 2000, extra=own)
    adata.obs["mouse"] = subjects
    assert_calibrated(results(adata, subject="mouse"))


def test_a_covariate_and_a_slope_in_its_own_unit():
    age = np.random.default_rng(1).uniform(20, 60, 40) + np.repeat([0, 15], 20)
    adata = study((20, 20), 1000, extra=np.outer(age - 40, np.arange(1000) < 200) * 0.05)
    adata.obs["age"] = age
    assert called(results(adata))[:200].mean() > 0.5
    assert_calibrated(results(adata, "~ condition + age"))
    slopes = results(adata, "~ condition + age", "age")["log2_fold_change"]
    assert [slopes[:200].median(), slopes[200:].median()] == pytest.approx([0.05 / np.log(2), 0], abs=0.004)


@pytest.mark.parametrize("level", [0.3, 100])
def test_main_effects_are_no_interaction(level):
    male, treated, feature = np.arange(120) % 2, np.repeat([0, 1], 60), np.arange(1000)
    extra = 1.2 * (np.outer(male, feature < 200) + np.outer(male * treated, feature >= 900))
    adata = study((60, 60), 1000, changed=0.2, level=level, extra=extra)
    adata.obs["sex"] = np.where(male, "m", "f")
    table = results(adata, "~ sex * condition", "sex[T.m]:condition[T.b]")
    assert np.mean(table["p_value"][:200] < 0.05) < 0.1
    assert table["log2_fold_change"][-100:].median() == pytest.approx(1.2 / np.log(2), abs=0.6 if level < 1 else 0.1)
    assert table["log2_fold_change"].abs().max() < 12
    mean_effect = results(adata, "~ sex * condition")["log2_fold_change"][-100:].median()
    assert mean_effect == pytest.approx(0.6 / np.log(2), abs=0.3)


def test_two_of_three_levels():
    adata = study((6, 12), changed=0.2)
    adata.obs["condition"] = np.repeat(["z", "b", "a"], 6)
    assert results(adata, contrast=("condition", "b", "z"))["log2_fold_change"][:80].median() == pytest.approx(
        2, abs=0.1
    )
    assert called(results(adata)).sum() <= 1


def test_crohns_disease_against_the_measured_load(real_data):
    adata = real_data("vandeputte2017_genus")
    adata.obs["by_load"] = np.ravel(adata.X.sum(axis=1)) / adata.obs["cells_per_g_frozen"]
    absolute = adata.to_df().div(adata.obs["by_load"], axis=0).groupby(adata.obs["health_status"], observed=True).mean()
    for size_factors in (None, "by_load"):
        with nullcontext() if size_factors else pytest.warns(UserWarning, match="costs most of the calls.*load"):
            sw.tl.differential(adata, "~ health_status", ("health_status", "CD", "Healthy"), size_factors=size_factors)
        up = sw.get.differential(adata).query("adjusted_p_value < 0.1 and log2_fold_change > 0")["feature"]
        assert len(up) >= 3
        assert (absolute.loc["CD", up] < absolute.loc["Healthy", up]).mean() <= 0.2


def test_main_effects_on_rare_features_do_not_lean_toward_an_interaction():
    male = np.arange(400) % 2
    adata = study((200, 200), 500, changed=0.4, level=0.05, extra=1.4 * np.outer(male, np.arange(500) < 200))
    adata.obs["male"] = male
    table = results(adata, "~ male * condition", "male:condition[T.b]", size_factors="size").query("truth > 0")
    assert abs((table["log2_fold_change"] / table["standard_error"]).mean()) < 0.8  # 3.8 without Tukey's term
    assert called(table).sum() <= 2


@pytest.mark.filterwarnings("ignore:One side")
@pytest.mark.parametrize(
    ("design", "labels"),
    [("~ pair + condition", "abab"), *[("~ condition", labels) for labels in ("aabb", "abb", "abbb", "aabbb")]],
)
def test_a_few_random_donors_seldom_give_a_call(real_data, design, labels):
    donors, rng, runs_with_calls = real_data("pickrell2010_lcl")[:, ::2].copy(), np.random.default_rng(1), 0
    for _ in range(40):
        adata = donors[rng.choice(donors.n_obs, len(labels), replace=False)].copy()
        adata.obs = adata.obs.assign(condition=list(labels), pair=list("xxyyz")[: len(labels)])
        runs_with_calls += results(adata, design)["adjusted_p_value"].min() < 0.1
    assert runs_with_calls <= 6


def test_two_against_two_borrow_from_features_that_vary_alike():
    assert called(results(study((2, 2), 3000, changed=0.05, fold=4, level=300)))[:150].mean() > 0.3


@pytest.mark.filterwarnings("ignore:One side")
def test_the_controls_of_a_screen_set_the_scale_better_than_library_size(real_data):
    adata = real_data("crispr_sanson2018")
    sw.tl.differential(adata, "~ group", ("group", "trt", "ctl"))
    shares = np.log2(adata.X[:, adata.var["unchanged"].to_numpy()].toarray().sum(1) / np.ravel(adata.X.sum(1)))
    truth = shares[1:].mean() - shares[0]
    assert abs(adata.uns["wrench_differential"]["groups"]["shift"].item() - truth) < 0.75 * abs(truth)


@pytest.mark.filterwarnings("ignore:One side")
def test_one_donor_against_many_seldom_gives_a_call(real_data):
    adata, calls = real_data("pickrell2010_lcl")[:12].copy(), []
    for donor in range(8):
        adata.obs["condition"] = np.where(np.arange(12) == donor, "b", "a")
        calls.append(called(results(adata)).sum())
    assert np.count_nonzero(calls) <= 1
    assert max(calls) < 10


def test_changes_along_a_hidden_factor_are_kept():
    rng = np.random.default_rng(1)
    loadings = rng.normal(0, 0.6, 1000) * (np.arange(1000) % 3 == 0)
    factor = np.tile(np.linspace(-1.5, 1.5, 15), 2) + np.repeat([0, 1.2], 15)
    table = results(study((15, 15), 1000, level=200, extra=np.outer(factor, loadings)))
    assert np.polyfit(loadings, table["log2_fold_change"] * np.log(2), 1)[0] == pytest.approx(1.2, rel=0.2)
    assert called(table)[np.abs(loadings) > 0.6].mean() > 0.8


@pytest.mark.filterwarnings("error")
def test_most_features_changing_both_ways_are_called():
    change = np.random.default_rng(1).choice([-1.1, 0, 1.1], 1000, p=[0.35, 0.3, 0.35])
    table = results(study((8, 8), 1000, level=300, extra=np.outer(np.repeat([-0.5, 0.5], 8), change)))
    assert called(table)[change != 0].mean() > 0.95
    assert called(table)[change == 0].mean() < 0.1


def test_wide_changes_to_one_side_leave_the_small_ones_uncalled():
    change = np.random.default_rng(1).normal(0, 1.3, 1000)
    with pytest.warns(UserWarning, match="costs most of the calls"):
        table = results(study((20, 20), 1000, level=500, noise=0.1, extra=np.outer(np.repeat([0, 1], 20), change)))
    assert (table["standard_error"] > table["normalization_error"]).all()
    assert not called(table)[table["log2_fold_change"].abs() < 1].any()
    assert called(table)[np.abs(change) > 3.5].all()


def test_a_feature_lost_from_some_samples_is_called_and_covered():
    adata = study((40, 40), noise=1.5, level=100)
    adata.X[:40, :80] *= np.random.default_rng(1).random((40, 80)) < 0.4
    table = results(adata)
    lost = table[:80]
    assert called(lost).mean() > 0.95
    assert lost[["share_present", "share_present_reference"]].mean().tolist() == pytest.approx([0.97, 0.39], abs=0.03)
    assert (lost["low"] < -np.log2(0.4)).mean() > 0.8
    assert (table["low"] * table["high"] > 0).equals(table["p_value"] < 0.05)
    assert (table["low"] * table["high"] > 0)[called(table)].all()
    assert (np.sign(table["statistic"]) == np.sign(table["log2_fold_change"])).all()


def test_rare_features_centre_on_zero_beside_a_shallow_side():
    table = results(study((4, 4), 2000, level=0.15, depth=np.repeat([18, 1], 4)), size_factors="size")
    assert abs(table["log2_fold_change"].median()) < 0.3


def test_an_interaction_is_uncertain_where_one_group_lacks_the_feature():
    adata = study((12, 12), level=100)
    adata.obs["male"] = np.arange(24) % 2
    adata.X[13::2, 0] = 0
    table = results(adata, "~ male * condition", "male:condition[T.b]")
    assert table["standard_error"].iloc[0] > 1.5 > 3 * table["standard_error"].median()
