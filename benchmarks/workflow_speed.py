"""From counts to logged values and markers of 25 groups, beside scanpy and illico: time, peak memory and first calls.

    python benchmarks/workflow_speed.py --data FOLDER --cells 3000 200000
    python benchmarks/workflow_speed.py --data FOLDER --cells 100000 1000000 --tests t-test
    python benchmarks/workflow_speed.py --data FOLDER --cells 3000 --first-calls

The cells of a real study are drawn with replacement, as float32 CSR. The groups are clusters of the real cells.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
import warnings
from functools import partial
from pathlib import Path

import anndata as ad
import numpy as np
import pandas as pd
import scanpy as sc
from common import added_bytes, baseline, matrix_bytes, timings
from sklearn.cluster import KMeans
from sklearn.decomposition import TruncatedSVD

import sc_wrench as sw

N_GROUPS = 25
WARM_UP_CELLS = 2000


def clustered(path):
    """A study's counts, with clusters of its cells."""
    adata = ad.read_h5ad(path)
    counts = adata.X.astype(np.float32)
    logs = counts.multiply(1000 / counts.sum(axis=1)).tocsr().log1p()
    labels = KMeans(N_GROUPS, random_state=0).fit_predict(TruncatedSVD(20, random_state=0).fit_transform(logs))
    return ad.AnnData(counts, pd.DataFrame({"cluster": labels.astype(str)}, adata.obs_names), adata.var[[]])


def resampled(study, n_cells):
    rows = np.random.default_rng(0).permutation(np.resize(np.arange(study.n_obs), max(n_cells, study.n_obs)))[:n_cells]
    labels = pd.Categorical(study.obs["cluster"].to_numpy()[rows])
    return ad.AnnData(study.X[rows], pd.DataFrame({"cluster": labels}, np.arange(n_cells).astype(str)), study.var)


def reset(adata):
    """Go back to the counts, which both workflows keep, without a third copy of the matrix."""
    if "counts" in adata.layers:
        adata.X = adata.layers.pop("counts")
    adata.obs, adata.uns = adata.obs[["cluster"]].copy(), {}
    return adata


def scanpy_values(adata):
    baseline(adata)
    sc.pp.log1p(adata)


def illico(adata):
    from illico import asymptotic_wilcoxon

    asymptotic_wilcoxon(adata, is_log1p=True, group_keys="cluster", n_threads=os.cpu_count())


our_values = partial(sw.pp.normalize, log=True)
our_markers = partial(sw.tl.markers, groupby="cluster")
TESTS = {name: partial(sc.tl.rank_genes_groups, groupby="cluster", method=name) for name in ("t-test", "wilcoxon")}
TESTS["illico"] = illico


def clock(function, adata):
    started = time.perf_counter()
    function(adata)
    return time.perf_counter() - started


def in_turn(values, markers, adata):
    values(adata)
    markers(adata)


def compare(adata, tests):
    repeats = 3 if adata.n_obs < 500_000 else 1
    ours, theirs = (min(timings(values, partial(reset, adata), repeats)) for values in (our_values, scanpy_values))
    others = {name: clock(TESTS[name], adata) for name in tests}  # on scanpy's values, which came last
    fastest = min(others, key=others.get)
    others[fastest] = min(others[fastest], *(clock(TESTS[fastest], adata) for _ in range(repeats - 1)), np.inf)
    our_values(reset(adata))
    markers = min(clock(our_markers, adata) for _ in range(repeats))
    peaks = [
        added_bytes(partial(in_turn, *steps), reset(adata)) / 1e9
        for steps in ((our_values, our_markers), (scanpy_values, TESTS[fastest]))
    ]
    peers = ", ".join(f"{name} {seconds:.3f}" for name, seconds in others.items())
    whole = ours + markers, theirs + others[fastest]
    print(f"{adata.n_obs:,} cells × {adata.n_vars:,} genes, {matrix_bytes(adata) / 1e9:.2f} GB")
    print(f"  values   {ours:.3f} s against {theirs:.3f}: {ours / theirs:.2f}")
    print(f"  markers  {markers:.3f} s against {peers}: {markers / others[fastest]:.2f}")
    print(f"  both     {whole[0]:.3f} s against {whole[1]:.3f}: {whole[0] / whole[1]:.2f}")
    print(f"  peak     {peaks[0]:.2f} GB added against {peaks[1]:.2f}", flush=True)


def first_calls(arguments):
    """Start each workflow in a new process, first with no compiled kernels and then with those that this left."""
    for side in ("sc_wrench", "scanpy"):
        with tempfile.TemporaryDirectory() as cache:
            for when in ("first call ever", "first call of a session"):
                print(f"{side}, {when}: ", end="", flush=True)
                command = [sys.executable, __file__, *arguments, "--once", side]
                subprocess.run(command, env=os.environ | {"NUMBA_CACHE_DIR": cache}, check=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, required=True, help="the folder of real data")
    parser.add_argument("--study", default="zheng2017_pbmc_facs")
    parser.add_argument("--cells", type=int, nargs="+", default=[3000, 200_000])
    parser.add_argument("--tests", choices=TESTS, nargs="+", default=list(TESTS))
    parser.add_argument("--first-calls", action="store_true")
    parser.add_argument("--once", choices=["sc_wrench", "scanpy"], help=argparse.SUPPRESS)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    if options.first_calls and not options.once:
        sys.exit(first_calls(sys.argv[1:]))
    study = clustered(options.data / f"{options.study}.h5ad")
    study = study[study.obs.groupby("cluster")["cluster"].transform("size") > 4].copy()
    if options.once:
        steps = (our_values, our_markers) if options.once == "sc_wrench" else (scanpy_values, TESTS["t-test"])
        adata = resampled(study, options.cells[0])
        print("values {:.2f} s, markers {:.2f} s".format(*(clock(step, adata) for step in steps)))
    else:
        in_turn(our_values, our_markers, resampled(study, WARM_UP_CELLS))
        for name in options.tests:
            in_turn(scanpy_values, TESTS[name], resampled(study, WARM_UP_CELLS))
        for n_cells in options.cells:
            compare(resampled(study, n_cells), options.tests)
