"""Every storage gives what CSR in memory gives."""

import subprocess
import sys
from collections.abc import Mapping
from unittest import mock

import anndata as ad
import dask.array as da
import numpy as np
import pandas as pd
import pytest
import scanpy as sc
import scipy.sparse as sp
from beyond_memory import storages
from beyond_memory.storages import ON_DASK, ON_DISK, around, backed, chunked, factors, lazy, stored_as, write
from hypothesis import given
from hypothesis import strategies as st

import sc_wrench as sw
from sc_wrench._counts import Counts
from sc_wrench._estimators._table import METHODS

pytestmark = pytest.mark.filterwarnings("ignore:5 cells")
FEW = ["backed-h5ad-csr", "lazy-zarr-csr", "dask-tiles-dense"]


@pytest.fixture(scope="module")
def in_memory(atlas):
    results = {groupby: atlas.copy() for groupby in ("group", None)}
    for groupby, adata in results.items():
        sw.pp.size_factors(adata, groupby)
    return results


@pytest.fixture(scope="module")
def small_folder(tmp_path_factory):
    return tmp_path_factory.mktemp("small")


@pytest.mark.parametrize("storage", ON_DISK + ON_DASK)
def test_default_method(atlas, in_memory, storage, tmp_path):
    adata = stored_as(storage, atlas, tmp_path)
    before = storages.contents(tmp_path)
    for groupby, expected in in_memory.items():
        np.testing.assert_allclose(factors(adata, groupby), expected.obs["wrench_size_factor"], rtol=1e-6)
    assert np.asarray(adata.obs["wrench_group"]).tolist() == in_memory[None].obs["wrench_group"].tolist()
    assert storages.contents(tmp_path) == before


@pytest.mark.parametrize("storage", FEW)
@pytest.mark.parametrize("method", [name for name, method in METHODS.items() if method.streams and name != "load"])
def test_streaming_methods(small, method, storage, small_folder):
    adata = stored_as(storage, small, small_folder)
    for groupby in ("group", None):
        expected = factors(small.copy(), groupby, method=method)
        np.testing.assert_allclose(factors(adata, groupby, method=method), expected, rtol=1e-6)


def assert_same(found, expected):
    if isinstance(expected, Mapping):
        assert found.keys() == expected.keys()
        for key in expected:
            assert_same(found[key], expected[key])
    elif isinstance(expected, pd.DataFrame):
        pd.testing.assert_frame_equal(found, expected, rtol=1e-6, atol=1e-6)
    elif np.asarray(expected).dtype.kind == "f":
        np.testing.assert_allclose(found, expected, rtol=1e-6, atol=1e-6)
    else:
        np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize("storage", FEW)
@pytest.mark.parametrize("tool", ["compare_methods", "fold_change_bias", "pseudocount_bias", "spike_in_trend"])
def test_diagnostics_and_their_plots(small, tool, storage, small_folder):
    expected, adata = small.copy(), stored_as(storage, small, small_folder)
    streaming = {"methods": ["robust", "w2", "tmm", "poscounts", "css"]} if tool == "compare_methods" else {}
    for each in (expected, adata):
        sw.pp.size_factors(each, "group")
        getattr(sw.tl, tool)(each, **streaming)
    assert_same(adata.uns[f"wrench_{tool}"], expected.uns[f"wrench_{tool}"])
    if storage.startswith("lazy"):
        assert getattr(sw.pl, tool)(adata, show=False) is not None


@pytest.mark.parametrize("storage", [name for name in ON_DISK if name.startswith("lazy")] + ON_DASK)
def test_normalize_is_lazy_and_feeds_scanpy(small, storage, small_folder):
    expected, adata = small.copy(), stored_as(storage, small, small_folder)
    before = storages.contents(small_folder)
    for each in (expected, adata):
        sw.pp.normalize(each, "group", target_sum=1e4)
        sc.pp.log1p(each)
    assert isinstance(adata.X, da.Array)
    assert isinstance(adata.layers["counts"], da.Array)
    assert adata.X.dtype == np.float32
    np.testing.assert_allclose(to_dense(adata.X), expected.X.toarray(), rtol=2e-6)
    np.testing.assert_array_equal(to_dense(adata.layers["counts"]), small.X.toarray())
    assert storages.contents(small_folder) == before


def to_dense(matrix):
    meta = np.empty((0, 0), matrix.dtype)
    return matrix.map_blocks(lambda chunk: sp.csr_array(chunk).toarray(), meta=meta).compute()


def test_a_lazy_result_can_be_saved_reopened_and_normalized_again(small, tmp_path):
    adata = lazy(write(small, tmp_path / "counts.zarr"))
    sw.pp.normalize(adata, "group")
    first = np.asarray(adata.obs["wrench_size_factor"])
    adata.obs, adata.var = adata.obs.to_memory(), adata.var.to_memory()
    adata.write_zarr(tmp_path / "normalized.zarr")
    reopened = lazy(tmp_path / "normalized.zarr")
    with pytest.raises(ValueError, match="already normalized"):
        sw.pp.normalize(reopened)
    sw.tl.fold_change_bias(reopened)
    sw.pp.normalize(reopened, "group", layer="counts")
    np.testing.assert_allclose(reopened.obs["wrench_size_factor"], first)
    np.testing.assert_allclose(to_dense(reopened.X), small.X.toarray() / first[:, None], rtol=1e-6)


@pytest.mark.parametrize("changed", [False, True])
def test_a_lazy_layer_of_counts_is_compared_to_the_last_entry(small, changed):
    other = small.copy()
    other.X.data[-1] += changed
    adata = chunked(small, sp.csr_matrix, split_genes=True)
    adata.layers["counts"] = chunked(other, np.array, split_genes=True).X
    if changed:
        with pytest.raises(ValueError, match="holds other values"):
            sw.pp.normalize(adata)
    else:
        sw.pp.normalize(adata)
        np.testing.assert_array_equal(to_dense(adata.layers["counts"]), small.X.toarray())


def test_lazy_subsets_and_concatenations(small, small_folder):
    cells = np.arange(small.n_obs) % 3 > 0
    adata = stored_as("lazy-zarr-csr", small, small_folder)
    with pytest.warns(UserWarning, match="view"):
        found = factors(adata[cells, 5:], "group")
    np.testing.assert_allclose(found, factors(small[cells, 5:].copy(), "group"), rtol=1e-6)
    both = ad.concat([adata, stored_as("lazy-h5ad-csr", small, small_folder)], index_unique="-")
    expected = factors(ad.concat([small, small], index_unique="-"), "group")
    np.testing.assert_allclose(factors(both, "group"), expected, rtol=1e-6)


@pytest.mark.parametrize("suffix", ["h5ad", "zarr"])
@pytest.mark.parametrize("chunks", [(64, 50), (400, 7), (3, 128)])
def test_dense_tiles_on_disk(small, suffix, chunks, tmp_path, monkeypatch):
    monkeypatch.setattr("sc_wrench._counts._storage.DISK_BLOCK_ENTRIES", 2**12)
    filled = small[small.X.getnnz(axis=1) > 0]
    chunks = (min(chunks[0], filled.n_obs), chunks[1])
    adata = backed(write(filled, tmp_path / f"dense.{suffix}", np.array, chunks=chunks))
    np.testing.assert_allclose(factors(adata, "group"), factors(filled.copy(), "group"), rtol=1e-6)


@pytest.mark.parametrize("reopen", [backed, lazy])
def test_stored_zeros_are_not_taken_for_damage(small, reopen, tmp_path):
    adata = small.copy()
    adata.X.data[adata.X.indptr[20] : adata.X.indptr[60]] = 0
    np.testing.assert_allclose(factors(reopen(write(adata, tmp_path / "zeros.zarr"))), factors(adata), rtol=1e-6)


def add_by_group(block, total, codes):
    np.add.at(total, codes, block.to_scipy(total.shape[1]).toarray())


def cuts(length):
    return st.lists(st.integers(0, length), max_size=5).map(
        lambda at: tuple(np.diff([0, *sorted(at), length]).tolist())
    )


@given(cuts(30), cuts(12), st.sets(st.integers(0, 29), min_size=1), st.sampled_from([3, 500]))
def test_passes_match_numpy_for_any_chunks_and_cells(cell_chunks, gene_chunks, chosen, n_groups):
    dense = np.random.default_rng(0).poisson(0.7, (30, 12))
    cells, genes = np.array(sorted(chosen)), np.arange(12) != 4
    counts = Counts(da.from_array(dense, chunks=(cell_chunks, gene_chunks)), genes).take(cells)
    expected = np.zeros((n_groups, 11))
    np.add.at(expected, cells % 3, dense[cells][:, genes])
    np.testing.assert_array_equal(counts.sum(add_by_group, expected.shape, cells % 3), expected)
    np.testing.assert_array_equal(counts.load().matrix.toarray(), dense[cells][:, genes])


def test_memory_and_backed_files_need_no_dask(small, tmp_path):
    script = """
import sys
sys.modules.update(dask=None, distributed=None, xarray=None)
import anndata as ad, numpy as np, sc_wrench as sw
found = []
for backed in (None, "r"):
    adata = ad.read_h5ad(sys.argv[1], backed=backed)
    sw.pp.size_factors(adata, "group")
    found.append(adata.obs["wrench_size_factor"])
np.save(sys.argv[2], found)
"""
    subprocess.run([sys.executable, "-c", script, write(small, tmp_path / "a.h5ad"), tmp_path / "a.npy"], check=True)
    expected = factors(around(small.X, small), "group")
    np.testing.assert_allclose(np.load(tmp_path / "a.npy"), [expected, expected], rtol=1e-6)


@given(st.integers(0, 99), st.sets(st.integers(0, 699), min_size=1), st.sampled_from(["f4", "f8", "u1", "i8", "?"]))
def test_csc_in_many_bands_is_read_as_scipy_reads_it(seed, chosen, dtype):
    matrix = sp.csc_array(np.random.default_rng(seed).poisson([0, 0.02, 1, 9], (700, 4)).astype(dtype))
    rows = np.array(sorted(chosen))
    with mock.patch("sc_wrench._counts._storage.BLOCK_ENTRIES", 1):
        counts = Counts(matrix)
    np.testing.assert_array_equal(counts.take(rows).load().matrix.toarray(), matrix.toarray()[rows])
