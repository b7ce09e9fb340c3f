"""Take simulated cells from counts to logged values and markers, beside scanpy's usual recipe."""

import numpy as np
import scanpy as sc

import sc_wrench as sw

adata = sw.datasets.simulate(3000, groups=3, changed=0.3)

# A random half of the cells lose two thirds of their reads. That should give them no markers.
rng = np.random.default_rng(0)
kept = rng.choice([1, 1 / 3], adata.n_obs)
adata.X.data[:] = rng.binomial(adata.X.data.astype(int), kept.repeat(np.diff(adata.X.indptr)))
adata.obs["reads"] = np.where(kept < 1, "a third", "all")
usual = adata.copy()

sw.pp.normalize(adata, log=True)
sw.tl.markers(adata, "group")
print("Markers of one of three groups of cells")
print(sc.get.rank_genes_groups_df(adata, "group_1", key="wrench_markers").head(3).round(2).to_string(), "\n")

sw.tl.markers(adata, "reads", key_added="by_depth")
sc.pp.normalize_total(usual, target_sum=1e4)
sc.pp.log1p(usual)
sc.tl.rank_genes_groups(usual, "reads", method="t-test", key_added="by_depth")

print(f"{'':<14}{'False markers of depth':>24}{'Error of size factors (log2)':>32}")
for name, cells, column in (("library size", usual, "wrench_depth"), ("sc_wrench", adata, "wrench_size_factor")):
    false = (cells.uns["by_depth"]["pvals_adj"]["a third"] < 0.05).sum()
    error = np.log2(adata.obs[column] / (adata.obs["true_size_factor"] * kept)).std()
    print(f"{name:<14}{false:>24,}{error:>32.3f}")
