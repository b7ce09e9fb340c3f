"""A matrix is replaced only if every row can be had again, and then it is not refused."""

import anndata as ad
import dask.array as da
import numpy as np
import pytest
import scanpy as sc
import scipy.sparse as sp
from helpers import dense, factors, state

import sc_wrench as sw
from sc_wrench._anndata.matrices import slots

pytestmark = pytest.mark.filterwarnings("ignore:zero-centering")


def on_dask(matrix, height=64):
    return da.from_array(sp.csr_matrix(matrix), chunks=(height, -1), asarray=False)


@pytest.mark.parametrize("storage", [sp.csr_matrix, sp.csc_matrix, dense])
@pytest.mark.parametrize("scaled", [False, True])
@pytest.mark.parametrize("uns_merge", [None, "first"])
def test_raw_cells_concatenated_to_normalized_ones(adata, other, storage, scaled, uns_merge):
    counts = np.vstack([dense(adata.X), dense(other.X)])
    adata.X, other.X = storage(adata.X), storage(other.X)
    sw.pp.normalize(adata)
    sc.pp.log1p(adata)
    if scaled:
        sc.pp.scale(adata)
    both = ad.concat([adata, other], join="outer", uns_merge=uns_merge)
    before = state(both)
    for arguments in ({}, {"layer": "counts"}, {"layer": "counts", "out_layer": "N"}, {"allow_fractional": True}):
        with pytest.raises(
            ValueError, match=r"10 cells or samples \('other_cell_0.*batch.layers\['counts'\] = batch.X.copy"
        ):
            sw.pp.normalize(both, **arguments)
        assert state(both) == before
    other.layers["counts"] = other.X.copy()
    both = ad.concat([adata, other], join="outer", uns_merge=uns_merge)
    sw.pp.normalize(both, layer="counts")
    np.testing.assert_allclose(dense(both.X), counts / factors(counts)[:, None], rtol=1e-5)


@pytest.mark.parametrize("storage", [sp.csr_matrix, sp.csc_matrix, dense, on_dask])
@pytest.mark.parametrize("edit", ["one more", "another gene", "fractions"])
def test_one_cell_with_other_counts_is_enough_to_refuse(adata, storage, edit):
    counts = dense(adata.X)
    values = np.log1p(counts / 1.7)
    values[131] = counts[131] * (np.linspace(0.5, 1, adata.n_vars) if edit == "fractions" else 1)
    values[131, np.argmin(counts[131]) if edit == "another gene" else np.argmax(counts[131])] += 1
    adata.X, adata.layers["counts"] = storage(values), on_dask(counts, 50) if storage is on_dask else adata.X
    with pytest.raises(ValueError, match=r"1 cell or sample \('cell_131'\).*nowhere else"):
        sw.pp.normalize(adata, layer="counts")
    adata.layers["kept"] = adata.X
    sw.pp.normalize(adata, layer="counts")


def test_counts_are_not_given_up_for_their_own_normalization(adata):
    adata.layers["counts"] = dense(adata.X) / 1.7
    with pytest.raises(ValueError, match="nowhere else"):
        sw.pp.normalize(adata, layer="counts", allow_fractional=True)


SCALINGS = {
    "centred": sc.pp.scale,
    "not centred": lambda a: sc.pp.scale(a, zero_center=False),
    "clipped": lambda a: sc.pp.scale(a, zero_center=False, max_value=2),
    "regressed": lambda a: sc.pp.regress_out(a, "true_size_factor"),
}


@pytest.mark.filterwarnings("error::UserWarning:sc_wrench")
@pytest.mark.parametrize("normalize", [sw.pp.normalize, sc.pp.normalize_total])
@pytest.mark.parametrize("scaling", SCALINGS)
@pytest.mark.parametrize("storage", [sp.csr_matrix, dense])
def test_what_scanpy_made_of_the_counts_is_replaced(adata, normalize, scaling, storage):
    adata.X = storage(adata.X)
    adata.layers["counts"] = adata.X.copy()
    normalize(adata)
    sc.pp.log1p(adata)
    adata = adata[:, 30:].copy()
    SCALINGS[scaling](adata)
    adata = adata[::-2].copy()
    sw.pp.normalize(adata, layer="counts")
    counts = dense(adata.layers["counts"])
    np.testing.assert_allclose(dense(adata.X), counts / factors(counts)[:, None], rtol=1e-5)


def test_batches_scaled_apart_are_replaced_though_var_is_gone(adata, other):
    for batch in (adata, other):
        sw.pp.normalize(batch, target_sum=1e4)
        sc.pp.log1p(batch)
        sc.pp.scale(batch, zero_center=False, max_value=10)
    both = ad.concat([adata, other])
    sw.pp.normalize(both, layer="counts")
    assert both.uns["wrench"]["groups"]["n_cells"].sum() == 210


def test_a_scaled_empty_cell_is_no_loss(adata):
    adata.X = dense(adata.X) * (np.arange(adata.n_obs) != 5)[:, None]
    for arguments in ({}, {"layer": "counts"}):
        with pytest.warns(UserWarning, match="1 cell"):
            sw.pp.normalize(adata, **arguments)
        assert not adata.X[5].any()
        sc.pp.scale(adata)


@pytest.mark.parametrize("lazy", ["X", "counts"])
def test_one_matrix_on_dask_and_one_in_memory(adata, lazy):
    counts, logged = adata.X, adata.X.log1p()
    adata.X, adata.layers["counts"] = (on_dask(logged), counts) if lazy == "X" else (logged, on_dask(counts))
    sw.pp.normalize(adata, layer="counts")
    np.testing.assert_allclose(adata.obs["wrench_size_factor"], factors(counts))


def test_a_layer_is_redone_in_its_place_without_a_record(adata):
    adata.layers["L"] = adata.X.copy()
    sw.pp.normalize(adata, layer="L")
    adata.uns.clear()
    sw.pp.normalize(adata, layer="L_counts")
    assert set(adata.layers) - {None} == {"L", "L_counts"}


@pytest.mark.parametrize(
    "arguments",
    [{"key_added": "sample"}, {"key_added": "gene", "mask_var": np.arange(300) > 0}]
    + [{"out_layer": name} for name in ("a/b", "", "..", 3)],
)
def test_names_that_would_overwrite_or_not_store(adata, arguments):
    adata.obs["sample_group"], adata.var["gene_used"] = "mine", "mine"
    before = state(adata)
    with pytest.raises(ValueError, match=r"would be overwritten|must be a name"):
        sw.pp.normalize(adata, **arguments)
    assert state(adata) == before


def test_a_diagnostic_does_not_overwrite_an_embedding(adata):
    adata.obsm["X_pca"] = np.ones((adata.n_obs, 2))
    with pytest.raises(ValueError, match="not ours"):
        sw.tl.pseudocount_bias(adata, key_added="X_pca")


def test_found_groups_can_serve_as_labels_and_be_found_again(adata):
    sw.pp.size_factors(adata, key_added="k")
    sw.pp.size_factors(adata, "k_group", key_added="k")
    assert "k_group" in adata.obs
    sw.pp.size_factors(adata, method="total", key_added="k")
    assert "k_group" not in adata.obs


@pytest.mark.parametrize("first", [{"method": "w2"}, {}])
@pytest.mark.parametrize("suffix", ["h5ad", "zarr"])
def test_a_lazy_result_is_replaced_whole(adata, first, suffix, tmp_path):
    sw.pp.size_factors(adata, **first)
    getattr(adata, f"write_{suffix}")(tmp_path / f"a.{suffix}")
    lazy = ad.experimental.read_lazy(tmp_path / f"a.{suffix}")
    for each in (adata, lazy):
        sw.pp.size_factors(each, "group")
    assert set(lazy.obs.columns) == set(adata.obs.columns)
    assert set(lazy.var.columns) == set(adata.var.columns)
    assert lazy.obs_names.tolist() == adata.obs_names.tolist()
    assert lazy.var_names.tolist() == adata.var_names.tolist()
    np.testing.assert_allclose(lazy.obs["wrench_size_factor"], adata.obs["wrench_size_factor"])


def test_a_layer_of_counts_that_differs_in_one_cell_is_not_taken_for_the_backup(adata):
    adata.X, adata.layers["counts"] = dense(adata.X), dense(adata.X)
    adata.X[5, 7] += 1
    before = state(adata)
    with pytest.raises(ValueError, match="holds other values"):
        sw.pp.normalize(adata)
    assert state(adata) == before


def test_an_interrupt_while_the_record_is_written_stores_nothing(adata):
    class Interrupted(dict):
        def update(self, entries):
            super().update(entries)
            raise KeyboardInterrupt

    adata.uns = Interrupted(adata.uns)
    before = state(adata)
    with pytest.raises(KeyboardInterrupt):
        sw.pp.normalize(adata)
    assert state(adata) == before


def test_an_interrupt_while_storing_stores_nothing(adata, monkeypatch):
    sw.pp.size_factors(adata, method="w2")
    before, put = state(adata), slots.put

    def interrupted(adata, slot, matrix):
        if slot == "X":
            raise KeyboardInterrupt
        put(adata, slot, matrix)

    monkeypatch.setattr(slots, "put", interrupted)
    with pytest.raises(KeyboardInterrupt):
        sw.pp.normalize(adata)
    assert state(adata) == before
