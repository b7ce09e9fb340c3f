"""From counts in a zarr store to logged values in another, on a Dask cluster of two workers, beside scanpy.

    python benchmarks/workflow_on_cluster.py build atlas.zarr --data FOLDER --cells 2000000
    python benchmarks/workflow_on_cluster.py time atlas.zarr --sides sc_wrench
    python benchmarks/workflow_on_cluster.py time atlas.zarr --sides scanpy

The store repeats the cells of a real study. Progress bars go to stderr.
"""

import argparse
import tempfile
import time
import warnings
from pathlib import Path

import anndata as ad
import scanpy as sc
from beyond_memory import LOCAL_ONLY, ZARR_LAYOUT, build, open_store
from distributed import Client
from workflow_speed import clustered, resampled

import sc_wrench as sw

UNIT_CELLS = 100_000


def with_scanpy(adata):
    """A fixed total spares it the pass that finding the median takes."""
    sc.pp.normalize_total(adata, target_sum=1e4)
    sc.pp.log1p(adata)


SIDES = {"sc_wrench": lambda adata: sw.pp.normalize(adata, log=True), "scanpy": with_scanpy}


def warm_up(side):
    SIDES[side](sw.datasets.simulate(400))


def peak_bytes():
    """The most memory that this process has held. Linux only."""
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) * 1024 for line in lines if line.startswith("VmHWM"))


def run(path, side, cells_per_chunk):
    with (
        Client(n_workers=2, threads_per_worker=1, **LOCAL_ONLY) as client,
        tempfile.TemporaryDirectory(dir=path.parent) as folder,
    ):
        warm_up(side)
        client.run(warm_up, side)
        started, store = time.perf_counter(), open_store(path, "r")
        adata = ad.AnnData(ad.experimental.read_elem_lazy(store["X"], chunks=(cells_per_chunk, -1)))
        SIDES[side](adata)
        planned = time.perf_counter()
        ad.io.write_elem(open_store(Path(folder) / "logged.zarr", "w"), "X", adata.X, dataset_kwargs=dict(ZARR_LAYOUT))
        ended, peaks = time.perf_counter(), client.run(peak_bytes).values()
    print(
        f"{side}, {adata.n_obs:,} cells: {ended - started:.1f} s, of which {ended - planned:.1f} to compute and write; "
        f"at most {max(peaks) / 1e9:.2f} GB a worker"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("action", choices=["build", "time"])
    parser.add_argument("store", type=Path)
    parser.add_argument("--data", type=Path, help="the folder of real data, for `build`")
    parser.add_argument("--study", default="zheng2017_pbmc_facs")
    parser.add_argument("--cells", type=int, default=2_000_000)
    parser.add_argument("--sides", choices=SIDES, nargs="+", default=list(SIDES))
    parser.add_argument("--chunk", type=int, default=20_000, help="cells in a chunk; `read_lazy` takes 1,000")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    if options.action == "build":
        unit = resampled(clustered(options.data / f"{options.study}.h5ad"), min(UNIT_CELLS, options.cells))
        unit.obs["group"] = unit.obs["cluster"]
        build(options.store, options.cells, unit)
    else:
        for name in options.sides:
            run(options.store, name, options.chunk)
