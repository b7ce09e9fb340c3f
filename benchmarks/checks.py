"""What the check of every row adds to `normalize`, in each state that the matrices can be in.

python benchmarks/checks.py [--cells 30000]
"""

import argparse
import time
from contextlib import nullcontext
from unittest import mock

import anndata as ad
import scanpy as sc
from common import large_input

import sc_wrench as sw
from sc_wrench._anndata.matrices.destination import Destination


def states(counts):
    yield "First call", counts, {}
    counts = counts.copy()
    counts.layers["counts"] = counts.X.copy()
    yield "Counts already copied to the layer", counts, {}
    logged = sw.pp.normalize(counts, copy=True)
    sc.pp.log1p(logged)
    yield "Again after `log1p`", logged, {"layer": "counts"}
    for centre in (False, True):
        sc.pp.scale(scaled := logged.copy(), zero_center=centre, max_value=10)
        yield f"Again after `scale(zero_center={centre})`", scaled, {"layer": "counts"}


def seconds(adata, arguments, checked):
    layers = {name: layer for name, layer in adata.layers.items() if name is not None}
    fresh = ad.AnnData(adata.X, adata.obs.copy(), adata.var.copy(), dict(adata.uns), layers=layers)
    with nullcontext() if checked else mock.patch.object(Destination, "check"):
        started = time.perf_counter()
        sw.pp.normalize(fresh, **arguments)
        return time.perf_counter() - started


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cells", type=int, default=30_000)
    parser.add_argument("--repeats", type=int, default=4)
    options = parser.parse_args()
    for name, adata, arguments in states(large_input(options.cells)):
        times = {False: [], True: []}
        for checked in [False, True, True, False] * options.repeats:
            times[checked].append(seconds(adata, arguments, checked))
        without, checked = min(times[False]), min(times[True])
        print(f"| {name} | {checked:.2f} s | {checked / without - 1:+.0%} |", flush=True)
