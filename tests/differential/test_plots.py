"""The lists, heat maps and samples that `pl.differential` draws."""

import anndata as ad
import numpy as np
import pytest
from differential.studies import B_OVER_A, cells, results, study

import sc_wrench as sw


def test_a_few_features_are_listed_by_name_with_their_intervals():
    adata = study(n_features=12, changed=0.2)
    adata.var["species"] = [f"_$Faecalibacterium$ prausnitzii [ref_mOTU_v2_{number:04}]" for number in range(12)]
    table = results(adata).sort_values("log2_fold_change", ascending=False)
    ax = sw.pl.differential(adata, names="species", show=False)
    ax.figure.canvas.draw()
    assert [text.get_text().replace("\\", "") for text in ax.get_yticklabels()] == table["species"].tolist()
    np.testing.assert_allclose(np.array(ax.collections[1].get_segments())[:, :, 0], table[["low", "high"]])


def test_a_heat_map_has_a_column_for_each_contrast_and_type():
    adata = cells()
    sw.tl.differential(adata, "~ donor + condition", {"$x$": B_OVER_A, "any": "donor"}, sample="sample", by="type")
    ax = sw.pl.differential(adata, kind="heatmap", features=["3", "40"], show=False)
    ax.figure.canvas.draw()
    table = sw.get.differential(adata).query("feature == '3'")
    np.testing.assert_allclose(ax.images[0].get_array()[0], table["log2_fold_change"])
    assert ax.collections[0].get_offsets().tolist() == [[1, 0]]
    assert len(sw.pl.differential(adata, show=False)) == 4


def test_chosen_features_are_shown_in_each_sample_with_donors_joined(tmp_path):
    adata = cells()
    adata.obs["one"] = 1.0
    sw.tl.differential(adata, "~ donor + condition", B_OVER_A, sample="sample", by="type", size_factors="one")
    sw.pp.normalize(adata, log=True)
    adata.write_h5ad(tmp_path / "cells.h5ad")
    adata = ad.read_h5ad(tmp_path / "cells.h5ad")
    ax = sw.pl.differential(adata, "CD4/8 T", features="3", show=False)
    chosen = adata[adata.obs["type"] == "CD4/8 T", "3"]
    sums = chosen.to_df("counts")["3"].groupby([chosen.obs["donor"], chosen.obs["condition"]], observed=True).sum()
    np.testing.assert_allclose([line.get_ydata() for line in ax.lines], sums.to_numpy().reshape(3, 2))
    with pytest.raises(ValueError, match="have changed"):
        sw.pl.differential(adata[1:], features="3")
    with pytest.raises(KeyError, match="no feature 'CD3E'"):
        sw.pl.differential(adata, features=["CD3E"])


def test_a_genus_is_shown_as_the_sum_of_its_members():
    adata = study(n_features=30)
    adata.var["genus"] = np.repeat(list("ABCDEF"), 5)
    sw.tl.differential(adata, "~ condition", B_OVER_A, rank="genus", size_factors="size")
    size = adata.obs["size"] / np.exp(np.log(adata.obs["size"]).mean())
    ax = sw.pl.differential(adata, features="B", show=False)
    np.testing.assert_allclose(ax.collections[0].get_offsets()[:, 1], adata.X[:, 5:10].sum(axis=1) / size)
