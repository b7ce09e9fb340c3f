"""Bioconductor's Wrench as an oracle. Run this file, with R installed, to remake the fixtures."""

import subprocess
import tempfile
from pathlib import Path

import anndata as ad
import numpy as np
import pandas as pd
import scipy.io
import scipy.sparse as sp

import sc_wrench as sw

FIXTURES = Path(__file__).with_name("fixtures")
ETYPES = {"w2": "w.marg.mean", "w0": "mean", "w1": "hurdle.w.mean", "w3": "s2.w.mean"}
R_DEFAULTS = {"ebcf": True, "z.adj": False, "phi.adj": True, "detrend": False, "ref.est": "sw.means"}
VARIANTS = {  # our options, and R's
    "default": ({}, {}),
    "unshrunken": ({"shrink": False}, {"ebcf": False}),
    "zero_adjusted": ({"zero_adjust": True}, {"z.adj": True}),
    "not_variance_adjusted": ({"variance_adjust": False}, {"phi.adj": False}),
    "detrended": ({"detrend": True}, {"detrend": True}),
    "pooled": ({"reference": "pooled"}, {"ref.est": "logistic"}),
    "all_changed": (
        {"shrink": False, "zero_adjust": True, "variance_adjust": False, "detrend": True, "reference": "pooled"},
        {"ebcf": False, "z.adj": True, "phi.adj": False, "detrend": True, "ref.est": "logistic"},
    ),
}
SIMULATIONS = {
    "sparse": {"n_cells": 45, "n_genes": 400, "groups": [3, 2, 1], "depth": 300, "rng": 1},
    "deep": {"n_cells": 12, "n_genes": 200, "groups": 2, "depth": 50_000, "rng": 2},
    "noisy": {"n_cells": 30, "n_genes": 300, "groups": 2, "depth": 2000, "depth_spread": 1.5, "noise": 1.5, "rng": 3},
    "one_group": {"n_cells": 20, "n_genes": 200, "groups": 1, "depth": 1000, "rng": 4},
    "rarefied": {"n_cells": 20, "n_genes": 200, "groups": 2, "depth": 1000, "depth_spread": 0, "rng": 5},
}


def run_wrench(counts, labels, methods=tuple(ETYPES)):
    """R's results for each method and variant, with the counts that it saw: those of the detected genes."""
    counts = sp.csr_matrix(counts)
    counts = counts[:, counts.getnnz(axis=0) > 0]
    codes = pd.factorize(np.asarray(labels))[0]  # R is right only where groups first appear in sorted order
    settings = {
        f"{method}_{variant}": {"etype": ETYPES[method]} | R_DEFAULTS | changes
        for method in methods
        for variant, (_, changes) in VARIANTS.items()
    }
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        scipy.io.mmwrite(folder / "counts.mtx", counts, symmetry="general")
        (folder / "groups.txt").write_text("".join(f"g{code:04}\n" for code in codes))
        pd.DataFrame.from_dict(settings, orient="index").to_csv(folder / "settings.csv")
        subprocess.run(["Rscript", Path(__file__).with_name("run_wrench.R"), folder], check=True)
        tables = [pd.read_csv(path) for path in sorted(folder.glob("*.out.csv"))]
    columns = {name: column.to_numpy() for table in tables for name, column in table.items()}
    return {"counts": counts.toarray().astype(np.int32), "codes": codes} | columns


def as_anndata(results):
    adata = ad.AnnData(sp.csr_matrix(results["counts"]))
    adata.obs["group"] = pd.Categorical(results["codes"])
    return adata


def largest_difference(results, method, variant):
    """The largest relative difference, over cells, between our composition factor and R's."""
    adata = as_anndata(results)
    sw.pp.size_factors(adata, "group", method=method, **VARIANTS[variant][0])
    return np.abs(adata.obs["wrench_composition_factor"].to_numpy() / results[f"{method}_{variant}"] - 1).max()


if __name__ == "__main__":
    for name, settings in SIMULATIONS.items():
        simulated = sw.datasets.simulate(**settings)
        np.savez_compressed(FIXTURES / f"{name}.npz", **run_wrench(simulated.X, simulated.obs["group"]))
