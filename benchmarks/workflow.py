"""What `normalize` changes in scanpy's workflow against `normalize_total`: clusters, markers and fold changes."""

import argparse
import warnings
from pathlib import Path

import anndata as ad
import numpy as np
import scanpy as sc
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score

import sc_wrench as sw

STUDIES = {"Blood": "zheng2017_pbmc_facs", "Pancreas": "baron2016_mouse1"}
LEAST_CELLS = 20


def analyse(adata, normalize, types):
    """Return the principal components, each type's top 20 markers, and the test of the two largest types."""
    adata = adata.copy()
    normalize(adata, target_sum=1e4)
    sc.pp.log1p(adata)
    sc.pp.highly_variable_genes(adata, n_top_genes=2000)
    sc.pp.pca(adata, n_comps=20)
    sc.tl.rank_genes_groups(adata, "cell_type", groups=types, method="t-test")
    markers = [set(adata.uns["rank_genes_groups"]["names"][name][:20]) for name in types]
    sc.tl.rank_genes_groups(adata, "cell_type", groups=types[:1], reference=types[1], method="t-test")
    return adata.obsm["X_pca"], markers, sc.get.rank_genes_groups_df(adata, types[0]).set_index("names")


def agreement(first, second, k, seeds):
    clusters = (
        KMeans(k, n_init=10, random_state=seed).fit_predict(x) for x, seed in zip((first, second), seeds, strict=True)
    )
    return adjusted_rand_score(*clusters)


def calls(test):
    return np.sign(test["logfoldchanges"]) * (test["pvals_adj"] < 0.05)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder of real data")
    folder = parser.parse_args().data
    warnings.simplefilter("ignore")
    for title, name in STUDIES.items():
        adata = ad.read_h5ad(folder / f"{name}.h5ad")
        adata.X = adata.X.astype(np.float32)
        sc.pp.filter_genes(adata, min_cells=3)
        types = adata.obs["cell_type"].value_counts().loc[lambda n: n >= LEAST_CELLS].index.tolist()
        scores, markers, tests = zip(
            *(analyse(adata, normalize, types) for normalize in (sc.pp.normalize_total, sw.pp.normalize)), strict=True
        )
        total, ours = (test.loc[adata.var_names[adata.var["n_cells"] > 0.1 * adata.n_obs]] for test in tests)
        print(
            f"{title}: {np.mean([len(a & b) for a, b in zip(*markers, strict=True)]):.1f} of 20 markers are shared. "
            f"{types[0]} over {types[1]}: log2 changes move "
            f"by {(ours['logfoldchanges'] - total['logfoldchanges']).median():.2f}, and the verdict changes for "
            f"{(calls(ours) != calls(total)).mean():.0%} of {len(ours):,} genes."
        )
        for k in sorted({len(types), adata.obs["cell_type"].nunique()}):
            print(
                f"  {k} clusters: adjusted Rand index {agreement(*scores, k, (0, 0)):.2f}, "
                f"and {agreement(scores[0], scores[0], k, (0, 1)):.2f} between two seeds"
            )
