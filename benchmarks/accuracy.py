"""Error of every method on simulated counts, coverage of the default's intervals, and the manual's figure."""

import argparse
import warnings
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from common import shell

import sc_wrench as sw

METHODS = [
    *("robust", "total", "pooling", "tmm", "poscounts", "deseq", "css", "clr"),
    *("w0", "w1", "w2", "w3", "variance_median", "hurdle_median", "hurdle_matching"),
]
UMI = {"n_cells": 600, "n_genes": 8000}
SURVEY = {"n_cells": 40, "n_genes": 3000, "groups": 2, "changed": 0.3, "log2_fold_change": 3, "noise": 0.7}
SCENARIOS = {
    "null": {**UMI, "changed": 0},
    "up": {**UMI, "changed": 0.3, "depth": 1000},
    "down": {**UMI, "changed": 0.3, "up": 0.1},
    "small": {**UMI, "changed": 0.3, "log2_fold_change": 0.6, "log2_fold_change_sd": 0.2},
    "off": {**UMI, "changed": 0.3, "up": 0, "log2_fold_change": 14},
    "panel": {"n_cells": 600, "n_genes": 300, "changed": 0.3, "depth": 400},
    "16S": {**SURVEY, "depth": 4000},
    "deep 16S": {**SURVEY, "depth": 100_000},
    "bulk": {"n_cells": 6, "n_genes": 12_000, "groups": 2, "changed": 0.3, "depth": 2e6, "noise": 0.15},
}


def all_factors(adata):
    """Size factors by method, NaN where one refuses. All but the second are given the labels."""
    runs = {"robust": ("robust", "group"), "robust, no labels": ("robust", None)}
    factors = {}
    for name, (method, groupby) in (runs | {method: (method, "group") for method in METHODS}).items():
        fresh = shell(adata)
        try:
            sw.pp.size_factors(fresh, groupby, method=method)
            factors[name] = fresh.obs["wrench_size_factor"]
        except ValueError:
            factors[name] = np.nan
    return pd.DataFrame(factors)


def errors(factors, truth):
    return np.log2(factors.div(np.asarray(truth), axis=0)).std(ddof=0)


def simulated_errors(scenario, seeds=3):
    runs = (sw.datasets.simulate(**scenario, rng=seed) for seed in range(seeds))
    return sum(errors(all_factors(adata), adata.obs["true_size_factor"]) for adata in runs) / seeds


def coverage(scenario, seeds=40):
    scores = []
    for seed in range(seeds):
        adata = sw.datasets.simulate(**scenario | {"n_cells": min(scenario["n_cells"], 300)}, rng=seed)
        sw.pp.size_factors(adata, "group")
        table = adata.uns["wrench"]["groups"]
        truth = np.log(adata.obs["true_composition_factor"]).groupby(adata.obs["group"], observed=True).mean()
        miss = np.log(table["composition_factor"].to_numpy()) - truth.to_numpy()
        scores += list((miss - miss.mean()) / table["standard_error"].to_numpy())
    return pd.Series({"covered": np.mean(np.abs(scores) < 1.96), "rms z": np.sqrt(np.mean(np.square(scores)))})


def draw(path):
    adata = sw.datasets.simulate(**SCENARIOS["up"] | {"n_cells": 900})
    factors, truth = all_factors(adata), adata.obs["true_size_factor"]
    titles = {
        "total": "Library size",
        "pooling": "scran's pooling, with labels",
        "robust, no labels": "sc_wrench, no labels",
    }
    figure, axes = plt.subplots(1, 3, figsize=(9.6, 3.1), sharex=True, sharey=True, layout="constrained")
    for ax, (method, title) in zip(axes, titles.items(), strict=True):
        miss = np.log2(factors[method] / truth)
        for code, (colour, marker) in enumerate([("#0072B2", "o"), ("#E69F00", "s"), ("#009E73", "^")]):
            cells = adata.obs["group"].cat.codes == code
            ax.scatter(
                adata.X.sum(axis=1).A1[cells], miss[cells], 6, colour, marker=marker, lw=0, label=f"Type {code + 1}"
            )
        ax.axhline(0, color="0.3", lw=0.8)
        ax.set(title=f"{title}\nerror {miss.std(ddof=0):.2f}", xscale="log", xlabel="Depth (counts per cell)")
        ax.set_xticks([300, 1000, 3000], ["300", "1,000", "3,000"])
        ax.tick_params(axis="x", which="minor", labelbottom=False)
        ax.spines[["top", "right"]].set_visible(False)
    axes[0].set_ylabel("Estimated / true size factor (log$_2$)")
    axes[2].legend(frameon=False, markerscale=2, loc="lower right")
    figure.savefig(path, dpi=130)


def markdown(table, digits=3):
    rows = [["", *table.columns], ["---"] * (table.shape[1] + 1)]
    rows += [
        [f"`{name}`", *("refuses" if np.isnan(v) else f"{v:.{digits}f}" for v in row)] for name, row in table.iterrows()
    ]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["simulated", "coverage", "figure"])
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", UserWarning)
    if arguments.part == "figure":
        draw(Path(__file__).parents[1] / "docs/_static/accuracy.png")
    else:
        measure = simulated_errors if arguments.part == "simulated" else coverage
        print(markdown(pd.DataFrame({name: measure(scenario) for name, scenario in SCENARIOS.items()})))
