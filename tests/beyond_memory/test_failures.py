"""Damage, interrupts and refusals give a clear error and leave the AnnData as it was."""

import _thread
import os
from contextlib import contextmanager

import dask.array as da
import h5py
import numpy as np
import pytest
import scipy.sparse as sp
import zarr
from beyond_memory.storages import around, backed, chunked, contents, lazy, state, write

import sc_wrench as sw
from sc_wrench._counts import Counts
from sc_wrench._counts._storage import BackedCsrReader

pytestmark = pytest.mark.filterwarnings("ignore:5 cells")
both_ways = pytest.mark.parametrize("reopen", [backed, lazy])


@contextmanager
def refused(adata, error, match=None):
    before = state(adata)
    with pytest.raises(error, match=match):
        yield
    assert state(adata) == before


@pytest.mark.parametrize("kind", [sp.csr_matrix, sp.csc_matrix, np.array])
def test_hdf5_truncated_while_open(small, kind, tmp_path):
    path = write(small, tmp_path / "cut.h5ad", kind)
    adata = backed(path)
    os.truncate(path, path.stat().st_size // 2)
    with refused(adata, OSError, "truncated"):
        sw.pp.size_factors(adata)


def test_hdf5_truncated_after_read_lazy(atlas, tmp_path):
    path = write(atlas, tmp_path / "cut.h5ad")
    adata = lazy(path)
    os.truncate(path, path.stat().st_size // 2)
    with refused(adata, OSError, "truncated"):
        Counts(adata.X).load()


def test_hdf5_truncated_between_passes(small, tmp_path):
    path = write(small, tmp_path / "cut.h5ad", np.array)
    adata = backed(path)
    counts = Counts(adata.X)
    counts.load()
    os.truncate(path, path.stat().st_size // 2)
    with pytest.raises(OSError, match=r"cut\.h5ad' is truncated"):
        counts.load()


@both_ways
def test_hdf5_with_a_chunk_that_does_not_decode(small, reopen, tmp_path):
    path = write(small, tmp_path / "bad.h5ad", compression="gzip")
    with h5py.File(path, "r+") as file:
        file["X/data"].id.write_direct_chunk((0,), b"not gzip")
    adata = reopen(path)
    with refused(adata, OSError, "could not be read.*truncated or damaged"):
        sw.pp.size_factors(adata)


def chunk_files(path):
    return sorted(file for file in path.rglob("*") if file.is_file() and file.name[0].isdigit())


@pytest.mark.parametrize("array", ["data", "indices", "indptr"])
@pytest.mark.parametrize("which", [0, -1])
def test_sparse_zarr_without_a_chunk(small, array, which, tmp_path):
    path = write(small, tmp_path / "gap.zarr", chunks=(300,), shards=None)
    chunk_files(path / "X" / array)[which].unlink()
    adata = backed(path)
    with refused(adata, OSError, f"incomplete.*X/{array} lacks 1 chunk"):
        sw.pp.size_factors(adata, "group")


@pytest.mark.parametrize("forbidden", [False, True])
def test_a_store_that_cannot_be_listed_is_read(small, forbidden, tmp_path, monkeypatch):
    async def list_nothing(store, prefix):
        if forbidden:
            raise RuntimeError("403")
        for key in ():
            yield key

    matrix = backed(write(small, tmp_path / "a.zarr")).X
    monkeypatch.setattr(zarr.storage.LocalStore, "list_prefix", list_nothing)
    assert (Counts(matrix).load().matrix != small.X).nnz == 0


def test_zarr_without_a_shard(tmp_path):
    array = zarr.create_array(tmp_path, data=np.ones((50, 8)), chunks=(5, 8), shards=(20, 8))
    Counts(array).load()
    chunk_files(tmp_path)[-1].unlink()
    with pytest.warns(UserWarning, match="lacks 1 shard of 3"):
        Counts(array)


@pytest.mark.parametrize("kind", [sp.csr_matrix, sp.csc_matrix])
@pytest.mark.parametrize(("array", "mark"), [("data", "stored values"), ("indices", "`indices`")])
def test_lazy_sparse_zarr_without_a_chunk(atlas, kind, array, mark, tmp_path):
    path = write(atlas, tmp_path / "gap.zarr", kind)
    chunk_files(path / "X" / array)[0].unlink()
    adata = lazy(path)
    with refused(adata, OSError, f"incomplete.*{mark}"):
        sw.pp.size_factors(adata, "group")


@pytest.mark.parametrize("which", [0, 1, -1])
def test_lazy_sparse_zarr_without_a_chunk_of_indptr(atlas, which, tmp_path):
    path = write(atlas, tmp_path / "gap.zarr", chunks=(4096,), shards=None)
    chunk_files(path / "X" / "indptr")[which].unlink()
    adata = lazy(path)
    with refused(adata, (OSError, ValueError), "incomplete|corrupt|damaged"):
        sw.pp.size_factors(adata, "group")


def test_a_lazy_column_of_one_gene_is_not_taken_for_damage():
    column = sp.csr_matrix(np.ones((20_000, 1)))
    assert (Counts(da.from_array(column, chunks=-1, asarray=False)).load().matrix != column).nnz == 0


def test_damage_is_found_behind_a_lazy_subset(atlas, tmp_path):
    path = write(atlas, tmp_path / "gap.zarr")
    chunk_files(path / "X" / "data")[0].unlink()
    adata = lazy(path)[50:, 3:].copy()
    with refused(adata, OSError, "incomplete"):
        sw.pp.normalize(adata)


@both_ways
def test_dense_zarr_without_a_chunk_is_valid_but_named(small, reopen, tmp_path):
    path = write(small, tmp_path / "gap.zarr", np.array, chunks=(100, 64), shards=None)
    chunk_files(path / "X")[1].unlink()
    with pytest.warns(UserWarning, match="lacks 1 chunk.*count as zeros"):
        sw.pp.size_factors(reopen(path))


@pytest.mark.filterwarnings("ignore:.*lacks 1 chunk")
def test_a_run_of_empty_cells_is_named(small, tmp_path):
    path = write(small, tmp_path / "gap.zarr", np.array, chunks=(100, small.n_vars), shards=None)
    chunk_files(path / "X")[1].unlink()
    with pytest.warns(UserWarning, match=r"The 100 from '\w*100' to '\w*199' are consecutive"):
        sw.pp.size_factors(lazy(path))


@both_ways
@pytest.mark.parametrize(("kind", "array"), [(sp.csr_matrix, "X/data"), (np.array, "X")])
def test_zarr_with_a_truncated_chunk(small, reopen, kind, array, tmp_path):
    path = write(small, tmp_path / "cut.zarr", kind)
    file = chunk_files(path / array)[-1]
    os.truncate(file, file.stat().st_size // 2)
    adata = reopen(path)
    with refused(adata, OSError, "could not be read.*truncated or damaged"):
        sw.pp.size_factors(adata)


@both_ways
@pytest.mark.parametrize("index", [128, -1, 2**32 + 1])
def test_an_index_outside_the_genes(small, reopen, index, tmp_path):
    path = write(small, tmp_path / "bad.h5ad")
    with h5py.File(path, "r+") as file:
        indices = file["X"].pop("indices")[...].astype(np.int64)
        indices[-1] = index
        file["X/indices"] = indices
    adata = reopen(path)
    with refused(adata, ValueError, "corrupt"):
        sw.pp.size_factors(adata)


@pytest.mark.parametrize("split_genes", [False, True])
def test_a_bad_value_is_named_by_cell_and_gene(small, split_genes):
    bad = small.copy()
    bad.X.data[-1] = 0.5
    adata = chunked(bad, sp.csr_matrix, split_genes)
    with refused(adata, ValueError, f"{bad.obs_names[-1]}' has 0.5 for gene '{bad.var_names[bad.X.indices[-1]]}'"):
        sw.pp.normalize(adata)


def interrupt_at(call, function):
    """Wrap a function so that one of its calls presses Ctrl-C."""
    calls = iter(range(10**6))

    def wrapped(*args):
        if next(calls) == call:
            _thread.interrupt_main()
        return function(*args)

    return wrapped


@pytest.mark.parametrize("call", [0, 6])
def test_interrupt_on_dask(small, call):
    adata = chunked(small, np.array)
    adata.X = counts = adata.X.map_blocks(interrupt_at(call, np.copy), meta=adata.X._meta)
    with refused(adata, KeyboardInterrupt):
        sw.pp.normalize(adata)
    assert adata.X.name == counts.name
    sw.pp.normalize(adata)


def test_interrupt_on_a_backed_file(atlas, tmp_path, monkeypatch):
    adata = backed(write(atlas, tmp_path / "a.h5ad"))
    monkeypatch.setattr(BackedCsrReader, "band", interrupt_at(2, BackedCsrReader.band))
    with refused(adata, KeyboardInterrupt):
        sw.pp.size_factors(adata)


@pytest.mark.parametrize("suffix", ["h5ad", "zarr"])
@pytest.mark.parametrize("kind", [sp.csr_matrix, np.array])
def test_normalize_on_a_backed_file_shows_the_way(small, suffix, kind, tmp_path):
    adata = backed(write(small, tmp_path / f"a.{suffix}", kind))
    before = contents(tmp_path)
    with refused(adata, ValueError, "read_lazy"):
        sw.pp.normalize(adata)
    assert contents(tmp_path) == before


def test_an_unknown_kind_of_matrix_is_named():
    class Foreign:
        shape, dtype = (3, 2), np.float32

    with pytest.raises(TypeError, match=r"cannot be read from a .*Foreign"):
        Counts(Foreign())


def test_a_large_matrix_chunked_by_gene_is_refused():
    counts = Counts(da.ones((300_000, 20_000), chunks=(-1, 1000)))
    with pytest.raises(ValueError, match="cannot be streamed by cell"):
        counts.load()


def test_a_large_backed_csc_matrix_is_refused(small, tmp_path, monkeypatch):
    monkeypatch.setattr("sc_wrench._counts._storage.MAX_CSC_ENTRIES_ON_DISK", 1000)
    adata = around(backed(write(small, tmp_path / "a.zarr", sp.csc_matrix)).X, small)
    with refused(adata, ValueError, "cannot be streamed by cell"):
        sw.pp.size_factors(adata)
