"""A cluster of worker processes on this machine."""

import os
from functools import partial

import numpy as np
import pytest
import scipy.sparse as sp
from beyond_memory.storages import chunked, factors, lazy, state, write
from distributed import Client

import sc_wrench as sw

pytestmark = pytest.mark.filterwarnings("ignore:5 cells")


@pytest.fixture(scope="module")
def client():
    addresses = {"host": "127.0.0.1", "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0", "dashboard": False}}
    with Client(n_workers=2, threads_per_worker=1, processes=True, **addresses) as client:
        yield client


@pytest.mark.parametrize(("suffix", "groupby"), [("h5ad", "group"), ("zarr", None)])
def test_same_result_as_in_memory(client, atlas, suffix, groupby, tmp_path):
    expected, adata = atlas.copy(), lazy(write(atlas, tmp_path / f"atlas.{suffix}"))
    for each in (expected, adata):
        sw.pp.normalize(each, groupby)
    np.testing.assert_allclose(adata.obs["wrench_size_factor"], expected.obs["wrench_size_factor"], rtol=1e-6)
    np.testing.assert_allclose(adata.X.compute().toarray(), expected.X.toarray(), rtol=1e-6)


def test_totals_over_persisted_tiles(client, small):
    adata = chunked(small, sp.csr_matrix, split_genes=True)
    adata.X = adata.X.persist()
    for method in ("w2", "tmm"):
        expected = factors(small.copy(), "group", method=method)
        np.testing.assert_allclose(factors(adata, "group", method=method), expected, rtol=1e-6)


def test_errors_reach_the_client(client, small, tmp_path):
    bad = small.copy()
    bad.X.data[-1] = -1
    with pytest.raises(ValueError, match=f"{bad.obs_names[-1]}' has -1"):
        sw.pp.normalize(chunked(bad, sp.csr_matrix))
    path = write(small, tmp_path / "cut.zarr")
    os.truncate(next(file for file in (path / "X" / "data").rglob("0") if file.is_file()), 50)
    adata = lazy(path)
    before = state(adata)
    with pytest.raises(OSError, match="could not be read"):
        sw.pp.normalize(adata)
    assert state(adata) == before


def test_a_worker_that_dies_in_each_pass_changes_nothing(client, atlas, tmp_path):
    def die_at_every_other_read(chunk, log, block_id=None):
        if block_id[0] == 6:
            with log.open("a") as file:
                file.write(f"{os.getpid()}\n")
            if len(log.read_text().split()) in (1, 3):
                os._exit(1)
        return chunk

    adata, log = lazy(write(atlas, tmp_path / "atlas.zarr")), tmp_path / "readers"
    adata.X = adata.X.map_blocks(partial(die_at_every_other_read, log=log), meta=adata.X._meta)
    np.testing.assert_allclose(factors(adata), factors(atlas.copy()), rtol=1e-6)
    readers = log.read_text().split()
    assert readers[0] != readers[1]
    assert readers[2] != readers[3]
