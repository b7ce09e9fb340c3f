"""What all checks together add to `normalize`, in each state that the matrices can be in.

python benchmarks/checks.py [--cells 30000]
"""

import argparse
import time
from contextlib import ExitStack
from unittest import mock

import numpy as np
import scanpy as sc
from common import large_input, shell

import sc_wrench as sw

NO_CHECKS = {
    "matrices.destination.Destination.check": lambda *_, **__: None,
    "matrices.lookalikes.refuse_lookalikes": lambda *_: None,
    "matrices.safety.check_key_is_free": lambda *_: None,
    "matrices.source.genes_used": lambda adata, _: np.ones(adata.n_vars, bool),
    "stored.atlas._Checked": lambda _, applied, __: applied,
    "stored.atlas.Atlas._own_depths": lambda *_: None,
}


def states(counts):
    yield "First call", counts, {}
    query = counts.copy()
    query.obs_names = "new_" + query.obs_names
    yield "New cells, with `fitted_on`", query, {"fitted_on": sw.pp.size_factors(counts, copy=True)}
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
    fresh = shell(adata)
    with ExitStack() as patches:
        for name, stand_in in {} if checked else NO_CHECKS.items():
            patches.enter_context(mock.patch(f"sc_wrench._anndata.{name}", stand_in))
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
