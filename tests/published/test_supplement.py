"""The estimators of the supplement's section 8, against its equations written densely and against simulated truth."""

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.special import expit

import sc_wrench as sw
from sc_wrench._estimators import hurdle_matching


def centred_log(values):
    return np.log(values) - np.log(values).mean()


def test_variance_median_is_equation_14():
    adata = sw.datasets.simulate(15, 300, depth=20_000)
    sw.pp.size_factors(adata, "group", method="variance_median")
    zero_free = adata[:, adata.X.toarray().all(axis=0)]
    counts = zero_free.X.toarray().astype(float)
    ratios = counts / np.exp(np.log(counts).mean(axis=0)) / np.exp(zero_free.var["wrench_variance"].to_numpy() / 2)
    expected = np.exp(np.median(np.log(ratios), axis=1))
    np.testing.assert_allclose(np.log(adata.obs["wrench_size_factor"]), centred_log(expected), atol=1e-10)


def test_hurdle_median_is_equation_18():
    adata = sw.datasets.simulate(12, 150, depth=300)
    sw.pp.size_factors(adata, "group", method="hurdle_median")
    counts = adata.X.toarray().astype(float)
    depth, variance, slope = counts.sum(axis=1), *adata.var[["wrench_variance", "wrench_hurdle_slope"]].to_numpy().T
    logs = np.full(counts.shape, np.nan)
    for cell, gene in zip(*counts.nonzero(), strict=True):
        if others := [other for other in counts[:, gene].nonzero()[0] if other != cell]:
            h = counts[cell, gene] / np.exp(np.log(counts[others, gene]).mean())
            relative_depth = depth[cell] / np.exp(np.log(depth[others]).mean())
            phi = np.exp(variance[gene] / 2 * (1 + 1 / len(others)))
            logs[cell, gene] = np.log(h / ((1 - expit(slope[gene] * np.log(depth[cell]))) * relative_depth * phi))
    expected = np.exp(np.nanmedian(logs, axis=1))
    np.testing.assert_allclose(np.log(adata.obs["wrench_composition_factor"]), centred_log(expected), atol=1e-10)


@pytest.fixture
def ratios():
    rng = np.random.default_rng(0)
    dense = rng.lognormal(0, 1, (30, 80)) * (rng.random((30, 80)) < 0.2)
    return sp.csr_array(dense[:, (dense > 0).sum(axis=0) > 1])


@pytest.mark.parametrize("n_genes", [70, 20])
def test_a_matching_pairs_as_many_cells_as_it_can_with_genes_of_their_own(ratios, n_genes):
    ratios = ratios[:, :n_genes]
    ratios = ratios[np.diff(ratios.indptr) > 0]
    cells, genes, values = hurdle_matching._draw_matching(ratios, np.random.default_rng(1))
    assert len(set(cells)) == len(set(genes)) == len(cells) == min(ratios.shape)
    assert (values > 0).all()
    np.testing.assert_array_equal(values, ratios.toarray()[cells, genes])


def test_a_matchings_solution_is_that_of_least_squares(ratios):
    votes = np.random.default_rng(2).normal(size=30)
    cells, genes, values = hurdle_matching._draw_matching(ratios, np.random.default_rng(3))
    own = np.eye(30)[cells]
    others = (ratios.toarray().T[genes] > 0) - own
    design = np.vstack([own - others / others.sum(axis=1, keepdims=True), np.eye(30)])
    expected = np.linalg.lstsq(design, np.concatenate([centred_log(values), votes]))[0]
    np.testing.assert_allclose(hurdle_matching._solve_a_matching(ratios, ratios.tocsc(), votes, 3), expected, atol=1e-3)


def test_matching_follows_its_seed_and_not_the_threads():
    adata = sw.datasets.simulate(40, 400)

    def factors(**arguments):
        return sw.pp.size_factors(adata, method="hurdle_matching", copy=True, **arguments).obs["wrench_size_factor"]

    np.testing.assert_array_equal(factors(n_jobs=1), factors(n_jobs=3))
    assert 0 < np.log(factors(rng=1) / factors(rng=2)).std() < 0.1


def test_matching_refuses_a_matrix_past_its_limit(monkeypatch):
    monkeypatch.setattr(hurdle_matching, "MAX_NONZEROS", 1000)
    with pytest.raises(ValueError, match=r"at most 1,000 nonzero.*hurdle_median"):
        sw.pp.size_factors(sw.datasets.simulate(40, 400), method="hurdle_matching")


def test_variance_median_refuses_sparse_counts_and_names_a_method_that_works():
    adata = sw.datasets.simulate(300, 3000, depth=200)
    with pytest.raises(ValueError, match=r"without a zero.*method='robust'"):
        sw.pp.size_factors(adata, "group", method="variance_median")
    assert "wrench" not in adata.uns


def test_variance_median_refuses_pbmc3k(real_data):
    with pytest.raises(ValueError, match="these counts have 1 "):
        sw.pp.size_factors(real_data("pbmc3k"), method="variance_median")
