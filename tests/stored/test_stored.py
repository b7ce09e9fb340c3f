"""What any release stored must open whole, and plot, in every later one."""

from functools import cache
from pathlib import Path

import anndata as ad
import matplotlib.pyplot as plt
import numpy as np
import pytest
import scanpy as sc
from helpers import dense

import sc_wrench as sw

PLOTS = [
    *("size_factors", "fold_change_bias", "pseudocount_bias", "spike_in_trend"),
    *("compare_methods", "agreement", "relative_shift"),
]


@cache
def read(release):
    return ad.read_h5ad(Path(__file__).with_name(f"{release}.h5ad"))


@pytest.fixture(params=["0.1.0", "format-2", "0.2.0", "0.3.0"])
def stored(request):
    return read(request.param).copy()


def test_its_regression_still_predicts(stored):
    query = ad.AnnData(stored.layers["counts"], stored.obs[[]], stored.var[[]])[:, ::-1].copy()
    sw.tl.predict(query, stored)
    np.testing.assert_allclose(query.obs["relative_shift_prediction"], stored.obs["outcome"], atol=0.1)


def test_its_factors_still_reach_pydeseq2(stored):
    pytest.importorskip("pydeseq2")
    dataset = sw.get.deseq_dataset(stored, "~ outcome")
    np.testing.assert_array_equal(dataset.obs["size_factors"], stored.obs["wrench_size_factor"])
    np.testing.assert_array_equal(dataset.X, dense(stored.layers["counts"]))


@pytest.mark.parametrize("stored", ["0.1.0", "0.2.0", "0.3.0"], indirect=True)
@pytest.mark.parametrize("plot", PLOTS)
def test_it_plots(stored, plot):
    getattr(sw.pl, plot)(stored, show=False)
    figure = plt.gcf()
    figure.canvas.draw()
    plt.close(figure)
    assert any(ax.has_data() for ax in figure.axes)


def test_its_record_still_explains_and_guards_the_matrix(stored):
    counts, record = dense(stored.layers["counts"]), stored.uns["wrench"]
    divisors = stored.obs["wrench_size_factor"].to_numpy() / record["scale"]
    np.testing.assert_allclose(dense(stored.X), counts / divisors[:, None], rtol=1e-6)
    assert stored.uns["published"]["groups"].index.tolist() == ["CD4/8", "_$x$"]
    with pytest.raises(ValueError, match="already normalized"):
        sw.pp.normalize(stored, allow_fractional=True)
    sw.pp.normalize(stored, layer="counts")
    np.testing.assert_array_equal(dense(stored.layers["counts"]), counts)


@pytest.mark.parametrize("stored", ["0.1.0", "0.3.0"], indirect=True)
def test_it_survives_zarr(stored, tmp_path):
    with ad.settings.override(allow_write_nullable_strings=True):  # older anndata, on a file from pandas 3
        stored.write_zarr(tmp_path / "again.zarr")
    again = ad.read_zarr(tmp_path / "again.zarr")
    assert set(again.uns) == set(stored.uns)
    sw.pp.normalize(again, layer="counts")
    np.testing.assert_array_equal(dense(again.layers["counts"]), dense(stored.layers["counts"]))


@pytest.mark.parametrize("stored", ["format-2", "0.2.0", "0.3.0"], indirect=True)
def test_it_still_applies_its_models_and_gives_its_tables(stored):
    query = ad.AnnData(stored.layers["counts"], stored.obs[["group", "outcome"]], stored.var[[]])[:5].copy()
    sw.pp.size_factors(query, fitted_on=stored)
    np.testing.assert_allclose(query.obs["wrench_size_factor"], stored.obs["wrench_size_factor"][:5], rtol=1e-4)
    sw.tl.predict(query, stored, key="classes")
    assert query.obs["classes_prediction"].between(0, 1).all()
    assert sw.get.differential(stored)["adjusted_p_value"].lt(0.1).any()
    assert sw.get.composition_ratio(stored, "_$x$", "CD4/8", key="along")["standard_error"] > 0
    assert sw.pl.differential(stored, show=False) is not None


@pytest.mark.parametrize("stored", ["0.3.0"], indirect=True)
def test_format_3_still_gives_its_logarithms_markers_and_ranks(stored):
    query = ad.AnnData(stored.layers["counts"], stored.obs[[]], stored.var[[]])[:5].copy()
    sw.pp.normalize(query, fitted_on=stored, log=True, key_added="logged")
    np.testing.assert_allclose(dense(query.X), dense(stored.layers["logged"][:5]), rtol=1e-4)
    assert sc.get.rank_genes_groups_df(stored, "CD4/8", key="wrench_markers")["pvals_adj"].lt(0.05).any()
    assert set(sw.get.differential(stored, key="families")["contrast"]) == {"a/b", "any"}
