"""Files as other programs write them."""

import os
from pathlib import Path

import anndata as ad
import dask.array as da
import numpy as np
import pandas as pd
import pytest
import scanpy as sc
from helpers import dense, factors, state

import sc_wrench as sw


@pytest.mark.parametrize("name", ["feature_types", "feature_type", "Feature Type"])
@pytest.mark.parametrize(
    ("genes", "others"),
    [
        (["Gene Expression"], ["Antibody Capture", "CRISPR Guide Capture"]),
        (["GEX"], ["ADT"]),
        (["rna"], ["something new"]),
        (["protein_coding", "lncRNA", None], ["Antibody Capture"]),
        (["protein_coding", "lncRNA"], ["IG_V_gene"]),
        (["Antibody Capture"], ["Antibody Capture"]),
    ],
)
def test_only_genes_set_the_scale(adata, name, genes, others):
    adata.var[name] = pd.Categorical([*np.resize(np.array(genes, object), 280), *np.resize(others, 20)])
    sw.pp.size_factors(adata, method="total")
    n_used = 300 if others in (["IG_V_gene"], genes) else 280
    np.testing.assert_array_equal(adata.obs["wrench_depth"], dense(adata.X)[:, :n_used].sum(axis=1))


@pytest.mark.parametrize("flavor", ["seurat", "cell_ranger"])
@pytest.mark.filterwarnings("ignore:`n_top_genes`")
def test_a_panel_is_told_from_a_selection_of_variable_genes(adata, flavor):
    logged = sc.pp.log1p(adata, copy=True)
    adata.var = sc.pp.highly_variable_genes(logged, n_top_genes=100, flavor=flavor, inplace=False)
    with pytest.raises(ValueError, match="highly variable"):
        sw.pp.size_factors(adata[:, adata.var["highly_variable"]].copy())
    adata.var = sc.pp.highly_variable_genes(logged, n_top_genes=2000, flavor=flavor, inplace=False)
    panel = adata[:, adata.var["highly_variable"]].copy()
    sw.pp.size_factors(panel)
    np.testing.assert_array_equal(panel.obs["wrench_size_factor"], factors(panel.X))


@pytest.mark.parametrize("unit", [1, 100, 1e6, 37])
@pytest.mark.parametrize("n_samples", [3, 200])
@pytest.mark.parametrize("allow_fractional", [False, True])
def test_shares_are_refused_in_any_unit(adata, unit, n_samples, allow_fractional):
    counts = dense(adata.X)[:n_samples]
    with pytest.raises(ValueError, match=r"are shares.*not counts") as caught:
        factors(unit * counts / counts.sum(axis=1, keepdims=True), allow_fractional=allow_fractional)
    assert "allow_fractional" not in str(caught.value)


@pytest.mark.parametrize("unit", [0.01, 1, 1e4])
@pytest.mark.parametrize("site", [None, "Stool"])
def test_metaphlan_is_refused(unit, site):
    if "SC_WRENCH_DATA" not in os.environ:
        pytest.skip("SC_WRENCH_DATA does not name a folder of real data")
    table = pd.read_csv(
        Path(os.environ["SC_WRENCH_DATA"]) / "tables/hmp_metaphlan.txt", sep="\t", index_col=0, dtype=str
    )
    shares = (table if site is None else table.loc[:, table.loc["STSite"] == site]).iloc[4:].T.to_numpy(float)
    for kept in (shares, shares[:, (shares > 0).mean(axis=0) > 0.3]):
        with pytest.raises(ValueError, match="are shares"):
            factors(kept * unit, allow_fractional=True)


@pytest.mark.parametrize("n_samples", [2, 6, 100])
def test_fractional_counts_of_nearly_one_depth_are_no_shares(n_samples):
    counts = np.random.default_rng(0).gamma(50, 1, (n_samples, 500))
    assert factors(counts, allow_fractional=True, method="total").min() > 0.9


@pytest.mark.parametrize("name", ["bulk_seqc_rat_tox", "zebrafish_ercc", "gierlinski2015_yeast", "pickrell2010_lcl"])
def test_real_tables_with_genes_in_rows(real_data, name):
    with pytest.raises(ValueError, match=r"adata\.T"):
        sw.pp.size_factors(ad.AnnData(real_data(name).X.T), method="tmm")


@pytest.mark.filterwarnings("ignore:.*had no counts")
@pytest.mark.parametrize("name", ["citeseq_adt_kotliarov2020", "zhao2021_glioblastoma", "vandeputte2021_daily"])
def test_many_cells_of_a_few_real_features_are_not_transposed(real_data, name):
    counts = real_data(name).X
    for columns in (slice(6), slice(30), np.argsort(-dense(counts).sum(axis=0))[1:7]):
        assert factors(counts[:, columns], method="total").min() > 0


@pytest.mark.filterwarnings("ignore:.*had no counts")
@pytest.mark.parametrize("storage", [np.array, da.from_array])
def test_genes_in_rows(storage):
    table = ad.AnnData(storage(dense(sw.datasets.simulate(6, 3000, groups=2, depth=1e6).X).T))
    with pytest.raises(ValueError, match=r"adata\.T.*mask_var"):
        sw.pp.size_factors(table)
    sw.pp.size_factors(table, mask_var=np.ones(6, bool))


@pytest.mark.parametrize("name", ["mouse_diet", "combo_bmi", "scd14_hiv", "vandeputte2017_genus", "pbmc3k"])
def test_real_tables_that_their_names_give_away(real_data, name):
    with pytest.raises(ValueError, match=r"adata\.T"):
        sw.pp.normalize(real_data(name).T)


@pytest.mark.filterwarnings("error::UserWarning")
def test_taxa_in_rows(adata):
    adata.obs = adata.obs.assign(species="mouse", family="A", **{"class": "neuron"})
    adata.obs_names = [f"Salmonella_{number}" for number in range(adata.n_obs)]
    sw.pp.size_factors(adata, method="total")
    adata.obs["Phylum"] = "Firmicutes"
    with pytest.raises(ValueError, match=r"'Phylum'.*adata\.T"):
        sw.pp.size_factors(adata)
    rng = np.random.default_rng(0)
    with pytest.warns(UserWarning, match=r"adata\.T"):
        factors(1 + rng.poisson(rng.lognormal(3, 2.5, (90, 1)) * rng.lognormal(0, 0.5, (90, 60))), method="total")


@pytest.mark.parametrize(("name", "more"), [("last", 0), ("Total reads", 50)])
def test_a_total_among_the_features(adata, name, more):
    counts = dense(adata.X)
    table = ad.AnnData(np.column_stack([counts, counts.sum(axis=1) + more]), adata.obs)
    table.var_names = [*adata.var_names, name]
    with pytest.raises(ValueError, match=f"'{name}' is the sum of the others"):
        sw.pp.size_factors(table)


@pytest.mark.parametrize(
    "name",
    [
        *("Blank-1", "BLANK_0006", "NegControlProbe_00001", "NegControlCodeword_0500", "UnassignedCodeword_0003"),
        *("antisense_PROKR2", "NegPrb10", "Negative4", "SystemControl12", "__no_feature", "N_multimapping"),
    ],
)
def test_control_probes_do_not_set_the_scale(adata, name):
    adata.var_names = [name, "blanks", "NEGR1", *adata.var_names[3:]]
    adata.var["feature_types"] = ["Gene Expression"] * 299 + ["Negative Control Probe"]
    sw.pp.size_factors(adata, method="total")
    np.testing.assert_array_equal(adata.obs["wrench_depth"], dense(adata.X)[:, 1:-1].sum(axis=1))


def test_a_data_frame(adata):
    with pytest.raises(TypeError, match="Expected an AnnData, got DataFrame"):
        sw.pp.normalize(adata.to_df())


@pytest.mark.parametrize("genes", [slice(None), slice(50, None)])
@pytest.mark.parametrize("allow_fractional", [False, True])
def test_counts_only_in_raw(adata, genes, allow_fractional):
    adata.raw = adata.copy()
    sc.pp.normalize_total(adata)
    sc.pp.log1p(adata)
    adata = adata[:, genes].copy()
    with pytest.raises(ValueError, match="use_raw=True") as caught:
        sw.pp.normalize(adata, allow_fractional=allow_fractional)
    assert "allow_fractional" not in str(caught.value)
    sw.pp.normalize(adata, use_raw=True)


@pytest.mark.filterwarnings("error::UserWarning")
def test_an_earlier_normalization_in_raw(adata):
    adata.raw = adata.copy()
    sw.pp.normalize(adata)
    sc.pp.log1p(adata)
    adata.raw = adata.copy()
    before = state(adata)
    with pytest.raises(UserWarning, match=r"earlier normalization.*adata\.raw = adata"):
        sw.pp.normalize(adata, layer="counts")
    assert state(adata) == before
    sw.pp.normalize(adata, layer="counts", out_layer="N")
