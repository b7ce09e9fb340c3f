import anndata as ad
import numpy as np
import pytest
import scanpy as sc
from helpers import dense, state

import sc_wrench as sw


@pytest.fixture
def counts():
    return sw.datasets.simulate(200, 300, groups=2, depth=1500, n_spike_ins=10, rng=3)


def published(counts, genes=slice(None)):
    """Logs in X and counts in `.raw`, as from CELLxGENE; with fewer genes in X, as from Seurat."""
    adata = counts.copy()
    adata.raw = counts.copy()
    sc.pp.normalize_total(adata)
    sc.pp.log1p(adata)
    return adata[:, genes].copy()


@pytest.mark.parametrize("method", ["robust", "spike_in"])
@pytest.mark.parametrize("genes", [slice(None), slice(None, None, -1), slice(None, None, -3)])
def test_all_genes_of_raw_set_the_scale(counts, genes, method):
    adata = published(counts, genes)
    sw.pp.normalize(adata, use_raw=True, method=method)
    expected = sw.pp.normalize(counts, method=method, copy=True)[:, genes]
    np.testing.assert_allclose(dense(adata.X), dense(expected.X), rtol=1e-4)
    np.testing.assert_array_equal(adata.var["wrench_used"], expected.var["wrench_used"])
    np.testing.assert_array_equal(dense(adata.raw.X), dense(counts.X))
    np.testing.assert_array_equal(dense(adata.layers["counts"]), dense(counts[:, genes].X))
    assert "log1p" not in adata.uns


def test_backed(counts, tmp_path):
    published(counts, slice(50)).write_h5ad(tmp_path / "a.h5ad")
    adata = ad.read_h5ad(tmp_path / "a.h5ad", backed="r")
    sw.pp.size_factors(adata, use_raw=True)
    adata.file.close()
    sw.pp.size_factors(counts)
    np.testing.assert_allclose(adata.obs["wrench_size_factor"], counts.obs["wrench_size_factor"])


def test_later_calls_find_the_counts():
    counts = sw.datasets.simulate(8, 200, groups=2, depth=20_000)
    asked, remembered = published(counts), published(counts)
    sw.pp.normalize(remembered, use_raw=True)
    for adata, options in ((counts, {}), (asked, {"use_raw": True}), (remembered, {})):
        sw.tl.differential(adata, "~ group", ("group", "group_1", "group_0"), **options)
        assert sw.get.differential(adata).equals(sw.get.differential(counts))


def test_errors(counts):
    adata = published(counts)
    before = state(adata)
    with pytest.raises(ValueError, match="use_raw=True"):
        sw.pp.normalize(adata)
    with pytest.raises(ValueError, match="Pass one"):
        sw.pp.normalize(adata, use_raw=True, layer="counts")
    with pytest.raises(ValueError, match="raw` is None"):
        sw.pp.normalize(counts, use_raw=True)
    assert state(adata) == before
    adata.X = counts.X[::-1]
    with pytest.raises(ValueError, match="exist nowhere else"):
        sw.pp.normalize(adata, use_raw=True)
    adata.var_names = "new_" + adata.var_names
    with pytest.raises(ValueError, match="other genes"):
        sw.pp.size_factors(adata, use_raw=True)
