"""Measure the diagnostics: speed of the tools and plots, coverage of the fold-change interval, and real results."""

import argparse
import io
import time
from functools import partial
from pathlib import Path

import anndata as ad
import matplotlib.pyplot as plt
import numpy as np
from common import baseline_seconds, large_input, seconds, shell

import sc_wrench as sw

TOOLS = ("pseudocount_bias", "spike_in_trend", "compare_methods", "fold_change_bias")
DESIGNS = {
    "nothing changes, 400 cells": {"n_cells": 400, "changed": 0},
    "20% change, 60 cells": {"n_cells": 60},
    "20% change, 2,000 cells": {"n_cells": 2000},
    "20% change, 400 cells of 300 counts": {"n_cells": 400, "depth": 300},
    "20% change, 380 and 20 cells": {"n_cells": 400, "groups": [19, 1]},
    "40% change, all upward, 400 cells": {"n_cells": 400, "changed": 0.4, "up": 1},
    "20% change by about 1.4-fold, 400 cells": {"n_cells": 400, "log2_fold_change": 0.5, "log2_fold_change_sd": 0.3},
    "20% change, 6 bulk samples": {"n_cells": 6, "depth": 1e6, "noise": 0.25},
}


def tools(arguments):
    """Time each tool with no factors stored, so that it also estimates the default method's."""
    adata = ad.read_h5ad(arguments.large) if arguments.large else large_input()
    adata.var_names = [*adata.var_names[:-92], *(f"ERCC-{i:05}" for i in range(92))]
    baseline = baseline_seconds(adata, repeats=3)
    print(f"scanpy baseline: {baseline:.2f} s")
    for tool in TOOLS:
        taken = seconds(getattr(sw.tl, tool), partial(shell, adata), arguments.repeats)
        print(f"tl.{tool}: {taken:.2f} s, {taken / baseline:.1f} times the baseline", flush=True)


def plots(arguments):
    """Time each plot of a million cells in 60 groups, from the call to a finished PNG."""
    adata = sw.datasets.simulate(1_000_000, 200, groups=60, depth=300, n_spike_ins=10, spike_in_share=0.2)
    sw.pp.size_factors(adata, "group")
    for tool in TOOLS:
        getattr(sw.tl, tool)(adata)
    for plot in ("size_factors", *TOOLS, "agreement"):
        started = time.perf_counter()
        getattr(sw.pl, plot)(adata, show=False)
        plt.savefig(io.BytesIO(), format="png")
        print(f"pl.{plot}: {time.perf_counter() - started:.1f} s", flush=True)
        plt.close()


def coverage(arguments):
    """Count how often the 95% interval of the fold-change shift holds the simulated truth."""
    for name, design in DESIGNS.items():
        errors, margins = [], []
        for seed in range(1000, 1000 + arguments.simulations):
            adata = sw.datasets.simulate(**{"groups": 2, **design}, rng=seed)
            sw.tl.fold_change_bias(adata, "group", reference="group_0")
            result = adata.uns["wrench_fold_change_bias"]
            sums = adata.obs.assign(depth=adata.X.sum(axis=1).A1).groupby("group", observed=True).sum()
            errors.append(result["shift"] - np.log2(sums["true_size_factor"] / sums["depth"]).diff().iloc[1])
            margins.append(result["high"] - result["shift"])
        print(
            f"{name}: covered {np.mean(np.abs(errors) <= margins):.0%}, mean error {np.mean(errors):+.3f}, "
            f"root mean square {np.sqrt(np.mean(np.square(errors))):.3f}, median half-width {np.median(margins):.3f}",
            flush=True,
        )


def real(arguments):
    """Print the readings for public data, and draw the figures of docs/diagnostics.md."""

    def diagnose(name, tool, *groupby, **options):
        adata = ad.read_h5ad(arguments.data / f"{name}.h5ad")
        getattr(sw.tl, tool)(adata, *groupby, **options)
        result = adata.uns[f"wrench_{tool}"]
        print(name, result.get("reading", ""), result.get("methods", ""), sep="\n")
        return adata

    def draw(plot, adata, **options):
        getattr(sw.pl, plot)(adata, show=False, **options)
        plt.savefig(arguments.figures / f"{plot}.webp", dpi=110, pil_kwargs={"quality": 85})
        plt.close()

    draw("pseudocount_bias", diagnose("mouse_diet", "pseudocount_bias"))
    draw("spike_in_trend", diagnose("cellbench_rnamix_celseq2", "spike_in_trend", "mix"))
    diagnose("cimseq_sorted_multiplets_reads", "spike_in_trend", "plate")
    ocean = diagnose("tara_oceans", "compare_methods", "layer_code")
    draw("agreement", ocean, methods=["robust", "w2", "tmm"], against="fc_bacteria_per_ml", invert=True)
    blood = diagnose("zheng2017_pbmc_facs", "compare_methods", "cell_type")
    draw("compare_methods", blood)
    sw.pp.size_factors(blood, "cell_type")
    draw("size_factors", blood)
    draw(
        "fold_change_bias",
        diagnose("baron2016_mouse1", "fold_change_bias", "cell_type", group="beta", reference="ductal"),
    )


if __name__ == "__main__":
    parts = {part.__name__: part for part in (tools, plots, coverage, real)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--data", type=Path, help="the folder of real data, for `real`")
    parser.add_argument("--figures", type=Path, default=Path(__file__).parents[1] / "docs/_static/diagnostics")
    parser.add_argument("--large", type=Path, help="the 100,000-cell input as an h5ad file, to spare simulating it")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--simulations", type=int, default=50)
    arguments = parser.parse_args()
    if arguments.part == "real" and arguments.data is None:
        parser.error("`real` needs --data")
    plt.switch_backend("Agg")
    parts[arguments.part](arguments)
