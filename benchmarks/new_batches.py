"""How near `fitted_on` brings new cells to the factors that they get with all their genes and labels.

A quarter of each data set is the query, and the rest is the atlas. SC_WRENCH_DATA names the folder of data.
"""

import os
from pathlib import Path

import anndata as ad
import numpy as np

import sc_wrench as sw

LABELS = {
    "zheng2017_pbmc_facs": "cell_type",
    "baron2016_mouse1": "cell_type",
    "kang2018_muscat": "cell_type",
    "kang2018_harmony": "group",
}


def log_factors(query, atlas):
    return np.log2(sw.pp.size_factors(query, fitted_on=atlas, copy=True).obs["wrench_size_factor"])


for name, label in LABELS.items():
    adata = ad.read_h5ad(Path(os.environ["SC_WRENCH_DATA"]) / f"{name}.h5ad")
    is_new = np.arange(adata.n_obs) % 4 == 0
    atlas, query = sw.pp.size_factors(adata[~is_new], label, copy=True), adata[is_new].copy()
    lottery = np.random.default_rng(0).random(adata.n_vars)
    cases = {"no labels": ad.AnnData(query.X, query.obs[[]], query.var)}
    cases |= {f"{share:.0%} of genes missing": query[:, lottery >= share] for share in (0.05, 0.2)}
    for case, reduced in cases.items():
        error = log_factors(reduced, atlas) - log_factors(query, atlas)
        worst = error.groupby(query.obs[label], observed=True).mean().abs().max()
        print(
            f"{name:20} {case:21} {(error.abs() < 0.03).mean():4.0%} within 0.03 log2; worst label's mean {worst:.3f}"
        )

CONDITIONS = {
    "kang2018_harmony": ("group", "stim"),
    "kang2018_muscat": ("group", "stim"),
    "gierlinski2015_yeast": ("strain", "Snf2"),
    "fission_timecourse": ("minute", 30),
    "phage_pseudomonas_brandao2021": ("minutes", 15),
}
for name, (label, new) in CONDITIONS.items():
    adata = ad.read_h5ad(Path(os.environ["SC_WRENCH_DATA"]) / f"{name}.h5ad")
    adata = adata if isinstance(new, str) else adata[adata.obs[label].isin([0, new])]
    is_new = (adata.obs[label] == new).to_numpy()
    together = np.log2(sw.pp.size_factors(adata, label, copy=True).obs["wrench_composition_factor"])
    query = sw.pp.size_factors(adata[is_new], fitted_on=sw.pp.size_factors(adata[~is_new], copy=True), copy=True)
    print(
        f"{name:20} {new} on an atlas without it: {np.log2(query.obs['wrench_composition_factor']).mean():.2f} log2; "
        f"fitted together: {together[is_new].mean() - together[~is_new].mean():.2f}"
    )
