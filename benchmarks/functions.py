"""Time every public function: its first call ever, its first in a later process, and on a small and a large input.

First calls are on the small input, after `import sc_wrench`, and include what else they import. Plots include drawing.
"""

import argparse
import io
import multiprocessing
import os
import pickle
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import lazy_loader
import numba
import numpy as np
import pandas as pd
import scipy.sparse as sp

# A process that times a first call must choose its cache of compiled code before it imports the package.
sw = lazy_loader.load("sc_wrench")

MODULES = "pp", "tl", "pl", "get", "datasets", "regression"
RESULT_TYPES = {"regression.RelativeShiftPath"}
DIAGNOSTICS = "pseudocount_bias", "spike_in_trend", "compare_methods", "fold_change_bias"
RANKS = ["phylum", "order", "genus"]
SIZES = {
    "cells": {"small": (700, 9000), "large": (250_000, 30_000)},
    "samples": {"small": (60, 150), "large": (1500, 2500)},
}
HEADINGS = {"ever": "First ever", "first": "First", "small": "Small", "large": "Large"}
MAX_REPEATS, ENOUGH_SECONDS = 5, {"small": 0.4, "large": 1.5}


def cells(n_cells, n_genes):
    """Integer counts with spike-ins, in 13 uneven types, from 40 donors in two conditions."""
    shares = 0.8 ** np.arange(13)
    adata = sw.datasets.simulate(n_cells, n_genes, groups=shares + 0.2, depth=2500, n_spike_ins=40, rng=7)
    adata.X.data = adata.X.data.astype(np.int32)
    adata.obs["donor"] = pd.Categorical(np.random.default_rng(7).integers(40, size=n_cells).astype(str))
    adata.obs["age"] = 20.0 + adata.obs["donor"].cat.codes
    adata.obs["old"] = adata.obs["age"] >= 40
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
    adata.obs["name"] = adata.obs_names
    return adata


class Call(NamedTuple):
    """What to time, on which kind of input, after which other call. One that shares another's code has no first."""

    run: Callable
    kind: str = "cells"
    after: str | Callable | None = None
    has_first: bool = True


def public(name, *arguments, **options):
    module, function = name.split(".")
    return lambda adata: getattr(getattr(sw, module), function)(adata, *arguments, **options)


def draw(plot, adata):
    axes = getattr(sw.pl, plot)(adata, show=False)
    figure = np.ravel(axes)[0].figure
    figure.savefig(io.BytesIO(), format="png")
    sys.modules["matplotlib.pyplot"].close(figure)


def regress(function, penalty, adata):
    table, outcome, settings = adata.X, adata.obs["outcome"], {"penalty": penalty, "tree": adata.var[RANKS]}
    if function == "relative_shift_path":
        return sw.regression.relative_shift_path(table, outcome, **settings)
    return getattr(sw.regression, function)(**settings).fit(table, outcome)


def read_newick(adata):
    clades = list(adata.var_names)
    while len(clades) > 1:
        clades = [f"({','.join(clades[at : at + 2])})" for at in range(0, len(clades), 2)]
    return sw.regression.Tree.from_newick(f"{clades[0]};")


def to_csc(adata):
    adata.X = sp.csc_matrix(adata.X)


@cache
def calls():
    from sc_wrench._estimators import METHODS

    factors, test, nested = "pp.size_factors, robust", "tl.differential", "tl.relative_shift"
    listed = {
        "datasets.simulate": Call(lambda adata: sw.datasets.simulate(*adata.shape, depth=2500)),
        "pp.normalize": Call(public("pp.normalize")),
        "pp.normalize, log": Call(public("pp.normalize", log=True)),
        "tl.markers": Call(public("tl.markers", "group"), after="pp.normalize, log"),
        "get.cell_counts": Call(public("get.cell_counts", "group", sample="donor")),
        "pp.normalize, labels": Call(public("pp.normalize", "group"), has_first=False),
        "pp.normalize, CSC": Call(public("pp.normalize"), after=to_csc),
        "pp.normalize, column": Call(public("pp.normalize", size_factors="age"), has_first=False),
        **{
            f"pp.size_factors, {name}": Call(public("pp.size_factors", "group", method=name))
            for name in METHODS
            if name != "load"
        },
        "pp.size_factors, load": Call(public("pp.size_factors", method="load", load="age"), has_first=False),
        "pp.size_factors, covariate": Call(public("pp.size_factors", covariates="age"), has_first=False),
        "pp.size_factors, fitted_on": Call(lambda adata: sw.pp.size_factors(adata, fitted_on=adata), after=factors),
        "pp.composition": Call(public("pp.composition", "donor", "group")),
        test: Call(public(test, "~ age", "age", sample="donor", by="group", min_cells=1)),
        "tl.differential, samples": Call(public(test, "~ group + outcome", "outcome", sample="name"), "samples"),
        **{f"tl.{tool}": Call(public(f"tl.{tool}")) for tool in DIAGNOSTICS},
        "tl.pseudocount_bias, groupby": Call(public("tl.pseudocount_bias", groupby="group"), after=factors),
        "tl.fold_change_bias, by": Call(public("tl.fold_change_bias", "old", by="group"), has_first=False),
        nested: Call(public(nested, "outcome", tree=RANKS), "samples"),
        "tl.predict": Call(lambda adata: sw.tl.predict(adata, adata, key_added="new"), "samples", nested),
        "pl.size_factors": Call(partial(draw, "size_factors"), after=factors),
        **{f"pl.{tool}": Call(partial(draw, tool), after=f"tl.{tool}") for tool in ("differential", *DIAGNOSTICS)},
        "pl.agreement": Call(partial(draw, "agreement"), after="tl.compare_methods"),
        "pl.relative_shift": Call(partial(draw, "relative_shift"), "samples", nested),
        "get.differential": Call(public("get.differential"), after=test),
        "get.composition_ratio": Call(public("get.composition_ratio", "group_1", "group_0"), after=factors),
        "get.deseq_dataset": Call(public("get.deseq_dataset", "~group"), "samples", factors),
        "regression.Tree, from_ranks": Call(lambda adata: sw.regression.Tree.from_ranks(adata.var[RANKS]), "samples"),
        "regression.Tree, from_newick": Call(read_newick, "samples"),
        "regression.RelativeShift": Call(partial(regress, "RelativeShift", "cl2"), "samples"),
        "regression.RelativeShiftCV": Call(partial(regress, "RelativeShiftCV", "cl2"), "samples", has_first=False),
        "regression.RelativeShiftCV, dl2": Call(partial(regress, "RelativeShiftCV", "dl2"), "samples", has_first=False),
        **{
            f"regression.relative_shift_path, {name}": Call(
                partial(regress, "relative_shift_path", name), "samples", has_first=name != "dl2"
            )
            for name in ("es", "l1", "cl2", "dl2", "ridge")
        },
    }
    for name in ("w0", "w1", "w3"):
        listed[f"pp.size_factors, {name}"] = listed[f"pp.size_factors, {name}"]._replace(has_first=False)
    return listed


def once(name, adata):
    """Seconds, or NaN for a method that refuses these counts."""
    from sc_wrench._estimators import UnsuitableDataError

    run, started = calls()[name].run, time.perf_counter()
    try:
        run(adata)
    except UnsuitableDataError:
        return np.nan
    return time.perf_counter() - started


def in_new_process(name, adata, folder):
    os.environ["NUMBA_CACHE_DIR"] = folder
    numba.config.reload_config()
    warnings.simplefilter("ignore")
    return once(name, adata)


def first_calls(name, adata):
    """Seconds with an empty cache of compiled code, and in the next process. They are one if nothing was compiled."""
    context = multiprocessing.get_context("forkserver")
    with tempfile.TemporaryDirectory() as folder, ProcessPoolExecutor(1, context, max_tasks_per_child=1) as pool:
        ever = pool.submit(in_new_process, name, adata, folder).result()
        compiled = any(Path(folder).rglob("*.nbi"))
        return {"ever": ever, "first": pool.submit(in_new_process, name, adata, folder).result() if compiled else ever}


class Inputs:
    """The inputs of one size, and what calls have stored in them."""

    def __init__(self, size, folder=None):
        self.size, self.folder, self.made = size, folder, {}

    def fresh(self, kind):
        path = self.folder and self.folder / f"{self.size}-{kind}.pickle"
        if path and path.exists():
            with path.open("rb") as file:
                return pickle.load(file)
        adata = {"cells": cells, "samples": samples}[kind](*SIZES[kind][self.size])
        if path:
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("wb") as file:
                pickle.dump(adata, file, protocol=5)
        return adata

    def after(self, kind, step):
        """A new AnnData around the same matrix, with the results of a step."""
        from common import shell

        if (kind, step) in self.made:
            return shell(self.made[kind, step])
        adata = self.fresh(kind) if step is None else self.after(kind, None)
        if callable(step):
            step(adata)
            return adata
        if step is not None:
            calls()[step].run(adata)
        self.made[kind, step] = adata
        return shell(adata)

    def seconds(self, name):
        """The least of two calls or more, since one can wait seconds for a virtual machine's fresh memory."""
        from common import shell

        call, times = calls()[name], []
        prepared = self.after(call.kind, call.after)
        while len(times) < 2 or (len(times) < MAX_REPEATS and sum(times) < ENOUGH_SECONDS[self.size]):
            times.append(once(name, adata := shell(prepared)))
        if any(other.after == name for other in calls().values()):
            self.made[call.kind, name] = adata
        return min(times)


def table(names, columns, folder, at_once):
    from common import baseline_seconds

    small, large = Inputs("small"), Inputs("large", folder)
    times = {name: {} for name in names}
    if "first" in columns:
        multiprocessing.set_forkserver_preload(["anndata", "numba"])
        new = {name: small.after(call.kind, call.after) for name in names if (call := calls()[name]).has_first}
        with ThreadPoolExecutor(at_once) as threads:
            times |= zip(new, threads.map(first_calls, new, new.values()), strict=True)
    shown = [column for column in HEADINGS if {"ever": "first"}.get(column, column) in columns]
    print(f"| Function | {' | '.join(HEADINGS[column] for column in shown)} |\n|{'---|' * (len(shown) + 1)}")
    for name in names:
        once(name, small.after(*calls()[name][1:3]))
        times[name] |= {inputs.size: inputs.seconds(name) for inputs in (small, large) if inputs.size in columns}
        print(f"| `{name}` | {' | '.join(written(times[name].get(column)) for column in shown)} |", flush=True)
    for inputs in (small, large):
        if inputs.size in columns and ("cells", None) in inputs.made and len(names) == len(calls()):
            adata = inputs.made["cells", None]
            took = baseline_seconds(adata, 2)
            print(f"\nThe {inputs.size} cells have {adata.X.nnz:,} nonzeros. The scanpy baseline takes {took:.2g} s.")


def written(seconds):
    return "" if seconds is None else "refuses" if np.isnan(seconds) else f"{float(f'{seconds:.2g}'):g}"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="the start of the names of the calls to time; by default all")
    parser.add_argument("--columns", nargs="+", choices=(every := ("first", "small", "large")), default=every)
    parser.add_argument("--cache", type=Path, help="a folder in which to keep the large inputs, 3.4 GB, between runs")
    parser.add_argument("--at-once", type=int, default=1, help="how many first calls to time side by side")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    os.environ["MPLBACKEND"] = "Agg"
    public_names = {f"{module}.{name}" for module in MODULES for name in getattr(sw, module).__all__}
    if missing := public_names - RESULT_TYPES - {name.split(",")[0] for name in calls()}:
        sys.exit(f"No call is listed for {', '.join(sorted(missing))}.")
    if not (chosen := [name for name in calls() if name.startswith(tuple(arguments.names or [""]))]):
        parser.error(f"no name starts like that; there are {', '.join(map(repr, calls()))}")
    table(chosen, arguments.columns, arguments.cache, arguments.at_once)
