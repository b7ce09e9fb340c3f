"""The input, baseline and clocks that the speed benchmarks share."""

import gc
import time
import tracemalloc

import anndata as ad
import numpy as np
import scanpy as sc

import sc_wrench as sw


def large_input(n_cells=100_000, groups=20):
    """Cells × 20,000 genes, about 2,000 nonzeros a cell, float32 CSR, in interleaved groups."""
    return sw.datasets.simulate(n_cells, 20_000, groups=groups, changed=0.1, depth=3400, rng=1)


def shell(adata):
    """A new AnnData around the same matrix and results."""
    parts = {name: getattr(adata, name).copy() for name in ("obs", "var", "uns")}
    layers = {name: layer for name, layer in adata.layers.items() if name is not None}
    return ad.AnnData(adata.X, **parts, obsm=dict(adata.obsm), varm=dict(adata.varm), layers=layers)


def matrix_bytes(adata):
    return adata.X.data.nbytes + adata.X.indices.nbytes + adata.X.indptr.nbytes


def timings(function, prepare, repeats):
    """The times of `function(prepare())`, after one call that compiles."""
    times = []
    for _ in range(repeats + 1):
        argument = prepare()
        gc.collect()
        started = time.perf_counter()
        function(argument)
        times.append(time.perf_counter() - started)
        del argument
    return times[1:]


def seconds(function, prepare, repeats=5):
    return float(np.median(timings(function, prepare, repeats)))


def baseline(adata):
    """Keep the counts in a layer and call `normalize_total`, as scanpy's tutorial does."""
    adata.layers["counts"] = adata.X.copy()
    sc.pp.normalize_total(adata)


def baseline_seconds(adata, repeats=5):
    return seconds(baseline, adata.copy, repeats)


def added_bytes(function, argument):
    """The peak of memory that the call allocates. numba's arrays are traced like numpy's."""
    tracemalloc.start()
    function(argument)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak
