"""Time and memory of the published estimators: on real data, beside R's Wrench, or on the 100,000-cell input."""

import argparse
import subprocess
import tempfile
import time
from functools import partial
from pathlib import Path

import anndata as ad
import numpy as np
import pandas as pd
import scipy.io
from common import added_bytes, baseline_seconds, large_input, matrix_bytes, seconds, shell

import sc_wrench as sw

METHODS = ["w0", "w1", "w2", "w3", "variance_median", "hurdle_median", "hurdle_matching"]
LABELS = {"mouse_diet": "diet", "tara_oceans": "layer_code", "zheng2017_pbmc_facs": "cell_type"}


def timing(adata, groupby, method, repeats):
    try:
        return seconds(partial(sw.pp.size_factors, groupby=groupby, method=method), partial(shell, adata), repeats)
    except ValueError:  # the method refuses these counts
        return np.nan


def real(data):
    sets = {name: ad.read_h5ad(data / f"{name}.h5ad") for name in LABELS}
    times = {name: {m: timing(adata, LABELS[name], m, 3) for m in METHODS} for name, adata in sets.items()}
    print(pd.DataFrame(times).round(3))


def beside_r(data, name="zheng2017_pbmc_facs"):
    adata = ad.read_h5ad(data / f"{name}.h5ad")
    w2 = partial(sw.pp.size_factors, groupby=LABELS[name], method="w2")
    started = time.perf_counter()
    w2(adata)
    first = time.perf_counter() - started
    ours, memory = timing(adata, LABELS[name], "w2", 5), added_bytes(w2, shell(adata))
    print(f"w2: {ours:.3f} s ({first:.2f} s in a process's first call), {memory / 1e9:.3f} GB", flush=True)
    with tempfile.TemporaryDirectory() as folder:
        scipy.io.mmwrite(Path(folder, "counts.mtx"), adata.X[:, adata.X.getnnz(axis=0) > 0])
        np.savetxt(Path(folder, "groups.txt"), pd.factorize(adata.obs[LABELS[name]])[0], fmt="g%04d")
        output = subprocess.check_output(["Rscript", Path(__file__).with_suffix(".R"), folder], text=True)
        theirs, gigabytes = map(float, output.split()[-2:])
        print(f"R: {theirs:.1f} s, {gigabytes:.1f} GB; {theirs / ours:.0f} times as long", flush=True)
        difference = adata.obs["wrench_composition_factor"] / np.loadtxt(Path(folder, "factors.txt")) - 1
    print(f"largest difference from unpatched R: {difference.abs().max():.1e}")


def large(adata):
    baseline = baseline_seconds(adata, 3)
    print(f"scanpy baseline: {baseline:.2f} s")
    for method in METHODS[:-1]:
        took = timing(adata, "group", method, 2)
        if np.isfinite(took):
            memory = added_bytes(partial(sw.pp.size_factors, groupby="group", method=method), shell(adata))
            print(f"{method}: {took:.2f} s, {took / baseline:.1f} x baseline, {memory / matrix_bytes(adata):.1%} added")
    took = seconds(partial(sw.pp.normalize, groupby="group", method="w2"), partial(shell, adata), 2)
    print(f"normalize with w2: {took:.2f} s, {took / baseline:.1f} x baseline")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["real", "r", "large"], help="r needs R, 16 GB and three minutes")
    parser.add_argument("--data", type=Path, help="the folder of real data")
    parser.add_argument("--input", type=Path, help="the large input, if it has been saved")
    arguments = parser.parse_args()
    if arguments.part == "large":
        large(ad.read_h5ad(arguments.input) if arguments.input else large_input())
    else:
        {"real": real, "r": beside_r}[arguments.part](arguments.data)
