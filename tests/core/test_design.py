"""What labels and covariates add to the default, and whether its intervals answer their question."""

import anndata as ad
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from helpers import dense, error, factors, state

import sc_wrench as sw


def ageing(seed, n_samples=60, noise=0.7, rise=1.2):
    """A quarter of the taxa rise with age, too weakly for the samples' own axes to show."""
    rng = np.random.default_rng(seed)
    age, shares = rng.uniform(20, 80, n_samples), rng.lognormal(0, 1, 400)
    abundances = shares * np.exp(np.outer((age - 20) / 60, rise * (rng.random(400) < 0.25)))
    abundances *= rng.gamma(noise**-2, noise**2, abundances.shape)
    size = 20_000 / abundances.sum(axis=1)
    adata = ad.AnnData(rng.poisson(abundances * size[:, None]))
    adata.obs["age"], adata.obs["truth"], adata.obs["dose"] = age, size, rng.random(n_samples)
    return adata


def slope(adata, values):
    return np.polyfit(adata.obs["age"], np.log(values), 1)[0]


@pytest.mark.parametrize("covariates", ["age", ["dose", "age"]])
def test_bias_along_a_covariate_is_corrected_and_its_slope_covers_the_truth(covariates):
    left, scores = [], []
    for seed in range(10):
        adata = ageing(seed)
        sw.pp.size_factors(adata, covariates=covariates)
        true, row = slope(adata, adata.obs["truth"] / adata.X.sum(axis=1)), adata.uns["wrench"]["covariates"].loc["age"]
        left.append(slope(adata, adata.obs["wrench_size_factor"] / adata.obs["truth"]) / true)
        scores.append((row["slope"] - true) / row["standard_error"])
        assert row["slope"] < -2 * row["standard_error"]
    assert np.abs(left).mean() < 0.15
    assert np.abs(scores).max() < 1.96


def test_the_unit_of_a_covariate_changes_only_its_slope():
    years, days = ageing(0), ageing(0)
    days.obs["age"] = (years.obs["age"] * 365 + 1e6).astype("Float64")
    for adata in (years, days):
        sw.pp.normalize(adata, covariates="age")
    np.testing.assert_allclose(days.obs["wrench_size_factor"], years.obs["wrench_size_factor"], rtol=1e-5)
    np.testing.assert_allclose(days.uns["wrench"]["covariates"] * 365, years.uns["wrench"]["covariates"], rtol=1e-4)


def test_a_covariate_may_be_constant_within_labels():
    adata = ageing(0)
    adata.obs["donor"] = pd.qcut(adata.obs["age"], 12, labels=False)
    adata.obs["age"] = adata.obs.groupby("donor")["age"].transform("mean")
    sw.pp.size_factors(adata, "donor", covariates="age")
    true = slope(adata, adata.obs["truth"] / adata.X.sum(axis=1))
    assert adata.uns["wrench"]["covariates"].loc["age", "slope"] == pytest.approx(true, rel=0.25)


@pytest.mark.parametrize(
    ("values", "options", "message"),
    [
        (lambda obs: obs["age"].mask(obs["age"] > 70), {}, "missing or infinite"),
        (lambda obs: 3, {}, "same in every cell"),
        (lambda obs: obs["age"] / 2 + 1, {}, "follows from the others"),
        (lambda obs: "old", {}, "`groupby`"),
        (lambda obs: obs["dose"], {"method": "tmm"}, "does not take 'covariates'"),
    ],
)
def test_bad_covariates_are_named_and_change_nothing(values, options, message):
    adata = ageing(0)
    adata.obs["other"] = values(adata.obs)
    before = state(adata)
    with pytest.raises((ValueError, TypeError), match=message):
        sw.pp.normalize(adata, covariates=["age", "other"], **options)
    assert state(adata) == before


def test_slopes_and_errors_survive_h5ad(tmp_path):
    adata = ageing(0)
    adata.obs["kind"] = np.where(adata.obs["dose"] > 0.5, "CD4/8", "$B$")
    sw.pp.size_factors(adata, "kind", covariates="age")
    adata.write_h5ad(tmp_path / "a.h5ad")
    read = ad.read_h5ad(tmp_path / "a.h5ad")
    np.testing.assert_array_equal(read.uns["wrench"]["covariates"], adata.uns["wrench"]["covariates"])
    assert sw.get.composition_ratio(read, "CD4/8", "$B$").equals(sw.get.composition_ratio(adata, "CD4/8", "$B$"))


@pytest.mark.parametrize("dtype", [object, "category", "string"])
def test_cells_without_a_label_are_corrected_like_the_rest(dtype):
    adata = sw.datasets.simulate(600)
    adata.obs["some"] = adata.obs["group"].astype(object).mask(np.arange(600) % 4 == 0).astype(dtype)
    sw.pp.size_factors(adata, "some")
    assert adata.uns["wrench"]["groups"].loc["no label", "n_cells"] == 150
    assert error(adata.obs["wrench_size_factor"], factors(adata.X)) < 0.02


@pytest.mark.parametrize("n_labels", [3, 100, 300])
def test_labels_that_mean_nothing_do_no_harm(n_labels):
    adata = sw.datasets.simulate(1500, rng=3)
    truth, labels = adata.obs["true_size_factor"], np.random.default_rng(0).integers(n_labels, size=1500)
    assert error(factors(adata.X, labels.astype(str)), truth) < 1.1 * error(factors(adata.X), truth)


def test_conditions_that_differ_only_in_their_mix_of_communities_shift_nothing(real_data):
    adata = real_data("tara_oceans")
    deep = (adata.obs["layer_code"] == "MES").to_numpy()
    treated = np.random.default_rng(0).random(adata.n_obs) < np.where(deep, 0.8, 0.4)
    assert error(factors(adata.X, treated), factors(adata.X)) < 0.04


def test_a_label_of_four_cells_does_not_move_the_large_ones_against_each_other(real_data):
    adata = real_data("pbmc_10x_v2_v3")
    labels = adata.obs["cell_type"].to_numpy(str)
    large = ~np.isin(labels, ["Other", "NK cell", "Dendritic cell"])
    for seed in range(4):
        counts = adata.X.copy()
        counts.data = np.random.default_rng(seed).binomial(counts.data, 0.6)
        assert error(factors(counts, labels)[large], factors(counts)[large]) < 0.025


@pytest.mark.parametrize("noise", [0.5, 0.9])
def test_large_rises_in_a_shallow_survey_are_corrected(real_data, noise):
    profile, in_second, errors = dense(real_data("soils88_ph").X).sum(axis=0), np.arange(20) >= 9, []
    for seed in range(5):
        rng, n_taxa = np.random.default_rng(seed), len(profile)
        change = rng.choice([0, 1, -1], n_taxa, p=[0.7, 0.255, 0.045]) * rng.normal(2.5, 0.8, n_taxa)
        abundances = profile * np.exp(np.outer(in_second, change)) * rng.gamma(noise**-2, noise**2, (20, n_taxa))
        size = 8000 / abundances.sum(axis=1)
        counts = rng.poisson(abundances * size[:, None])
        errors.append(error(factors(counts, in_second), size) / error(counts.sum(axis=1), size))
    assert np.mean(errors) < 0.15


def test_barcodes_of_ambient_reads_do_not_move_the_cells():
    rng, cells = np.random.default_rng(0), sw.datasets.simulate(300, 500).X
    soup = dense(cells).sum(axis=0, dtype=float)
    barcodes = sp.csr_matrix(rng.multinomial(1 + rng.poisson(5, 30_000), soup / soup.sum()))
    assert error(factors(sp.vstack([cells, barcodes]).tocsr())[:300], factors(cells)) < 0.01


def test_intervals_include_the_scatter_between_samples(real_data):
    stool, rng, misses = real_data("scd14_hiv"), np.random.default_rng(0), []
    for _ in range(40):
        adata = stool[rng.choice(stool.n_obs, 8, replace=False)].copy()
        adata.obs["side"] = list("aaaabbbb")
        sw.pp.size_factors(adata, "side")
        ratio = sw.get.composition_ratio(adata, "b", "a")
        misses.append(not ratio["low"] < 1 < ratio["high"])
    assert np.mean(misses) <= 0.1


def test_no_unchanged_set_stands_out_in_crohns_disease(real_data):
    adata = real_data("vandeputte2017_genus")
    sw.pp.size_factors(adata, "health_status")
    table = adata.uns["wrench"]["groups"]
    assert table["unchanged_share"].isna().all()
    ratio = sw.get.composition_ratio(adata, *table.index)
    assert ratio["standard_error"] > 0.15


def test_the_ratio_of_two_groups_has_the_sum_of_their_errors():
    adata = sw.datasets.simulate(300, groups=[2, 1])
    sw.pp.size_factors(adata, "group")
    table, ratio = adata.uns["wrench"]["groups"], sw.get.composition_ratio(adata, "group_1", "group_0")
    assert ratio["standard_error"] == pytest.approx(table["standard_error"].sum())
    true = np.log(adata.obs["true_composition_factor"]).groupby(adata.obs["group"], observed=True).mean()
    assert ratio["low"] < np.exp(true["group_1"] - true["group_0"]) < ratio["high"] < 1
    with pytest.raises(KeyError, match="no group 'T'"):
        sw.get.composition_ratio(adata, "T", "group_0")
    sw.pp.size_factors(adata, "group", method="total")
    with pytest.raises(ValueError, match="another method"):
        sw.get.composition_ratio(adata, "group_1", "group_0")


@pytest.mark.parametrize("labelled", [True, False])
def test_huge_counts_give_the_factors_of_large_ones(labelled):
    adata = sw.datasets.simulate(60, 500, depth=1e6)
    counts, labels = dense(adata.X).astype(float), adata.obs["group"] if labelled else None
    assert error(factors(counts * 1e12, labels), adata.obs["true_size_factor"]) < 0.06


def test_a_covariate_is_not_extrapolated_to_a_wild_value():
    adata = sw.datasets.simulate(3000, 50)
    adata.obs["age"] = np.append(np.linspace(20, 80, 2999), 99_999)
    with pytest.raises(ValueError, match=r"standard deviations.*cell_2999"):
        sw.pp.size_factors(adata, covariates="age")


def test_a_covariate_must_vary_among_cells_with_counts():
    adata = ageing(0)
    adata.X[0], adata.obs["age"] = 0, np.append(1.0, np.full(59, 30))
    with pytest.raises(ValueError, match="same in every cell or sample with counts"):
        sw.pp.size_factors(adata, covariates="age")
