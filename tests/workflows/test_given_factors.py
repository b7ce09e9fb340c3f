import anndata as ad
import numpy as np
import pytest
import scanpy as sc
import scipy.sparse as sp
from beyond_memory.storages import chunked
from helpers import dense, state

import sc_wrench as sw


@pytest.fixture
def adata():
    adata = sw.datasets.simulate(200, 300, groups=2, depth=1500, n_spike_ins=10, rng=3)
    adata.obs["area"] = np.linspace(20, 90, adata.n_obs)
    return adata


def divided(counts, column):
    return dense(counts) / np.asarray(column)[:, None]


@pytest.mark.parametrize("convert", [sp.csr_matrix, sp.csc_matrix, dense])
def test_any_positive_column(adata, convert, tmp_path):
    adata.X, counts = convert(adata.X), dense(adata.X)
    sw.pp.size_factors(adata)
    obs = adata.obs.copy()
    sw.pp.normalize(adata, size_factors="area")
    np.testing.assert_allclose(dense(adata.X), divided(counts, obs["area"]), rtol=1e-5)
    assert adata.obs.equals(obs)
    sc.pp.log1p(adata)
    adata.write_h5ad(tmp_path / "a.h5ad")
    adata = ad.read_h5ad(tmp_path / "a.h5ad")
    with pytest.raises(ValueError, match="already normalized"):
        sw.pp.normalize(adata, size_factors="area", allow_fractional=True)
    sw.pp.normalize(adata, size_factors="area", layer="counts", target_sum=100)
    assert np.log(dense(adata.X).sum(axis=1)).mean() == pytest.approx(np.log(100))
    np.testing.assert_array_equal(dense(adata.layers["counts"]), counts)


def test_lazy_counts_give_a_lazy_result(adata):
    lazy = chunked(adata, sp.csr_matrix)
    lazy.obs["area"] = adata.obs["area"].to_numpy()
    sw.pp.normalize(lazy, size_factors="area")
    np.testing.assert_allclose(dense(lazy.X.compute()), divided(adata.X, adata.obs["area"]), rtol=1e-5)


def test_layers_share_factors_and_scale(adata):
    spliced, unspliced = dense(adata.X), dense(adata.X) // 3
    adata.layers.update(spliced=spliced.copy(), unspliced=unspliced.copy())
    sw.pp.size_factors(adata, layer="spliced")
    for layer in ("spliced", "unspliced"):
        sw.pp.normalize(adata, layer=layer, size_factors="wrench_size_factor", target_sum=1e4)
    size = adata.obs["wrench_size_factor"] / adata.uns["wrench"]["scale"]
    for layer, counts in (("spliced", spliced), ("unspliced", unspliced)):
        np.testing.assert_allclose(adata.layers[layer], divided(counts, size), rtol=1e-5)
        np.testing.assert_array_equal(adata.layers[f"{layer}_counts"], counts)


def test_a_bare_call_applies_stored_factors(adata):
    expected = sw.pp.normalize(adata, "group", method="w2", target_sum=1e4, copy=True)
    sw.pp.size_factors(adata, "group", method="w2")
    adata = adata[:50, 20:].copy()
    sw.pp.normalize(adata)
    sw.pp.normalize(adata, layer="counts", target_sum=1e4)
    np.testing.assert_allclose(dense(adata.X), dense(expected[:50, 20:].X), rtol=1e-5)
    sw.pp.normalize(adata, layer="counts", method="robust")
    assert adata.uns["wrench"]["params"]["method"] == "robust"


def test_stale_factors_are_never_applied(adata):
    sw.pp.size_factors(adata, method="total")
    adata.X = adata.X * 2
    with pytest.raises(ValueError, match="other counts"):
        sw.pp.normalize(adata, size_factors="wrench_size_factor")
    with pytest.warns(UserWarning, match="estimated afresh"):
        sw.pp.normalize(adata)
    joined = ad.concat([sw.pp.size_factors(part, layer="counts", copy=True) for part in (adata[:90], adata[90:])])
    with pytest.raises(ValueError, match="different calls"):
        sw.pp.normalize(joined, layer="counts", size_factors="wrench_size_factor")


def test_a_load_gives_absolute_abundances(adata):
    shares = divided(adata.X, dense(adata.X).sum(axis=1))
    typical = np.exp(np.log(adata.obs["area"]).mean())
    sw.pp.normalize(adata, method="load", load="area", target_sum=typical, mask_var=np.ones(adata.n_vars, bool))
    np.testing.assert_allclose(dense(adata.X), shares * adata.obs[["area"]].to_numpy(), rtol=1e-5)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"size_factors": "gap"}, "not a positive number in 1 cell or sample"),
        ({"size_factors": "zero"}, "not a positive number in 1 cell or sample"),
        ({"size_factors": "group"}, "must hold numbers"),
        ({"size_factors": "absent"}, "not a column"),
        ({"size_factors": np.ones(200)}, "name of one column"),
        ({"size_factors": "area", "groupby": "group"}, "Leave out 'groupby'"),
        ({"size_factors": "area", "layer": "counts"}, "exist nowhere else"),
        ({"size_factors": "area", "layer": ["a", "b"]}, "for each"),
        ({"method": "load"}, "`load` takes the name"),
        ({"method": "load", "load": "gap"}, "not a positive number"),
        ({"exclude_highly_expressed": True}, "From normalize_total"),
    ],
)
def test_bad_input_changes_nothing(adata, arguments, message):
    adata.obs["gap"], adata.obs["zero"] = adata.obs["area"].shift(), np.arange(adata.n_obs)
    adata.layers["counts"] = adata.X[::-1]
    before = state(adata)
    with pytest.raises((ValueError, TypeError, KeyError), match=message):
        sw.pp.normalize(adata, **arguments)
    assert state(adata) == before


@pytest.mark.parametrize("first", [sw.pp.size_factors, sw.pp.normalize])
@pytest.mark.parametrize(
    "choice",
    [{"method": "load", "load": "area"}, {"method": "spike_in"}, {"mask_var": np.arange(310) < 50, "groupby": "group"}],
)
@pytest.mark.filterwarnings("ignore:There are fewer than")
def test_a_choice_outlives_a_change_of_the_counts(adata, first, choice, tmp_path):
    adata.layers["counts"] = adata.X = dense(adata.X) + adata.var_names.str.startswith("ERCC")
    first(adata, layer="counts", **choice)
    adata.write_h5ad(tmp_path / "a.h5ad")
    adata = ad.read_h5ad(tmp_path / "a.h5ad")
    adata.layers["counts"][0, 0] += 1
    expected = sw.pp.size_factors(adata, layer="counts", copy=True, **choice).obs["wrench_size_factor"]
    with pytest.warns(UserWarning, match="as before"):
        sw.pp.normalize(adata, layer="counts", out_layer="again")
    np.testing.assert_allclose(adata.obs["wrench_size_factor"], expected)
    with pytest.warns(UserWarning, match="replaced by some that do not"):
        sw.pp.normalize(adata, "group", layer="counts", out_layer="again")


@pytest.mark.parametrize(("name", "advice"), [("wrench_composition_factor", "wrench_size_factor"), ("many", "load")])
def test_what_is_no_size_factor_is_refused(adata, name, advice):
    sw.pp.size_factors(adata)
    adata.obs["many"] = 1e10 * adata.obs["area"]
    with pytest.raises(ValueError, match=advice):
        sw.pp.normalize(adata, size_factors=name)
