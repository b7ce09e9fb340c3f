import anndata as ad
import numpy as np
import pandas as pd
import pytest
import scanpy as sc

import sc_wrench as sw
from sc_wrench.get import _deseq_dataset

DeseqDataSet = pytest.importorskip("pydeseq2.dds").DeseqDataSet
DeseqStats = pytest.importorskip("pydeseq2.ds").DeseqStats

QUIET = {"quiet": True, "n_cpus": 1}


@pytest.fixture
def samples():
    """Two conditions, the true factors stored as ours, and one outlier."""
    adata = sw.datasets.simulate(16, 80, groups=2, changed=0.6, up=1, depth=40_000, noise=0.15)
    adata.X = adata.X.toarray()
    adata.X[0, np.argsort(adata.X[0])[40]] *= 100
    sw.pp.size_factors(adata, method="total")
    adata.obs["wrench_size_factor"] = adata.obs["true_size_factor"]
    return adata


def shrunken_results(dds):
    stats = DeseqStats(dds, contrast=["group", "group_1", "group_0"], **QUIET)
    stats.summary()
    stats.lfc_shrink("group[T.group_1]")
    return stats.results_df


def test_the_whole_analysis_keeps_the_factors_and_spares_the_input(samples):
    before = samples.copy()
    factors = samples.obs["wrench_size_factor"].to_numpy()
    dds = sw.get.deseq_dataset(samples, "~group", **QUIET)
    dds.deseq2()
    assert dds.var["refitted"].any()
    results = shrunken_results(dds)
    dds.vst()
    np.testing.assert_array_equal(dds.obs["size_factors"], factors)
    np.testing.assert_allclose(dds.layers["normed_counts"], samples.X / factors[:, None])

    unchanged = (samples.varm["true_log2_fold_change"]["group_1"] == 0) & (results["baseMean"] > 20)
    assert abs(results["log2FoldChange"][unchanged].median()) < 0.1
    stabilized = dds.to_df("vst_counts").loc[:, unchanged].groupby(dds.obs["group"], observed=True).mean()
    assert abs(stabilized.diff().iloc[1].median()) < 0.1
    plain = DeseqDataSet(adata=ad.AnnData(samples.X, obs=dds.obs.copy(), var=before.var[[]]), design="~group", **QUIET)
    plain.deseq2()
    assert shrunken_results(plain)["log2FoldChange"][unchanged].median() < -0.5

    dds.X[:] = 0
    np.testing.assert_array_equal(samples.X, before.X)
    pd.testing.assert_frame_equal(samples.obs, before.obs)
    pd.testing.assert_frame_equal(samples.var, before.var)
    for slot in ("layers", "obsm", "varm", "uns"):
        assert list(getattr(samples, slot)) == list(getattr(before, slot))


def test_with_its_own_factors_pydeseq2_gives_the_same_results(samples):
    plain = DeseqDataSet(adata=samples.copy(), design="~group", **QUIET)
    plain.deseq2()
    samples.obs["wrench_size_factor"] = plain.obs["size_factors"]
    dds = sw.get.deseq_dataset(samples, "~group", **QUIET)
    dds.deseq2()
    pd.testing.assert_frame_equal(shrunken_results(dds), shrunken_results(plain), rtol=1e-6)


def test_finds_the_raw_counts_of_all_genes_after_normalizing():
    adata = sw.datasets.simulate(8, 60, groups=2, n_spike_ins=5)
    counts = adata.X.toarray()
    sw.pp.normalize(adata, method="tmm", key_added="tmm")
    sc.pp.log1p(adata)
    dds = sw.get.deseq_dataset(adata, "~group", key="tmm")
    np.testing.assert_array_equal(dds.X, counts)
    np.testing.assert_array_equal(dds.obs["size_factors"], adata.obs["tmm_size_factor"])


def test_takes_scanpy_pseudobulk():
    cells = sw.datasets.simulate(80, 60, groups=2)
    cells.obs["donor"] = pd.Categorical(np.arange(80) % 8).rename_categories(str)
    adata = sc.get.aggregate(cells, ["donor", "group"], "sum")
    sums = adata.layers["sum"].copy()
    sw.pp.normalize(adata, layer="sum", method="tmm")
    np.testing.assert_array_equal(sw.get.deseq_dataset(adata, "~group").X, sums)


@pytest.mark.parametrize("as_matrix", [False, True])
def test_leaves_out_empty_samples_and_their_levels(as_matrix):
    adata = sw.datasets.simulate(9, 60, groups=3)
    empty = (adata.obs["group"] == "group_0").to_numpy()
    adata.X = adata.X.toarray() * ~empty[:, None]
    design = pd.DataFrame({"one": 1.0, "effect": adata.obs["group"].eq("group_2") * 1.0}) if as_matrix else "~group"
    with pytest.warns(UserWarning, match="3 cells"):
        sw.pp.size_factors(adata, method="total")
    with pytest.warns(UserWarning, match="Leaving out 3 samples"):
        dds = sw.get.deseq_dataset(adata, design)
    assert dds.obs_names.equals(adata.obs_names[~empty])
    np.testing.assert_array_equal(dds.obsm["design_matrix"], [[1, 0], [1, 1]] * 3)


def test_a_subset_keeps_the_factors_of_the_whole(samples):
    samples.var["highly_variable"] = np.arange(samples.n_vars) < 20
    view = samples[:10, samples.var["highly_variable"]]
    dds = sw.get.deseq_dataset(view, "~group")
    assert view.is_view
    np.testing.assert_array_equal(dds.X, samples.X[:10, :20])
    np.testing.assert_array_equal(dds.obs["size_factors"], samples.obs["wrench_size_factor"][:10])


def test_reads_backed_and_lazy_files(samples, tmp_path):
    pytest.importorskip("xarray")
    path = tmp_path / "samples.h5ad"
    samples.write_h5ad(path)
    for adata in (ad.read_h5ad(path, backed="r"), ad.experimental.read_lazy(path)):
        dds = sw.get.deseq_dataset(adata, "~group")
        np.testing.assert_array_equal(dds.X, samples.X)
        np.testing.assert_array_equal(dds.obs["size_factors"], samples.obs["wrench_size_factor"])


def test_rounds_counts_that_were_declared_fractional():
    adata = ad.AnnData(np.array([[0.6, 2.4], [3.0, 1.9], [1.2, 5.0]]))
    sw.pp.size_factors(adata, method="total", allow_fractional=True)
    np.testing.assert_array_equal(sw.get.deseq_dataset(adata, "~1").X, [[1, 2], [3, 2], [1, 5]])


def test_refusals_name_the_cause(samples, monkeypatch):
    with pytest.raises(KeyError, match=r"Call `sw\.pp\.size_factors`"):
        sw.get.deseq_dataset(samples, "~group", key="absent")
    with pytest.raises(TypeError, match="'control_genes' would have no effect"):
        sw.get.deseq_dataset(samples, "~group", control_genes=["gene_0"])
    samples.obs.loc["cell_3", "wrench_size_factor"] = np.nan
    with pytest.raises(ValueError, match="not a positive number for 'cell_3'"):
        sw.get.deseq_dataset(samples, "~group")
    samples.var_names = ["twin", "twin", *samples.var_names[2:]]
    with pytest.raises(ValueError, match=r"'twin'.*var_names_make_unique"):
        sw.get.deseq_dataset(samples, "~group")
    monkeypatch.setattr(_deseq_dataset, "MAX_ENTRIES", 100)
    with pytest.raises(ValueError, match=r"scanpy\.get\.aggregate"):
        sw.get.deseq_dataset(samples, "~group")


def test_the_variance_stabilizing_transform_keeps_our_factors():
    samples = sw.datasets.simulate(8, 100, groups=2, depth=50_000)
    samples.obs["load"] = np.linspace(1, 9, 8)
    sw.pp.size_factors(samples, method="load", load="load")
    dds = sw.get.deseq_dataset(samples, "~group", quiet=True, n_cpus=1, fit_type="mean")
    dds.vst()
    np.testing.assert_allclose(dds.vst_transform(dds.X), dds.layers["vst_counts"])
    np.testing.assert_allclose(dds.vst_transform(dds.X[[5, 2]]), dds.layers["vst_counts"][[5, 2]])
    np.testing.assert_allclose(dds.vst_transform(2 * dds.X, 2 * dds.obs["size_factors"]), dds.layers["vst_counts"])
    with pytest.raises(ValueError, match="size_factors="):
        dds.vst_transform(2 * dds.X)
