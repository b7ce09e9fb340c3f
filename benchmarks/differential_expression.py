"""What size factors do to PyDESeq2's calls at a false discovery rate of 0.1, on simulated pseudobulk.

python benchmarks/differential_expression.py --cache FOLDER

Prints the table of docs/downstream.md and draws its figure. Each fit is cached under its counts and factors, so an
interrupted run resumes, and a changed estimator repeats only its own fits.
"""

import argparse
import warnings
from itertools import product
from pathlib import Path

import joblib
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from anndata import AnnData
from pydeseq2.ds import DeseqStats

import sc_wrench as sw
from sc_wrench.pl._canvas import PALETTE

ALPHA = 0.1
BASE = {"n_cells": 12, "n_genes": 1000, "groups": 2, "changed": 0.3, "up": 0.9, "depth": 100_000, "noise": 0.3}
SCENARIOS = {
    "Base: 30% change, 90% of them up": {},
    "10% change": {"changed": 0.1},
    "50% change": {"changed": 0.5},
    "Half of the changes up": {"up": 0.5},
    "10% of the changes up": {"up": 0.1},
    "Twofold changes": {"log2_fold_change": 1, "log2_fold_change_sd": 0.35},
    "3,000 reads a sample": {"depth": 3000},
    "9 samples against 3": {"groups": [3, 1]},
}
RUNS = [(name, 100 * i + run) for i, name in enumerate(SCENARIOS) for run in range(2 if SCENARIOS[name] else 3)]
METHODS = {
    "True factors": None,
    "Total counts": {"method": "total"},
    "TMM": {"method": "tmm"},
    "W2": {"method": "w2", "groupby": "group"},
    "Default": {"groupby": "group"},
    "Default, no labels": {},
}
MEASURES = ["False discovery rate", "Sensitivity", "Wrong signs"]


def signs_of_calls(counts, is_treated, factors):
    """PyDESeq2's verdict on each gene: 1, -1, or 0 if it is not called."""
    samples = AnnData(counts)
    samples.obs["treated"] = np.where(is_treated, "yes", "no")
    sw.pp.size_factors(samples, method="total")
    samples.obs["wrench_size_factor"] = factors
    with warnings.catch_warnings(action="ignore"):
        dds = sw.get.deseq_dataset(samples, "~treated", quiet=True, n_cpus=1)
        dds.deseq2()
        stats = DeseqStats(dds, contrast=["treated", "yes", "no"], alpha=ALPHA, quiet=True, n_cpus=1)
        stats.summary()
    return np.where(stats.results_df["padj"] < ALPHA, np.sign(stats.results_df["log2FoldChange"]), 0)


def measure(call, methods):
    rows = []
    for (scenario, seed), method in product(RUNS, methods):
        adata = sw.datasets.simulate(**BASE | SCENARIOS[scenario], rng=seed)
        factors = adata.obs["true_size_factor"]
        if METHODS[method] is not None:
            factors = sw.pp.size_factors(adata, **METHODS[method], copy=True).obs["wrench_size_factor"]
        called = call(adata.X.toarray(), adata.obs["group"].eq("group_1").to_numpy(), factors.to_numpy().round(6))
        truth = np.sign(adata.varm["true_log2_fold_change"]["group_1"].to_numpy())
        false, right, wrong = (
            ((called != 0) & (truth == 0)).sum(),
            (called * truth > 0).sum(),
            (called * truth < 0).sum(),
        )
        n_called = max(false + right + wrong, 1)
        rows.append((scenario, method, false / n_called, right / np.count_nonzero(truth), wrong / n_called))
    return pd.DataFrame(rows, columns=["scenario", "method", *MEASURES])


def print_table(results):
    means = results.groupby(["scenario", "method"], sort=False).mean()
    methods = results["method"].unique()
    print("| Scenario |", " | ".join(methods), "|\n" + "|---" * (len(methods) + 1) + "|")
    for scenario in SCENARIOS:
        cells = ["**{:.1f}** / {:.0f} / {:.1f}".format(*100 * means.loc[scenario, method]) for method in methods]
        print("|", scenario, "|", " | ".join(cells), "|")


def draw(results, path):
    figure, axes = plt.subplots(1, 3, figsize=(10, 5.4), sharey=True, width_ratios=[3, 2, 1.4], layout="constrained")
    styles = zip(METHODS, "|s^vo*", [PALETTE[i] for i in (6, 3, 1, 2, 0, 5)], np.linspace(-0.33, 0.33, 6), strict=True)
    for method, marker, colour, shift in styles:
        by_scenario = results[results["method"] == method].groupby("scenario", sort=False)
        for ax, name in zip(axes, MEASURES, strict=True):
            low, mean, high = 100 * by_scenario[name].agg(["min", "mean", "max"]).to_numpy().T
            rows = np.arange(len(mean)) + shift
            ax.hlines(rows, low, high, color=colour, linewidth=1)
            ax.plot(mean, rows, marker, color=colour, markersize=6, markeredgewidth=1 + (marker == "|"), label=method)
    for ax, name, unit in zip(axes, MEASURES, ["calls", "changed genes", "calls"], strict=True):
        ax.set_xlabel(f"{name} (% of {unit})")
        ax.spines[["top", "right"]].set_visible(False)
        for row in range(0, len(SCENARIOS), 2):
            ax.axhspan(row - 0.5, row + 0.5, color="0.95", zorder=0)
    axes[0].axvline(100 * ALPHA, color="0.4", linestyle="--", linewidth=1, zorder=1, label="Nominal rate")
    axes[0].set(yticks=range(len(SCENARIOS)), yticklabels=SCENARIOS, ylim=(len(SCENARIOS) - 0.5, -0.5), xlim=0)
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside upper center", ncols=7, frameon=False)
    figure.savefig(path, dpi=130)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cache", type=Path)
    parser.add_argument("--methods", nargs="+", default=list(METHODS), choices=list(METHODS))
    arguments = parser.parse_args()
    results = measure(joblib.Memory(arguments.cache, verbose=0).cache(signs_of_calls), arguments.methods)
    print_table(results)
    if len(arguments.methods) == len(METHODS):
        draw(results, Path(__file__).parents[1] / "docs/_static/differential_expression.png")
