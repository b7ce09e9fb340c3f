"""Time and memory of the default method on a store larger than memory, beside one plain read of it.

    python benchmarks/beyond_memory.py build atlas.zarr --cells 2000000
    python benchmarks/beyond_memory.py time atlas.zarr --open lazy --workers 2

The store (.zarr or .h5ad) repeats 100,000 simulated cells × 20,000 genes in 20 groups. `build` extends one that exists.
"""

import argparse
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from itertools import product
from pathlib import Path

import anndata as ad
import dask
import h5py
import numpy as np
import pandas as pd
import psutil
import zarr
from distributed import Client

import sc_wrench as sw

SIMULATED_CELLS = 100_000
CELLS_PER_READ = 4000
LOCAL_ONLY = {"host": "127.0.0.1", "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0", "dashboard": False}}
# The quicker the store is to read, the more the method's own work shows.
ZARR_LAYOUT = {
    "chunks": (2**19,),
    "shards": None,
    "compressors": zarr.codecs.BloscCodec(cname="lz4", shuffle="shuffle"),
}


def open_store(path, mode):
    return h5py.File(path, mode) if path.suffix == ".h5ad" else zarr.open_group(path, mode=mode, use_consolidated=False)


def simulate(n_cells):
    return sw.datasets.simulate(n_cells, 20_000, groups=20, changed=0.1, depth=1420, rng=1)


def build(path, n_cells, unit):
    """Write the cells of `unit` over and over."""
    store = open_store(path, "a")
    if "X" not in store:
        ad.io.write_elem(store, "/", ad.AnnData(obs=unit.obs[[]], var=unit.var[[]]))
        layout = {"indptr_dtype": "int64"} | (ZARR_LAYOUT if path.suffix == ".zarr" else {})
        ad.io.write_elem(store, "X", unit.X, dataset_kwargs=layout)
    matrix = ad.io.sparse_dataset(store["X"])
    while matrix.shape[0] < n_cells:
        matrix.append(unit.X)
    cells = np.arange(matrix.shape[0])
    labels = unit.obs["group"].array[cells % unit.n_obs]
    ad.io.write_elem(store, "obs", pd.DataFrame({"group": labels}, index=cells.astype(str).astype(object)))
    if path.suffix == ".zarr":
        zarr.consolidate_metadata(path)
    print(f"{len(cells):,} cells, {unit.X.nnz / unit.n_obs:,.0f} nonzeros a cell")


def open_backed(path):
    if path.suffix == ".h5ad":
        return ad.read_h5ad(path, backed="r")
    store = open_store(path, "r")
    return ad.AnnData(ad.io.sparse_dataset(store["X"]), ad.io.read_elem(store["obs"]), ad.io.read_elem(store["var"]))


def read_lazy(matrix):
    matrix.map_blocks(lambda chunk: np.array([[chunk.nnz]]), chunks=(1, 1), meta=np.empty((0, 0), int)).compute()


def read_backed(matrix, workers):
    """Read the three arrays and build nothing from them."""
    data, indices, edges = matrix.group["data"], matrix.group["indices"], matrix.group["indptr"][...]
    edges = np.append(edges[:-1:CELLS_PER_READ], edges[-1])
    with ThreadPoolExecutor(workers) as pool:
        list(pool.map(lambda start, stop: len(data[start:stop]) + len(indices[start:stop]), edges[:-1], edges[1:]))


@contextmanager
def measured(name, reference=None):
    """Print the seconds, and the peak resident memory of this process and its workers together."""
    processes = [psutil.Process(), *psutil.Process().children(recursive=True)]
    result, done = {"peak": 0}, threading.Event()

    def watch():
        while not done.wait(0.05):
            result["peak"] = max(result["peak"], sum(process.memory_info().rss for process in processes))

    threading.Thread(target=watch, daemon=True).start()
    started = time.perf_counter()
    yield result
    result["seconds"] = time.perf_counter() - started
    done.set()
    reads = result["seconds"] / (reference or result)["seconds"]
    print(f"  {name:<12}{result['seconds']:7.2f} s{reads:6.2f} reads{result['peak'] / 1e9:6.2f} GB", flush=True)


def warm_up():
    """Load the compiled kernels."""
    adata = simulate(400)
    for groupby in ("group", None):
        sw.pp.size_factors(adata, groupby)


def time_store(path, how, workers, labels):
    with ExitStack() as stack:
        if how == "cluster":
            client = Client(n_workers=workers, threads_per_worker=1, **LOCAL_ONLY)
            stack.enter_context(client).run(warm_up)
        else:
            stack.enter_context(dask.config.set(num_workers=workers))
        adata = open_backed(path) if how == "backed" else ad.experimental.read_lazy(path)
        print(f"{path.name}, {adata.n_obs:,} cells, {how}, workers: {workers}")
        with measured("plain read") as read:
            read_backed(adata.X, workers) if how == "backed" else read_lazy(adata.X)
        for given in labels:
            with measured(f"labels: {given}", read):
                sw.pp.size_factors(adata, "group" if given == "yes" else None, n_jobs=workers)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("action", choices=["build", "time"])
    parser.add_argument("store", type=Path)
    parser.add_argument("--cells", type=int, default=2_000_000)
    parser.add_argument("--open", choices=["backed", "lazy", "cluster"], nargs="+", default=["lazy"])
    parser.add_argument("--workers", type=int, nargs="+", default=[2])
    parser.add_argument("--labels", choices=["yes", "no"], nargs="+", default=["yes", "no"])
    arguments = parser.parse_args()
    if arguments.action == "build":
        build(arguments.store, arguments.cells, simulate(SIMULATED_CELLS))
    else:
        warm_up()
        for how, workers in product(arguments.open, arguments.workers):
            time_store(arguments.store, how, workers, arguments.labels)
