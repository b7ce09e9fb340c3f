"""Measure the diagnostics: their speed, their agreement with simulated truth and with thinning, and real results."""

import argparse
import io
import time
from functools import partial
from pathlib import Path

import anndata as ad
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import scanpy as sc
import scipy.sparse as sp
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


def thin(adata, kept, rng):
    """Keep a share of each cell's reads."""
    counts = sp.csr_matrix(adata.X, copy=True)
    counts.data = rng.binomial(counts.data.astype(int), np.repeat(kept, np.diff(counts.indptr))).astype(np.float32)
    return ad.AnnData(counts, obs=adata.obs.copy(), var=adata.var[[]])


def half_thinned(path, cell_type, rng):
    """Cells of one type, dealt to eight samples, of which four keep half their reads."""
    adata = ad.read_h5ad(path)
    adata = adata[adata.obs["cell_type"] == cell_type].copy()
    sample = rng.permutation(adata.n_obs) % 8
    adata.obs = pd.DataFrame({"sample": sample, "reads": np.where(sample < 4, "half", "all")}, index=adata.obs_names)
    adata = thin(adata, np.where(sample < 4, 0.5, 1), rng)
    sc.pp.filter_genes(adata, min_cells=1)
    return adata


def called(adata, target_sum):
    """What scanpy's tests find after `normalize` and `log1p`, and what `pseudocount_bias` expects."""
    adata = sw.pp.normalize(adata, "reads", target_sum=target_sum, copy=True)
    sw.tl.pseudocount_bias(adata, 1, groupby="reads", group="half")
    sc.pp.log1p(adata)
    expected = adata.uns["wrench_pseudocount_bias"]["log1p"]["targets"]
    genes = adata.varm["wrench_pseudocount_bias"].query("mean_count > 0.1")
    row = {"difference": genes["difference"].mean(), "expected": genes["false_difference"].mean()}
    row |= expected.loc["current", ["n_shifted", "n_false_t", "n_false_wilcoxon"]].to_dict()
    for test in ("t-test", "wilcoxon"):
        sc.tl.rank_genes_groups(adata, "reads", groups=["half"], reference="all", method=test)
        row[test] = (sc.get.rank_genes_groups_df(adata, "half")["pvals_adj"] < 0.05).sum()
    return row | {"smaller": expected["target_sum"]["smaller"]}


def thinning(arguments):
    """Check the bias of log1p, and each remedy, on real cells that differ in depth alone. Means of five thinnings."""
    for name, cell_type in (("zheng2017_pbmc_facs", "T cell"), ("baron2016_mouse1", "beta")):
        runs = []
        for rng in map(np.random.default_rng, range(5)):
            adata = half_thinned(arguments.data / f"{name}.h5ad", cell_type, rng)
            rows = {"target_sum=1e4": called(adata, 1e4), "default": called(adata, None)}
            rows["smaller"] = called(adata, rows["default"]["smaller"])
            sw.pp.size_factors(adata, "reads")
            size = np.log(adata.obs["wrench_size_factor"]).groupby(adata.obs["reads"]).transform("mean")
            kept = np.exp(size.min() - size).to_numpy()
            rows["downsampled"] = called(thin(adata, kept, rng), 1e4)
            totals = (adata.obs["wrench_depth"] * kept).round().to_numpy(int)
            rows["by scanpy"] = called(sc.pp.downsample_counts(adata, totals, copy=True), 1e4)
            sw.tl.differential(adata, "~ reads", ("reads", "half", "all"), sample="sample")
            rows["differential"] = {"t-test": (sw.get.differential(adata)["adjusted_p_value"] < 0.05).sum()}
            runs.append(pd.DataFrame(rows).T)
        print(name, adata.shape, pd.concat(runs).groupby(level=0, sort=False).mean().round(3).to_string(), sep="\n")


def real(arguments):
    """Print the readings for public data, and draw the figures of docs/diagnostics.md."""

    def diagnose(name, tool, *groupby, **options):
        adata = ad.read_h5ad(arguments.data / f"{name}.h5ad")
        getattr(sw.tl, tool)(adata, *groupby, **options)
        result = adata.uns[f"wrench_{tool}"]
        print(name, result.get("reading", ""), result.get("methods", ""), sep="\n")
        return adata

    def draw(plot, adata, name=None, **options):
        getattr(sw.pl, plot)(adata, show=False, **options)
        plt.savefig(arguments.figures / f"{name or plot}.webp", dpi=110, pil_kwargs={"quality": 85})
        plt.close()

    draw("pseudocount_bias", diagnose("mouse_diet", "pseudocount_bias"))
    halved = half_thinned(arguments.data / "zheng2017_pbmc_facs.h5ad", "T cell", np.random.default_rng(0))
    sw.tl.pseudocount_bias(halved, groupby="reads", target_sum=1e4)
    draw("pseudocount_bias", halved, "log1p_bias")
    draw("fold_change_bias", diagnose("kang2018_muscat", "fold_change_bias", "group", by="cell_type"), "shifts")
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
    parts = {part.__name__: part for part in (tools, plots, coverage, thinning, real)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--data", type=Path, help="the folder of real data, for `thinning` and `real`")
    parser.add_argument("--figures", type=Path, default=Path(__file__).parents[1] / "docs/_static/diagnostics")
    parser.add_argument("--large", type=Path, help="the 100,000-cell input as an h5ad file, to spare simulating it")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--simulations", type=int, default=50)
    arguments = parser.parse_args()
    if arguments.part in ("thinning", "real") and arguments.data is None:
        parser.error(f"`{arguments.part}` needs --data")
    plt.switch_backend("Agg")
    parts[arguments.part](arguments)
