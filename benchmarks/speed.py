"""Time and memory of the default method, beside scanpy and scran in the same run."""

import argparse
import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import anndata as ad
import numpy as np
import scipy.io
from common import added_bytes, baseline, large_input, matrix_bytes, seconds, shell, timings

import sc_wrench as sw

FIRST_CALL = """
import sys, time, anndata, sc_wrench as sw
adata, normalize = anndata.read_h5ad(sys.argv[1]), sw.pp.normalize
started = time.perf_counter()
normalize(adata)
print(time.perf_counter() - started)
"""


def took(function, adata, groupby, repeats=3):
    return seconds(partial(function, groupby=groupby), partial(shell, adata), repeats)


def resampled(data, name):
    adata = ad.read_h5ad(data / f"{name}.h5ad")
    sw.pp.size_factors(adata)
    cells = np.random.default_rng(0).integers(adata.n_obs, size=100_000)
    return ad.AnnData(adata.X[cells].astype(np.float32), {"group": adata.obs["wrench_group"].array[cells]})


def real_cells(data):
    for name in ("baron2016_mouse1", "pbmc3k"):
        print(name)
        beside_scanpy(data, resampled(data, name))


def beside_scanpy(_, adata=None):
    """Take turns, since the machine's speed drifts, and print the quartiles of 6 calls."""
    adata = large_input() if adata is None else adata
    by_gene = ad.AnnData(adata.X.tocsc(), adata.obs)
    calls = {
        "scanpy": (baseline, adata.copy),
        "labels": (partial(sw.pp.normalize, groupby="group"), partial(shell, adata)),
        "no labels": (sw.pp.normalize, partial(shell, adata)),
        "w2": (partial(sw.pp.normalize, groupby="group", method="w2"), partial(shell, adata)),
        "CSC, labels": (partial(sw.pp.normalize, groupby="group"), partial(shell, by_gene)),
    }
    times = np.hstack([[timings(*call, 3) for call in calls.values()] for _ in range(2)])
    print(f"{adata.X.nnz / adata.n_obs:.0f} nonzeros a cell")
    for name, own in zip(calls, times, strict=True):
        print(f"{name}: {np.quantile(own, [0.25, 0.5, 0.75]).round(3)} s, {np.median(own) / np.median(times[0]):.2f} x")
    memory = added_bytes(partial(sw.pp.size_factors, groupby="group"), shell(adata)) / matrix_bytes(adata)
    print(f"size_factors adds {memory:.1%} of the matrix's memory")
    with tempfile.TemporaryDirectory() as folder:
        adata.write_h5ad(path := Path(folder, "counts.h5ad"))
        memory = added_bytes(sw.pp.size_factors, ad.read_h5ad(path, backed="r")) / matrix_bytes(adata)
    print(f"and {memory:.1%} on a backed file")


def groups(_):
    adata = sw.datasets.simulate(100_000, 5000, groups=20, depth=2000)
    for n_groups in (20, 1000, 10_000):
        adata.obs["many"] = np.arange(adata.n_obs) % n_groups
        print(f"{n_groups:,} groups: {took(sw.pp.size_factors, adata, 'many', 1):.2f} s")


def cells(_):
    adata = sw.datasets.simulate(1_000_000, 2000, groups=20, depth=1000)
    for n_cells in (10_000, 100_000, 1_000_000):
        part = adata if n_cells == adata.n_obs else adata[:n_cells].copy()
        labelled, unlabelled = (took(sw.pp.size_factors, part, groupby, 1) for groupby in ("group", None))
        print(f"{n_cells:,} cells, {part.X.nnz:,} nonzeros: {labelled:.2f} s with labels, {unlabelled:.2f} s without")


def beside_scran(data, copies=1):
    adata = ad.concat([ad.read_h5ad(data / "zheng2017_pbmc_facs.h5ad")] * copies, index_unique="-")
    with tempfile.TemporaryDirectory() as folder:
        scipy.io.mmwrite(Path(folder, "counts.mtx"), adata.X)
        np.savetxt(Path(folder, "labels.txt"), adata.obs["cell_type"].cat.codes, fmt="%d")
        output = subprocess.check_output(["Rscript", Path(__file__).with_suffix(".R"), folder])
    for groupby, theirs in zip(("cell_type", None), map(float, output.split()), strict=True):
        ours = took(sw.pp.size_factors, adata, groupby, 7)
        print(f"{groupby=}: {ours:.3f} s; scran {theirs:.1f} s, {theirs / ours:.0f} times as long")


def first_call(data):
    with tempfile.TemporaryDirectory() as cache:
        for name in ("compiling", "cached", "cached"):
            command = [sys.executable, "-c", FIRST_CALL, data / "pbmc3k.h5ad"]
            print(
                f"{name}: {float(subprocess.check_output(command, env=os.environ | {'NUMBA_CACHE_DIR': cache})):.2f} s"
            )


if __name__ == "__main__":
    with_data = {"scran": beside_scran, "scran-tenfold": partial(beside_scran, copies=10), "first": first_call}
    with_data["real"] = real_cells
    parts = {"scanpy": beside_scanpy, "groups": groups, "cells": cells} | with_data
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="+", choices=list(parts))
    parser.add_argument("--data", type=Path, help=f"the folder of real data, for {', '.join(with_data)}")
    arguments = parser.parse_args()
    if arguments.data is None and set(with_data) & set(arguments.parts):
        parser.error(f"{', '.join(with_data)} need --data")
    for part in arguments.parts:
        parts[part](arguments.data)
