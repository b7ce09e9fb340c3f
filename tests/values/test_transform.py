"""`normalize(log=True)`, and the scale and safety of what `normalize` writes."""

import anndata as ad
import dask.array as da
import numpy as np
import pytest
import scanpy as sc
import scipy.sparse as sp
from helpers import dense, state
from scipy import stats
from values.thinned import expected_logs, thinned

import sc_wrench as sw

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


@pytest.fixture
def adata():
    return sw.datasets.simulate(200, 300, groups=2, depth=1500, rng=1)


def kept(adata):
    obs = adata.obs
    return (adata.uns["wrench"]["common_depth"] / obs["wrench_depth"] / obs["wrench_composition_factor"]).to_numpy()


def in_halves(matrix):
    """Hold every count as two entries."""
    parts = np.column_stack([matrix.data // 2, matrix.data - matrix.data // 2]).ravel()
    return sp.csr_matrix((parts, matrix.indices.repeat(2), 2 * matrix.indptr), matrix.shape)


STORAGES = {
    "csr": sp.csr_matrix,
    "csc": sp.csc_array,
    "repeated entries": in_halves,
    "dense integers": lambda matrix: dense(matrix).astype(np.uint16),
    "by columns": lambda matrix: np.asfortranarray(dense(matrix), np.float64),
    "dask": lambda matrix: da.from_array(sp.csr_matrix(matrix), chunks=(64, -1), asarray=False),
    "dask tiles": lambda matrix: da.from_array(dense(matrix), chunks=(64, 100)),
}


@pytest.mark.parametrize("storage", STORAGES)
def test_values_are_the_series_in_any_storage(adata, storage):
    counts = dense(adata.X)
    adata.X = given = STORAGES[storage](adata.X)
    sw.pp.normalize(adata, log=True)
    assert type(adata.X) is type(given)
    assert adata.layers["counts"] is given
    assert adata.uns["log1p"] == {"base": None}
    assert counts.max() > 100
    values = adata.X.compute() if "dask" in storage else adata.X
    np.testing.assert_allclose(dense(values), expected_logs(counts, kept(adata)), rtol=1e-5)


@pytest.mark.parametrize("arguments", [{"method": "total"}, {"groupby": "group", "method": "w2"}, "stored", "column"])
def test_any_factors_and_a_given_depth(adata, arguments):
    counts, key = dense(adata.X), "wrench"
    if arguments == "stored":
        sw.pp.size_factors(adata, method="tmm")
        arguments = {}
    elif arguments == "column":
        arguments, key = {"size_factors": "true_size_factor"}, "wrench_normalize"
    sw.pp.normalize(adata, log=True, common_depth=1500, out_layer="logs", **arguments)
    size = adata.obs[arguments.get("size_factors", "wrench_size_factor")].to_numpy()
    shares = 1500 / size * stats.gmean(size / counts.sum(axis=1))
    assert shares.max() > 2
    np.testing.assert_allclose(dense(adata.layers["logs"]), expected_logs(counts, shares), rtol=1e-5)
    assert adata.uns[key]["common_depth"] == 1500
    assert "log1p" not in adata.uns


def test_fractional_counts_lie_between_whole_ones(adata):
    counts, options = dense(adata.X), {"size_factors": "true_size_factor", "allow_fractional": True}
    adata.X = sp.csr_matrix(counts * 0.7)
    sw.pp.normalize(adata, log=True, common_depth=300, **options)
    size = adata.obs["true_size_factor"].to_numpy()
    shares = 300 / size * stats.gmean(size / counts.sum(axis=1) / 0.7)
    whole, fraction = np.divmod(counts * 0.7, 1)
    expected = (1 - fraction) * expected_logs(whole, shares) + fraction * expected_logs(whole + 1, shares)
    np.testing.assert_allclose(dense(adata.X), expected, rtol=1e-4)


@pytest.mark.parametrize(("share", "fold"), [(0.5, 3), (0.05, 10)])
def test_depth_does_not_show_in_real_cells_though_it_does_after_log1p(real_data, share, fold):
    adata = real_data("pbmc3k")
    shallow = np.random.default_rng(0).random(adata.n_obs) < share
    adata = adata[:, adata.X.sum(axis=0).A1 * share / fold > 40].copy()
    adata.X = thinned(adata.X, np.where(shallow, 1 / fold, 1))

    def called(values):
        p_values = stats.ttest_ind(values[shallow], values[~shallow], equal_var=False).pvalue
        return np.mean(stats.false_discovery_control(p_values) < 0.05)

    assert called(dense(sw.pp.normalize(adata, log=True, copy=True).X)) < 0.01
    assert called(np.log1p(dense(sw.pp.normalize(adata, copy=True).X))) > 0.1


def test_the_common_depth_passes_over_droplets_but_not_over_shallow_cells(adata):
    def common_depth(*matrices):
        joined = ad.AnnData(sp.vstack(matrices, format="csr"))
        return sw.pp.normalize(joined, log=True, method="total", copy=True).uns["wrench"]["common_depth"]

    reads = 5 + np.random.default_rng(0).lognormal(3, 0.7, 10 * adata.n_obs)
    droplets = thinned(sp.vstack([adata.X] * 10), reads / np.tile(adata.X.sum(axis=1).A1, 10))
    assert (reads > 100).sum() > 0.1 * adata.n_obs
    assert common_depth(adata.X, droplets) == pytest.approx(common_depth(adata.X), rel=0.05)
    shallow = thinned(adata.X[:11], np.full(11, 0.15))
    assert common_depth(adata.X, shallow) < np.median(shallow.sum(axis=1).A1)
    assert common_depth(adata.X * 1000, adata.X) < np.median(adata.X.sum(axis=1).A1)


@pytest.mark.parametrize(
    ("of_atlas", "of_query"),
    [({"log": True}, {"log": True}), ({"log": True, "common_depth": 90}, {"log": True}), ({"target_sum": 1e4}, {})],
)
def test_new_cells_get_the_scale_of_the_atlas(adata, of_atlas, of_query, tmp_path):
    deep = adata.X.sum(axis=1).A1 > 1500
    query = adata[deep].copy()
    sw.pp.normalize(adata, **of_atlas)
    adata.write_h5ad(tmp_path / "atlas.h5ad")
    result = sw.pp.normalize(query, fitted_on=ad.read_h5ad(tmp_path / "atlas.h5ad"), copy=True, **of_query)
    np.testing.assert_allclose(dense(result.X), dense(adata.X[deep]), rtol=0.1)
    own = sw.pp.normalize(query, fitted_on=adata, target_sum=10, copy=True)
    assert np.median(own.X.sum(axis=1).A1) == pytest.approx(10, rel=0.5)


def test_an_atlas_that_was_never_logged_has_a_common_depth_too(adata):
    query, logged = adata[:20].copy(), sw.pp.normalize(adata, log=True, copy=True)
    sw.pp.size_factors(adata)
    result = sw.pp.normalize(query, fitted_on=adata, log=True, copy=True)
    assert result.uns["wrench"]["common_depth"] == pytest.approx(logged.uns["wrench"]["common_depth"])
    adata.obs = adata.obs[[]]
    with pytest.raises(ValueError, match="common depth is not known"):
        sw.pp.normalize(query, fitted_on=adata, log=True)


def test_logging_twice_is_refused_and_starting_again_is_not(adata):
    sc.pp.log1p(theirs := adata.copy())
    with pytest.raises(ValueError, match="already logged"):
        sw.pp.normalize(theirs, log=True, allow_fractional=True)
    sw.pp.normalize(adata, log=True)
    expected = dense(adata.X)
    with pytest.raises(ValueError, match="already normalized"):
        sw.pp.normalize(adata, log=True, allow_fractional=True)
    sw.pp.normalize(adata, layer="counts")
    assert "log1p" not in adata.uns
    sw.pp.normalize(adata, layer="counts", log=True)
    np.testing.assert_array_equal(dense(adata.X), expected)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"log": True, "target_sum": 1e4}, "does not go with"),
        ({"common_depth": 500}, "scale of `log=True`"),
        ({"log": True, "common_depth": 0}, "positive number"),
        ({"log": 2}, "True or False"),
        ({"target_sum": 1e300}, "positive number"),
        ({"target_sum": 1e-300}, "positive number"),
        ({"size_factors": "tiny"}, "overflow"),
    ],
)
def test_options_without_sense(adata, arguments, message):
    adata.obs["tiny"] = 1e-60
    before = state(adata)
    with pytest.raises((ValueError, TypeError), match=message):
        sw.pp.normalize(adata, **arguments)
    assert state(adata) == before


@pytest.mark.parametrize("taken", [False, True])
@pytest.mark.parametrize("out_layer", [None, "logs"])
def test_counts_from_raw_outlive_it(adata, taken, out_layer):
    counts, adata.raw = dense(adata.X), adata.copy()
    sc.pp.log1p(adata)
    if taken:
        adata.layers["counts"] = adata.raw.X * 2
    for _ in range(2):
        sw.pp.normalize(adata, use_raw=True, log=True, out_layer=out_layer)
    adata.raw = adata
    name = "raw_counts" if taken else "counts"
    assert set(adata.layers) - {None, out_layer} == {"counts", name}
    np.testing.assert_array_equal(dense(adata.layers[name]), counts)
    assert adata.uns["wrench"]["counts"] == f"layers/{name}"


def test_scaled_values_are_replaced_though_composition_moved_every_gene(real_data):
    adata = real_data("phage_saureus_kongari2024")
    sw.pp.normalize(adata, log=True)
    expected = dense(adata.X)
    adata.X = sc.pp.scale(expected.copy())
    sw.pp.normalize(adata, log=True, layer="counts")
    np.testing.assert_array_equal(dense(adata.X), expected)


@pytest.mark.parametrize("values", ["noise", "other cells", "sparse noise"])
def test_values_that_are_not_from_the_counts_are_kept(adata, values):
    adata.layers["counts"], noise = adata.X, np.random.default_rng(0).normal(size=adata.shape)
    scaled = sc.pp.scale(np.log1p(dense(adata.X)))
    adata.X = {"noise": noise, "other cells": scaled[::-1], "sparse noise": sp.csr_matrix(noise * (scaled > 0))}[values]
    before = state(adata)
    with pytest.raises(ValueError, match=r"exist nowhere else.*out_layer"):
        sw.pp.normalize(adata, layer="counts")
    assert state(adata) == before
    adata.layers["kept"] = adata.X.copy()
    sw.pp.normalize(adata, layer="counts")
