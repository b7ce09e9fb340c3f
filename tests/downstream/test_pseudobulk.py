import anndata as ad
import numpy as np
import pytest
import scanpy as sc
import scipy.sparse as sp

import sc_wrench as sw

METHODS = ["robust", "w2", "tmm", "total"]


@pytest.fixture(scope="module")
def cells():
    """Eight donors in two conditions; only the first six have cells of the rare type."""
    adata = sw.datasets.simulate(1600, 800, groups=2, changed=0.3, up=0.9)
    position = np.arange(adata.n_obs)
    adata.obs["donor"] = [f"donor_{i % 8}" for i in position]
    adata.obs["cell_type"] = np.where((position % 8 < 6) & (position < 400), "CD4/8", "B")
    adata.strings_to_categoricals()
    return adata


def log2_ratios(cells, samples):
    """The second condition over the first: the true composition factors of cells, and those estimated from sums."""
    truth = np.log2(cells.obs["true_composition_factor"]).groupby(cells.obs["group"], observed=True).mean()
    ours = np.log2(samples.obs["wrench_composition_factor"]).groupby(samples.obs["group"], observed=True).mean()
    return truth["group_1"] - truth["group_0"], ours["group_1"] - ours["group_0"]


@pytest.mark.parametrize("groupby", ["group", None])
def test_scanpy_sums_recover_the_composition(cells, groupby):
    samples = sc.get.aggregate(cells, ["donor", "group"], "sum")
    sums = samples.layers["sum"].copy()
    sw.pp.normalize(samples, groupby, layer="sum")
    truth, ours = log2_ratios(cells, samples)
    assert truth < -0.5
    assert ours == pytest.approx(truth, abs=0.05)
    np.testing.assert_array_equal(samples.layers["sum_counts"], sums)
    np.testing.assert_allclose(samples.layers["sum"], sums / samples.obs[["wrench_size_factor"]].to_numpy(), rtol=1e-6)


def test_scanpy_sums_are_pointed_to(cells):
    with pytest.raises(ValueError, match=r"layer=.*'sum'"):
        sw.pp.size_factors(sc.get.aggregate(cells, "donor", "sum"))


def test_sums_of_normalized_cells_are_refused(cells):
    normalized = sw.pp.normalize(cells, method="total", copy=True)
    with pytest.raises(ValueError, match="not raw counts"):
        sw.pp.size_factors(sc.get.aggregate(normalized, "donor", "sum"), layer="sum")


@pytest.mark.parametrize("method", METHODS)
def test_decoupler_rows_without_cells_change_nothing(cells, method):
    samples = pytest.importorskip("decoupler").pp.pseudobulk(cells.copy(), "donor", "cell_type")
    empty = samples.X.sum(axis=1) == 0
    assert empty.sum() == 2
    without = ad.AnnData(sp.csr_matrix(samples.X[~empty]), obs=samples.obs[~empty].copy())
    sw.pp.normalize(without, ["cell_type", "group"], method=method)
    with pytest.warns(UserWarning, match="2 cells"):
        sw.pp.normalize(samples, ["cell_type", "group"], method=method)
    np.testing.assert_allclose(samples.X[~empty], without.X.toarray(), rtol=1e-6)
    assert not samples.X[empty].any()
    assert (samples.obs["wrench_size_factor"][empty] == 1).all()
