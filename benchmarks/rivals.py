"""The rival methods beside R's packages: agreement and speed on real data, and speed on 100,000 simulated cells.

python benchmarks/rivals.py --data FOLDER [--sets NAME ...] [--methods NAME ...]
python benchmarks/rivals.py
"""

import argparse
import subprocess
import tempfile
from functools import partial
from pathlib import Path

import anndata as ad
import numpy as np
import scipy.io
from common import baseline_seconds, large_input, seconds, shell

import sc_wrench as sw
from sc_wrench._estimators import UnsuitableDataError

# The names that rivals.R knows, and our arguments for each.
VARIANTS = {
    "tmm": {"method": "tmm"},
    "deseq": {"method": "deseq"},
    "deseq_pseudocount": {"method": "deseq", "pseudocount": 1},
    "poscounts": {"method": "poscounts"},
    "css": {"method": "css"},
    "clr": {"method": "clr"},
    "pooling": {"method": "pooling", "find_clusters": False},
    "pooling_clusters": {"method": "pooling"},
    "pooling_groups": {"method": "pooling", "groupby": "group"},
}
LABELS = ("facs_population", "cell_line", "diet", "health_status")


def run_r(adata, variants):
    """Each variant's seconds and size factors in R."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        scipy.io.mmwrite(folder / "counts.mtx", adata.X.astype(np.float64))
        np.savetxt(folder / "groups.txt", adata.obs["group"].cat.codes, "%04d")
        subprocess.run(["Rscript", Path(__file__).with_suffix(".R"), folder, *variants], check=True)
        results = {variant: np.genfromtxt(folder / f"{variant}.txt") for variant in variants}
    return {variant: (values[0], values[1:]) for variant, values in results.items()}


def read(path):
    adata = ad.read_h5ad(path)
    adata = adata[:, ~adata.var["is_spike"]].copy() if "is_spike" in adata.var else adata
    adata.obs["group"] = next((adata.obs[name] for name in LABELS if name in adata.obs), "all")
    adata.obs["group"] = adata.obs["group"].astype("category")
    return adata


def beside_r(path, variants):
    adata = read(path)
    for variant in variants:
        r_seconds, theirs = run_r(adata, [variant])[variant]
        estimate = partial(sw.pp.size_factors, **VARIANTS[variant])
        start = f"{path.stem:32}{variant:18} R {r_seconds:6.2f} s"
        try:
            estimate(adata)
        except UnsuitableDataError as error:
            print(f"{start}  ({(~(theirs > 0)).sum()} not positive)  refused: {str(error)[:110]}")
            continue
        gap = np.log(adata.obs["wrench_size_factor"] / theirs)
        ours = seconds(estimate, partial(shell, adata), 3)
        print(f"{start}  ours {ours:6.3f} s  {r_seconds / ours:5.0f}x  differs by {abs(gap - gap.mean()).max():.0e}")


def at_scale(variants, n_cells):
    adata = large_input(n_cells)
    baseline = baseline_seconds(adata, 1)
    print(f"scanpy's normalize_total, keeping the counts: {baseline:.2f} s")
    for variant in variants:
        try:
            ours = seconds(partial(sw.pp.size_factors, **VARIANTS[variant]), partial(shell, adata), 1)
            print(f"{variant:18}{ours:6.2f} s  {ours / baseline:5.1f}x the baseline")
        except UnsuitableDataError as error:
            print(f"{variant:18}refused: {error}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path)
    parser.add_argument("--sets", nargs="+", default=["zheng2017_pbmc_facs"])
    parser.add_argument("--methods", nargs="+", default=list(VARIANTS), choices=list(VARIANTS))
    parser.add_argument("--cells", type=int, default=100_000, help="how many to simulate, without --data")
    arguments = parser.parse_args()
    if arguments.data is None:
        at_scale(arguments.methods, arguments.cells)
    else:
        for name in arguments.sets:
            beside_r(arguments.data / f"{name}.h5ad", arguments.methods)
