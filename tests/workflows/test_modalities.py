"""Each modality is normalized as it would be alone, in one AnnData or in a MuData."""

import anndata as ad
import numpy as np
import pytest
import scanpy as sc
import scipy.sparse as sp
from helpers import dense, state

import sc_wrench as sw

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


@pytest.fixture
def parts():
    rna = sw.datasets.simulate(120, 200, groups=2, depth=1500, n_spike_ins=5, rng=3)
    protein = sw.datasets.simulate(120, 20, groups=2, depth=4000, n_spike_ins=0, rng=4)
    protein.var_names, protein.obs = "adt_" + protein.var_names, rna.obs.copy()
    rna.var["feature_types"], protein.var["feature_types"] = "Gene Expression", "Antibody Capture"
    return {"rna": rna, "protein": protein}


def joined(parts):
    both = ad.concat(list(parts.values()), axis=1, merge="same")
    return both[:, np.random.default_rng(0).permutation(both.n_vars)].copy()


def assert_as_alone(both, parts, **options):
    for part in parts.values():
        alone = sw.pp.normalize(
            part[:, both.var_names[both.var_names.isin(part.var_names)]].copy(), copy=True, **options
        )
        np.testing.assert_allclose(dense(both[:, alone.var_names].X), dense(alone.X), rtol=1e-4)


def lazily(matrix):
    import dask.array as da

    return da.from_array(dense(matrix), (50, 90))


@pytest.mark.parametrize("convert", [sp.csr_matrix, sp.csc_array, dense, lazily])
@pytest.mark.parametrize("options", [{"target_sum": 1e4, "method": "total"}, {"log": True, "groupby": "group"}])
def test_one_matrix(parts, convert, options):
    both = joined(parts)
    both.X = convert(both.X)
    sw.pp.normalize(both, **options)
    assert_as_alone(both, parts, **options)
    sw.pp.normalize(both, layer="counts", method="total")
    assert_as_alone(both, parts, method="total")


def test_stored_factors_wait_for_each_and_survive_a_file(parts, tmp_path):
    both = sw.pp.size_factors(joined(parts), "group", copy=True)
    both.write_h5ad(tmp_path / "a.h5ad")
    for arguments in ({}, {"size_factors": "wrench_size_factor"}):
        assert_as_alone(
            sw.pp.normalize(ad.read_h5ad(tmp_path / "a.h5ad"), copy=True, **arguments), parts, groupby="group"
        )


def test_names_tell_where_var_is_lost(parts):
    both = joined(parts)
    both.var = both.var[[]]
    assert_as_alone(sw.pp.normalize(both, copy=True), parts)


def test_normalizing_again_after_scaling(parts):
    both = sw.pp.normalize(joined(parts), copy=True)
    sc.pp.log1p(both)
    sc.pp.scale(both, zero_center=False)
    sw.pp.normalize(both, layer="counts")
    assert_as_alone(both, parts)


def test_new_cells_get_the_atlas_scale_in_each(parts):
    atlas = sw.pp.normalize(joined(parts), log=True, copy=True)
    query = sw.pp.normalize(joined(parts)[:9].copy(), log=True, fitted_on=atlas, key_added="new", copy=True)
    np.testing.assert_allclose(dense(query.X), dense(atlas[:9].X), rtol=1e-4)


@pytest.mark.parametrize("method", ["robust", "tmm", "spike_in"])
def test_sparse_guides_and_an_empty_modality(parts, method):
    both = joined(parts)
    guides = np.eye(3)[np.arange(120) % 3] * (np.arange(120) % 7)[:, None]
    kinds = {"feature_types": ["CRISPR Guide Capture"] * 3 + ["Custom"]}
    extra = ad.AnnData(sp.csr_matrix(np.column_stack([guides, np.zeros(120)])), both.obs, kinds)
    both = ad.concat([both, extra], axis=1, merge="same")
    both.X = dense(both.X) + 20 * both.var_names.str.startswith("ERCC")
    sw.pp.normalize(both, method=method)
    np.testing.assert_array_equal(both.obs["wrench_crispr_guide_capture_depth"], guides.sum(axis=1))
    assert np.isfinite(both.X).all()


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_a_mudata(parts):
    mudata = pytest.importorskip("mudata")
    mdata = mudata.MuData({name: ad.AnnData(part.X.copy(), part.obs[[]], part.var) for name, part in parts.items()})
    mdata.obs["group"] = parts["rna"].obs["group"]
    done = sw.pp.normalize(mdata, "group", log=True, copy=True)
    query = sw.pp.size_factors(mdata, fitted_on=done, copy=True)
    for name, part in parts.items():
        assert_as_alone(done[name], {name: part}, groupby="group", log=True)
        np.testing.assert_allclose(query[name].obs["wrench_depth"], done[name].obs["wrench_depth"])
    with pytest.raises(TypeError, match=r'mdata\["rna"\]'):
        sw.tl.compare_methods(mdata)
    mdata["protein"].X = np.log1p(dense(mdata["protein"].X))
    before = [state(part) for part in mdata.mod.values()]
    with pytest.raises(ValueError, match="modality 'protein'"):
        sw.pp.normalize(mdata, "group")
    assert [state(part) for part in mdata.mod.values()] == before


def test_real_antibodies(real_data):
    both = real_data("citeseq_malt10k")
    parts = {kind: both[:, both.var["feature_types"] == kind] for kind in both.var["feature_types"].unique()}
    assert_as_alone(sw.pp.normalize(both, log=True, copy=True), parts, log=True)
