"""The default estimator against simulated truth, and the statistical corner cases that it must survive."""

import anndata as ad
import numpy as np
import pytest
import scipy.sparse as sp
from helpers import dense, error, factors
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import sc_wrench as sw

SCENARIOS = {
    "mostly up": {},
    "mostly down": {"up": 0.1, "changed": 0.4},
    "small changes": {"log2_fold_change": 0.6, "log2_fold_change_sd": 0.2, "changed": 0.35, "up": 0.95, "groups": 2},
    "switched off": {"up": 0, "log2_fold_change": 14, "changed": 0.3},
    "six bulk samples": {"n_cells": 6, "n_genes": 8000, "groups": 2, "depth": 3e5, "noise": 0.15, "changed": 0.3},
    "panel": {"n_genes": 300, "depth": 400, "changed": 0.3},
    "survey": {"n_cells": 40, "groups": 2, "depth": 4000, "noise": 0.8, "changed": 0.3},
    "ten groups": {"n_cells": 1200, "groups": 10},
}


@pytest.mark.parametrize("labelled", [True, False])
@pytest.mark.parametrize("scenario", SCENARIOS)
def test_removes_most_of_the_error_of_library_size(scenario, labelled):
    adata = sw.datasets.simulate(**{"n_cells": 450, **SCENARIOS[scenario]}, rng=11)
    truth = adata.obs["true_size_factor"]
    ours = factors(adata.X, adata.obs["group"] if labelled else None)
    assert error(ours, truth) < 0.45 * error(dense(adata.X).sum(axis=1), truth)


@pytest.mark.parametrize("labelled", [True, False])
def test_invents_nothing_between_batches_of_fivefold_depth(labelled):
    shares = np.random.default_rng(0).lognormal(0, 1.8, 2000)
    batches = [sw.datasets.simulate(300, groups=1, depth=d, proportions=shares, rng=d) for d in (800, 4000)]
    counts, batch = sp.vstack([b.X for b in batches]), np.repeat([0, 1], 300)
    log_composition = np.log2(factors(counts, batch if labelled else None) / dense(counts).sum(axis=1))
    assert abs(log_composition[batch == 0].mean() - log_composition[batch == 1].mean()) < 0.02


def test_within_one_group_it_is_nearly_as_good_as_the_best_linear_formula():
    adata = sw.datasets.simulate(400, groups=1, noise=0.5, rng=1)
    counts, shares, truth = dense(adata.X), adata.var["true_proportion"].to_numpy(), adata.obs["true_size_factor"]
    best = counts @ (1 / (1 + 0.5**2 * shares * counts.sum(axis=1).mean()))
    assert error(factors(adata.X), truth) < 1.15 * error(best, truth)


def test_labels_may_hide_cell_types():
    adata = sw.datasets.simulate(900, 4000, groups=6, rng=2)
    truth = adata.obs["true_size_factor"]
    ours = factors(adata.X, adata.obs["group"].cat.codes % 2)
    assert error(ours, truth) < 0.35 * error(dense(adata.X).sum(axis=1), truth)


def test_follows_a_trajectory_inside_its_labels():
    rng = np.random.default_rng(0)
    shares, time = rng.lognormal(0, 1.5, 3000), rng.random(600)
    abundances = shares * np.exp(2 * np.outer(time, rng.random(3000) < 0.25))
    counts = rng.poisson(abundances * 2000 / shares.sum())
    assert error(factors(counts, (time * 3).astype(int)), np.ones(600)) < 0.05


def tissue(rng, n_cells=600, n_genes=2000):
    """Abundances of four types that differ a little in every gene, and whose genes also move in modules."""
    kind = np.arange(n_cells) % 4
    modules = rng.normal(0, 0.15, (n_cells, 8)) @ rng.normal(size=(8, n_genes))
    logs = rng.normal(0, 1.6, n_genes) + rng.normal(0, 0.6, (4, n_genes))[kind] + modules
    # Modules that follow abundance, as ribosomal genes do.
    abundances = np.exp(logs + rng.normal(0, 0.1, (n_cells, 1)) * logs.mean(axis=0))
    return kind, 4000 * abundances / abundances.sum(axis=1).mean()


@pytest.mark.parametrize("labelled", [True, False])
def test_a_hormone_that_fills_one_type_of_a_tissue_moves_no_factor(labelled):
    rng = np.random.default_rng(0)
    kind, abundances = tissue(rng)
    counts = rng.poisson(abundances)
    with_hormone = np.column_stack([counts, rng.poisson((kind == 0) * rng.gamma(5, 800, len(kind)))])
    labels = kind if labelled else None
    assert error(with_hormone.sum(axis=1), counts.sum(axis=1)) > 0.4
    assert error(factors(with_hormone, labels), factors(counts, labels)) < 0.03


def test_islet_hormones_move_the_factors_under_half_as_far_as_library_size(real_data):
    adata = real_data("baron2016_mouse1")
    hormones = adata.var_names.isin(["Ins1", "Ins2", "Gcg", "Sst", "Ppy", "Iapp", "Pyy"])
    rest = adata.X[:, ~hormones]
    assert error(factors(adata.X), factors(rest)) < 0.45 * error(dense(adata.X).sum(axis=1), dense(rest).sum(axis=1))


@pytest.mark.parametrize("seed", range(3))
def test_corrects_a_labelled_condition_that_cuts_across_types(seed):
    rng = np.random.default_rng(seed)
    before, treated = rng.poisson(tissue(rng)[1]), rng.random(600) < 0.5
    after = rng.binomial(before, np.where(np.outer(treated, rng.random(2000) < 0.3), 0.3, 1))
    assert error(factors(after, treated), factors(before)) < 0.4 * error(after.sum(axis=1), before.sum(axis=1))


def test_finds_a_condition_that_cuts_across_real_types(real_data):
    rng, before = np.random.default_rng(0), dense(real_data("cellbench_sc_celseq2").X)
    after = rng.binomial(before, np.where(np.outer(rng.random(274) < 0.5, rng.random(before.shape[1]) < 0.3), 0.3, 1))
    assert error(factors(after), factors(before)) < 0.4 * error(after.sum(axis=1), before.sum(axis=1))


@pytest.mark.filterwarnings("ignore:.*had no counts")
@pytest.mark.parametrize(("n_filled", "n_empty"), [(4, 40), (4, 20_000), (150, 20_000)])
def test_a_few_samples_among_many_empty_rows(n_filled, n_empty):
    counts = sw.datasets.simulate(n_filled, 1000, groups=2, depth=1e5).X
    padded = sp.vstack([sp.csr_matrix((n_empty, 1000)), counts]).tocsr()
    np.testing.assert_allclose(factors(padded)[n_empty:], factors(counts), rtol=1e-6)


@pytest.mark.filterwarnings("ignore:.*had no counts")
def test_a_group_whose_sampled_cells_are_empty_is_treated_as_unlabelled():
    counts = sw.datasets.simulate(300, 300).X
    padded = sp.vstack([counts, counts[:1], sp.csr_matrix((200_000, 300))]).tocsr()
    result = factors(padded, np.where(np.arange(padded.shape[0]) < 300, "cells", "barcodes"))
    assert result[300] == pytest.approx(result[0], rel=0.05)


def test_a_rare_unsampled_cell_full_of_one_gene_keeps_its_factor():
    adata = sw.datasets.simulate(100_000, 200, groups=1, depth=1000, rng=4)
    counts, cells = dense(adata.X), np.arange(5)
    counts[cells, np.argsort(counts.sum(axis=0))[cells + 20]] += 5 * counts[cells].sum(axis=1)
    ratio = factors(counts)[cells] / factors(adata.X)[cells]
    assert ratio.max() < 1.5  # library size gives 6


@pytest.mark.parametrize("groups", [2, 4, [10, 1]])
def test_intervals_cover_the_truth(groups):
    scores = []
    for seed in range(25):
        adata = sw.datasets.simulate(120, 1000, groups=groups, rng=seed)
        sw.pp.size_factors(adata, "group")
        table = adata.uns["wrench"]["groups"]
        truth = np.log(adata.obs["true_composition_factor"]).groupby(adata.obs["group"], observed=True).mean()
        miss = np.log(table["composition_factor"].to_numpy()) - truth.to_numpy()
        scores += list((miss - np.average(miss, weights=table["n_cells"])) / table["standard_error"].to_numpy())
    assert np.mean(np.abs(scores) < 1.96) >= 0.9
    assert np.sqrt(np.mean(np.square(scores))) > 0.15


@pytest.mark.parametrize("labelled", [True, False])
def test_empty_cells_change_nothing(adata, labelled):
    labels = adata.obs["group"].tolist()
    padded = sp.vstack([sp.csr_matrix((2, adata.n_vars)), adata.X]).tocsr()
    with pytest.warns(UserWarning, match="2 cells") as caught:
        with_empty = factors(padded, ["nobody", labels[0], *labels] if labelled else None)
    assert len(caught) == 1
    np.testing.assert_allclose(with_empty, [1, 1, *factors(adata.X, labels if labelled else None)], rtol=1e-6)


@pytest.mark.parametrize("labelled", [True, False])
def test_nearly_empty_cells_get_positive_factors(labelled):
    counts = dense(sw.datasets.simulate(105, 500, depth=5000).X)
    counts[:5] = 0
    counts[np.arange(5), np.arange(5)] = [1, 2, 3, 1, 2]
    result = factors(counts, np.arange(105) % 3 if labelled else None)
    assert np.isfinite(result).all()
    assert 0 < result[:5].min() <= result[:5].max() < result[5:].min()


def test_tiny_groups_do_not_disturb_the_rest():
    adata = sw.datasets.simulate(403, groups=2, rng=5)
    counts, labels = dense(adata.X), adata.obs["group"].to_numpy(object)
    labels[:3] = "pair", "pair", "alone"
    counts[2] = 0
    counts[2, 7] = 4
    assert error(factors(counts, labels)[3:], factors(counts[3:], labels[3:])) < 0.005


def test_bulk_samples_with_changes_of_their_own():
    rng = np.random.default_rng(0)
    rises = rng.random((16, 6000)) < rng.uniform(0.1, 0.3, (16, 1)) * (np.arange(16) < 3)[:, None]
    counts = rng.poisson(rng.lognormal(4, 1.5, 6000) * rng.gamma(40, 1 / 40, rises.shape) * np.where(rises, 5, 1))
    assert error(counts.sum(axis=1), np.ones(16)) > 0.25
    assert error(factors(counts, np.arange(16) % 2), np.ones(16)) < 0.05


def test_a_label_of_bulk_samples_may_hide_conditions():
    adata = sw.datasets.simulate(40, 8000, groups=4, changed=0.3, depth=2e6, noise=0.2)
    assert error(factors(adata.X, np.zeros(40, int)), adata.obs["true_size_factor"]) < 0.03


def test_deep_cells_with_dropouts_are_not_taken_for_bulk():
    rng = np.random.default_rng(0)
    size, means = rng.lognormal(0, 0.5, 60), rng.lognormal(4, 1, 4000)
    # Molecules are captured few at a time and then amplified, so the mode of the reads hardly follows the size.
    counts = rng.poisson(rng.poisson(np.outer(size, means) / 60) * 60)
    assert error(factors(counts, np.zeros(60, int)), size) < 0.03


def test_labels_correct_dozens_of_small_types():
    adata = sw.datasets.simulate(900, 8000, groups=60, rng=60)
    truth = adata.obs["true_size_factor"]
    assert error(factors(adata.X, adata.obs["group"]), truth) < 0.65 * error(dense(adata.X).sum(axis=1), truth)


def test_every_sample_may_be_its_own_group():
    adata = sw.datasets.simulate(12, 3000, groups=2, depth=1e5, noise=0.2, changed=0.3)
    assert error(factors(adata.X, np.arange(12)), adata.obs["true_size_factor"]) < 0.04


def test_groups_that_share_no_genes_are_scaled_by_depth():
    counts = sp.block_diag([sw.datasets.simulate(40, 200, groups=1, depth=d).X for d in (500, 3000)], format="csr")
    labels = np.repeat(["a", "b"], 40)
    with pytest.warns(UserWarning, match="cannot be compared"):
        log_ratio = np.log(factors(counts, labels) / dense(counts).sum(axis=1))
    assert log_ratio[:40].mean() == pytest.approx(log_ratio[40:].mean())


def test_unrelated_groups_are_less_certain_and_stay_near_depth():
    rng = np.random.default_rng(0)
    shares, labels = rng.lognormal(0, 1, 60), np.repeat(["a", "b"], 100)
    tables = {}
    for spread in (0, 1.5):
        adata = ad.AnnData(rng.poisson(np.repeat([shares, shares * rng.lognormal(0, spread, 60)], 100, axis=0)))
        adata.obs["label"] = labels
        sw.pp.size_factors(adata, "label")
        tables[spread] = adata.uns["wrench"]["groups"]
    assert (tables[1.5]["standard_error"] > 5 * tables[0]["standard_error"]).all()
    assert (tables[0]["unchanged_share"] > 0.9).all()
    assert tables[1.5]["unchanged_share"].isna().all()
    assert np.abs(np.log(tables[1.5]["composition_factor"])).max() < 0.4


def test_every_gene_may_have_a_zero():
    counts = dense(sw.datasets.simulate(6, 60, groups=2, changed=0, depth=2e4).X)
    counts[np.arange(60) % 6, np.arange(60)] = 0
    result = factors(counts, np.arange(6) % 2)
    assert error(result, counts.sum(axis=1)) < 0.5


@pytest.mark.parametrize("labelled", [True, False])
@pytest.mark.parametrize(("n_cells", "tolerance"), [(500, 1e-6), (24_000, 0.01)], ids=["whole", "sampled"])
def test_order_and_names_do_not_matter(labelled, n_cells, tolerance):
    adata = sw.datasets.simulate(n_cells, 500, groups=8, depth=1500, rng=6)
    rng, codes = np.random.default_rng(0), adata.obs["group"].cat.codes.to_numpy()
    cells, genes = rng.permutation(n_cells), rng.permutation(500)
    shuffled = factors(adata.X[cells][:, genes], rng.permutation(8)[codes[cells]] if labelled else None)
    assert error(shuffled, factors(adata.X, codes if labelled else None)[cells]) < tolerance


@pytest.mark.parametrize(
    ("name", "column", "levels"),
    [
        ("gierlinski2015_yeast", "strain", None),
        ("fission_timecourse", "minute", ["0", "15"]),
        ("phage_pseudomonas_brandao2021", "group", None),
    ],
)
def test_factors_diagnostic_and_test_agree_on_the_shift(real_data, name, column, levels):
    adata = real_data(name)
    adata.obs["x"] = adata.obs[column].astype(str)
    reference, group = levels or adata.obs["x"].value_counts().index[:2]
    adata = adata[adata.obs["x"].isin([reference, group])].copy()
    sw.tl.differential(adata, "~ x", ("x", group, reference))
    sw.tl.fold_change_bias(adata, "x", group=group, reference=reference)
    sw.pp.size_factors(adata, "x")
    shifts = [
        adata.uns["wrench_differential"]["groups"]["shift"].item(),
        adata.uns["wrench_fold_change_bias"]["shift"],
        np.log2(sw.get.composition_ratio(adata, group, reference)["ratio"]),
    ]
    assert np.ptp(shifts) < 0.2 < abs(shifts[0])


def test_found_groups_are_stored_and_reusable():
    adata = sw.datasets.simulate(600, groups=[3, 2, 1])
    sw.pp.size_factors(adata)
    np.testing.assert_array_equal(adata.obs["wrench_group"].cat.codes, adata.obs["group"].cat.codes)
    assert adata.uns["wrench"]["groups"]["n_cells"].tolist() == [300, 200, 100]
    sw.pp.size_factors(adata, "wrench_group")
    assert "wrench_group" in adata.obs


@pytest.mark.filterwarnings("ignore::UserWarning", "error::RuntimeWarning")
@given(
    counts=arrays(
        np.int32, st.tuples(st.integers(1, 14), st.integers(1, 30)), elements=st.sampled_from([0, 1, 7, 900])
    ),
    n_groups=st.integers(0, 8),
)
def test_any_small_matrix_gives_centred_positive_factors(counts, n_groups):
    counts[0, 0] += 1
    result = factors(counts, np.arange(len(counts)) % n_groups if n_groups else None)
    assert np.isfinite(result).all()
    assert result.min() > 0
    assert np.log(result).sum() == pytest.approx(0, abs=1e-8)


@given(seed=st.integers(0, 100), n_cells=st.integers(2, 40), labelled=st.booleans())
def test_cells_of_one_composition_get_their_depths(seed, n_cells, labelled):
    rng = np.random.default_rng(seed)
    scales = rng.integers(1, 9, n_cells)
    result = factors(np.outer(scales, rng.integers(50, 900, 80)), np.arange(n_cells) % 2 if labelled else None)
    assert error(result, scales) < 0.005


def test_scanpy_workflow_on_pbmcs(real_data):
    import scanpy as sc

    adata = real_data("pbmc3k")
    sw.pp.normalize(adata)
    sc.pp.log1p(adata)
    sc.pp.highly_variable_genes(adata, n_top_genes=1000)
    sc.pp.pca(adata, n_comps=5)
    assert np.isfinite(adata.obsm["X_pca"]).all()
    assert 0.02 < np.log2(adata.obs["wrench_composition_factor"]).std() < 0.5


@pytest.mark.parametrize("n_samples", [2, 3, 5])
def test_a_handful_of_unlabelled_samples_is_corrected(n_samples):
    adata = sw.datasets.simulate(n_samples, 5000, groups=n_samples, depth=5e5, noise=0.15)
    assert error(factors(adata.X), adata.obs["true_size_factor"]) < 0.05
