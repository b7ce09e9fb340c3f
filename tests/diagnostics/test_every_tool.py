"""What all diagnostics promise, whatever the storage and the state of the AnnData."""

import anndata as ad
import dask.array as da
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import scanpy as sc
import scipy.sparse as sp

import sc_wrench as sw

TOOLS = ["pseudocount_bias", "spike_in_trend", "compare_methods", "fold_change_bias"]
every_tool = pytest.mark.parametrize("tool", TOOLS)


def run(tool, adata, **arguments):
    getattr(sw.tl, tool)(adata, **arguments)
    return (adata.varm if tool == "fold_change_bias" else adata.obsm)[f"wrench_{tool}"]


def drawn(plot, adata):
    """The points of each cloud, in an order of their own."""
    axes = np.ravel(getattr(sw.pl, plot)(adata, show=False))
    plt.close("all")
    return np.concatenate([np.sort(np.ravel(c.get_offsets())) for ax in axes for c in ax.collections])


def assert_same(a, b):
    pd.testing.assert_frame_equal(a.reset_index(drop=True), b.reset_index(drop=True), rtol=1e-5)


@every_tool
def test_before_and_after_normalize_and_log1p(adata, tool):
    alone = run(tool, adata.copy())
    sw.pp.normalize(adata)
    assert_same(run(tool, adata), alone)
    sc.pp.log1p(adata)
    assert_same(run(tool, adata), alone)


@every_tool
@pytest.mark.filterwarnings("error:The size factors under")
def test_counts_in_raw(adata, tool):
    expected = run(tool, adata.copy())
    adata.raw = adata.copy()
    adata.X = adata.X[::-1].copy()
    sw.pp.size_factors(adata, method="poscounts")
    assert_same(run(tool, adata, use_raw=True), expected)
    with pytest.raises(ValueError, match="Pass one of them"):
        run(tool, adata, use_raw=True, layer="counts")


@every_tool
@pytest.mark.parametrize("storage", ["dense", "csc", "dask", "backed", "lazy"])
def test_storages(adata, tool, storage, tmp_path):
    sw.pp.size_factors(adata, "group")
    arguments = {"groupby": "group"}
    expected = run(tool, adata.copy(), **arguments)
    if storage in ("dask", "backed", "lazy"):
        expected = expected.drop(columns=list(expected.filter(like="pooling")))
    if storage in ("backed", "lazy"):
        adata.write_h5ad(path := tmp_path / "a.h5ad")
        adata = ad.read_h5ad(path, backed="r") if storage == "backed" else ad.experimental.read_lazy(path)
    else:
        forms = {"dense": adata.X.toarray(), "csc": adata.X.tocsc()}
        adata.X = forms.get(storage, da.from_array(adata.X, chunks=(100, -1), asarray=False))
    assert_same(run(tool, adata, **arguments), expected)
    if storage in ("backed", "lazy"):
        assert len(drawn(tool, adata))


@pytest.mark.parametrize("form", ["h5ad", "zarr"])
def test_results_survive_files_and_lazy_reading(adata, form, tmp_path):
    adata.obs["group"] = adata.obs["group"].cat.rename_categories(["CD4/8", "_$x^$", "all cells"])
    sw.pp.normalize(adata, "group")
    for tool in TOOLS:
        run(tool, adata)
    getattr(adata, f"write_{form}")(path := tmp_path / f"a.{form}")
    again, lazy = getattr(ad, f"read_{form}")(path), ad.experimental.read_lazy(path)
    for tool in TOOLS:
        assert again.uns[f"wrench_{tool}"].keys() == adata.uns[f"wrench_{tool}"].keys()
    for plot in (*TOOLS, "size_factors", "agreement"):
        np.testing.assert_allclose(drawn(plot, lazy if form == "zarr" else again), drawn(plot, adata))


@pytest.mark.parametrize("plot", ["pseudocount_bias", "spike_in_trend", "compare_methods", "size_factors"])
def test_plots_follow_subsetting_and_reordering(adata, plot):
    sw.pp.normalize(adata, "group")
    if plot in TOOLS:
        run(plot, adata)
    kept = np.random.default_rng(0).permutation(np.flatnonzero(adata.obs["group"] != "group_0"))
    panel = getattr(sw.pl, plot)(adata[kept], show=False)[1]
    counts = adata.layers["counts"][kept].toarray()
    depth = counts.sum(axis=1) if plot == "spike_in_trend" else counts[:, :400].sum(axis=1)
    np.testing.assert_allclose(np.sort(panel.collections[0].get_offsets()[:, 0].data), np.sort(depth))


@every_tool
def test_tools_follow_subsetting_and_reordering(adata, tool):
    sw.pp.normalize(adata, "group")
    subset = adata[adata.obs["group"] != "group_0", 20:]
    shuffled = subset.copy()[np.arange(subset.n_obs)[::-1], np.arange(subset.n_vars)[::-1]].copy()
    with pytest.warns(UserWarning, match="view"):
        table = run(tool, subset)
    steady = [name for name in table if not name.startswith(("tmm", "robust", "pooling", "log2_fold_change"))]
    assert_same(run(tool, shuffled).loc[table.index, steady], table[steady])
    assert f"wrench_{tool}" not in adata.uns


@every_tool
def test_empty_cells_take_no_part(adata, tool):
    empty = ad.AnnData(sp.csr_matrix((2, adata.n_vars), dtype=np.float32), obs=adata.obs[:2].set_axis(["a", "b"]))
    empty.var_names = adata.var_names
    padded = ad.concat([empty, adata])
    arguments = {} if tool == "pseudocount_bias" else {"groupby": "group"}
    table = run(tool, adata, **arguments)
    assert_same(run(tool, padded, **arguments).loc[table.index], table)
    assert np.isfinite(np.ma.compressed(drawn(tool, padded))).all()


@every_tool
def test_copy_and_keys(adata, tool):
    function = getattr(sw.tl, tool)
    sw.pp.size_factors(adata, "group")
    copied = function(adata, key_added="other", copy=True)
    assert list(adata.uns) == ["wrench"]
    assert getattr(sw.pl, tool)(copied, key="other", show=False) is not None
    with pytest.raises(ValueError, match="another kind of result"):
        function(adata, key_added="wrench")


@every_tool
def test_logged_values_are_refused(adata, tool):
    sc.pp.log1p(adata)
    with pytest.raises(ValueError, match="not raw counts"):
        run(tool, adata)
    assert list(adata.uns) == ["log1p"]


@pytest.mark.parametrize("plot", [*TOOLS, "size_factors", "agreement"])
def test_plots_read_no_counts(adata, plot, monkeypatch):
    sw.pp.size_factors(adata, "group")
    for tool in TOOLS:
        run(tool, adata)
    monkeypatch.delattr("sc_wrench._counts.Counts._run")
    assert len(drawn(plot, adata))
