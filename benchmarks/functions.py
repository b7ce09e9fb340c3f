"""Time every public function: its first call ever, its first in a later process, and on a small and a large input."""

import argparse
import io
import os
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

import anndata as ad
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import scipy.sparse as sp
from common import baseline_seconds, seconds, shell
from diagnostics import TOOLS

import sc_wrench as sw
from sc_wrench._estimators import METHODS

RANKS = ["phylum", "order", "genus"]
SIZES = {
    "cells": {"small": (700, 9000), "large": (250_000, 30_000)},
    "samples": {"small": (60, 150), "large": (1500, 2500)},
}


def cells(n_cells, n_genes):
    """Integer counts with spike-ins, in 13 uneven types and 40 donors."""
    shares = 0.8 ** np.arange(13)
    adata = sw.datasets.simulate(n_cells, n_genes, groups=shares + 0.2, depth=2500, n_spike_ins=40, rng=7)
    adata.X = adata.X.astype(np.int32)
    adata.obs["donor"] = pd.Categorical(np.random.default_rng(7).integers(40, size=n_cells).astype(str))
    adata.obs["age"] = 20.0 + adata.obs["donor"].cat.codes
    return adata


def samples(n_samples, n_taxa):
    """A survey in two arms, with a random taxonomy and an outcome that follows its phyla and a few genera."""
    rng = np.random.default_rng(7)
    adata = sw.datasets.simulate(n_samples, n_taxa, groups=2, depth=20_000, noise=1.5, rng=7)
    clade = np.arange(n_taxa)
    for rank, width in zip(RANKS[::-1], (4, 5, 6), strict=True):
        clade = rng.integers(clade.max() // width + 2, size=clade.max() + 1)[clade]
        adata.var[rank] = clade.astype(str)
    genus = adata.var["genus"].astype(int)
    effect = rng.normal(size=clade.max() + 1)[clade] + 5 * (genus % 20 == 0)
    signal = adata.X @ effect.to_numpy() / adata.X.sum(axis=1).A1
    adata.obs["outcome"] = signal + rng.normal(0, signal.std() / 2, n_samples)
    return adata


def draw(plot):
    def call(adata):
        getattr(sw.pl, plot)(adata, show=False)
        plt.savefig(io.BytesIO(), format="png")
        plt.close()

    return call


def estimate(method):
    return lambda adata: sw.pp.size_factors(adata, "group", method=method)


def diagnose(tool):
    return lambda adata: getattr(sw.tl, tool)(adata)


def regress(function, penalty):
    def call(adata):
        table, outcome, settings = adata.X, adata.obs["outcome"], {"penalty": penalty, "tree": adata.var[RANKS]}
        if function == "relative_shift_path":
            return sw.regression.relative_shift_path(table, outcome, **settings)
        return getattr(sw.regression, function)(**settings).fit(table, outcome)

    return call


def stored_as(convert):
    def prepare(adata):
        adata.X = convert(adata.X)

    return prepare


def differential(adata):
    sw.tl.differential(adata, "~ age", "age", sample="donor", by="group", min_cells=1)


def nested(adata):
    sw.tl.relative_shift(adata, "outcome", tree=RANKS)


# name: the kind of input, the call, and what must come before it
CALLS = {
    "datasets.simulate": ("cells", lambda adata: sw.datasets.simulate(*adata.shape, depth=2500), None),
    "pp.normalize": ("cells", sw.pp.normalize, None),
    "pp.normalize, labels": ("cells", lambda adata: sw.pp.normalize(adata, "group"), None),
    "pp.normalize, CSC": ("cells", sw.pp.normalize, stored_as(sp.csc_matrix)),
    **{f"pp.size_factors, {method}": ("cells", estimate(method), None) for method in METHODS},
    "pp.size_factors, covariate": ("cells", lambda adata: sw.pp.size_factors(adata, covariates="age"), None),
    "pp.size_factors, fitted_on": (
        "cells",
        lambda adata: sw.pp.size_factors(adata, fitted_on=adata),
        estimate("robust"),
    ),
    "pp.normalize, column": ("cells", lambda adata: sw.pp.normalize(adata, size_factors="age"), None),
    "tl.differential": ("cells", differential, None),
    "pl.differential": ("cells", draw("differential"), differential),
    "pp.composition": ("cells", lambda adata: sw.pp.composition(adata, "donor", "group"), None),
    **{f"tl.{tool}": ("cells", diagnose(tool), None) for tool in TOOLS},
    "pl.size_factors": ("cells", draw("size_factors"), estimate("robust")),
    **{f"pl.{tool}": ("cells", draw(tool), diagnose(tool)) for tool in TOOLS},
    "pl.agreement": ("cells", draw("agreement"), diagnose("compare_methods")),
    "get.deseq_dataset": ("samples", lambda adata: sw.get.deseq_dataset(adata, "~group"), estimate("robust")),
    "regression.RelativeShift": ("samples", regress("RelativeShift", "cl2"), None),
    "regression.RelativeShiftCV": ("samples", regress("RelativeShiftCV", "cl2"), None),
    **{
        f"regression.relative_shift_path, {penalty}": ("samples", regress("relative_shift_path", penalty), None)
        for penalty in ("es", "l1", "cl2", "dl2", "ridge")
    },
    "tl.relative_shift": ("samples", nested, None),
    "tl.predict": ("samples", lambda adata: sw.tl.predict(adata, adata, key_added="new"), nested),
    "pl.relative_shift": ("samples", draw("relative_shift"), nested),
}


def once(call, adata):
    """Seconds, or NaN for a method that refuses these counts."""
    started = time.perf_counter()
    try:
        call(adata)
    except ValueError as error:
        print(f"    {error}", file=sys.stderr)
        return np.nan
    return time.perf_counter() - started


def first_calls(name, adata):
    """Seconds in a process with an empty cache of compiled code, and in the next one."""
    with tempfile.TemporaryDirectory() as folder:
        adata.write_h5ad(Path(folder, "input.h5ad"))
        command = [sys.executable, __file__, name, "--once", Path(folder, "input.h5ad")]
        return [float(subprocess.check_output(command, env=os.environ | {"NUMBA_CACHE_DIR": folder})) for _ in range(2)]


def table(names, columns):
    inputs = {}

    def prepared(name, size):
        kind, _, before = CALLS[name]
        if (kind, size) not in inputs:
            inputs[kind, size] = {"cells": cells, "samples": samples}[kind](*SIZES[kind][size])
            if kind == "cells":
                took = baseline_seconds(inputs[kind, size], 3)
                print(f"{size} cells: {inputs[kind, size].X.nnz:,} nonzeros; scanpy takes {took:.3f} s", flush=True)
        adata = shell(inputs[kind, size])
        if before is not None:
            before(adata)
        return adata

    for name in names:
        call, small = CALLS[name][1], prepared(name, "small")
        times = first_calls(name, small) if "first" in columns else []
        works = np.isfinite(once(call, shell(small)))
        if "small" in columns:
            times.append(seconds(call, lambda small=small: shell(small), 3) if works else np.nan)
        if "large" in columns:
            times.append(min(once(call, prepared(name, "large")) for _ in range(2)))
        print(f"| `{name}` | {' | '.join('refuses' if np.isnan(t) else f'{t:.2g}' for t in times)} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="the start of the names of the calls to time; by default all")
    parser.add_argument(
        "--columns", nargs="+", choices=("first", "small", "large"), default=("first", "small", "large")
    )
    parser.add_argument("--once", type=Path, help="time one call on this file")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    plt.switch_backend("Agg")
    if arguments.once:
        print(once(CALLS[arguments.names[0]][1], ad.read_h5ad(arguments.once)))
    else:
        table([name for name in CALLS if name.startswith(tuple(arguments.names or [""]))], arguments.columns)
