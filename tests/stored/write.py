"""Write this release's file for test_stored.py. Earlier files are never written again."""

from importlib.metadata import version
from pathlib import Path

import numpy as np

import sc_wrench as sw

if __name__ == "__main__":
    adata = sw.datasets.simulate(40, 120, groups=2, depth=8000, n_spike_ins=8)
    adata.obs["group"] = adata.obs["group"].cat.rename_categories(["CD4/8", "_$x$"])
    adata.obs["outcome"] = adata.obs["true_composition_factor"]
    adata.var["family"] = [f"family {number}" for number in np.arange(adata.n_vars) // 16]
    sw.tl.relative_shift(adata, "outcome", tree=["family"])
    adata.obs["high"] = adata.obs["outcome"] > adata.obs["outcome"].median()
    sw.tl.relative_shift(adata, "high", tree=["family"], power="cv", key_added="classes")
    sw.tl.differential(adata, "~ group", ("group", "_$x$", "CD4/8"))
    contrasts = {"a/b": ("group", "_$x$", "rest"), "any": "group"}
    sw.tl.differential(adata, "~ group", contrasts, rank="family", key_added="families")
    sw.pp.normalize(adata, log=True, out_layer="logged", key_added="logged")
    sw.pp.normalize(adata, size_factors="true_size_factor", out_layer="true", key_added="given")
    sw.pp.size_factors(adata, "group", covariates="outcome", key_added="along")
    sw.pp.size_factors(adata, "group", method="w2", key_added="published")
    sw.pp.normalize(adata, target_sum=1e4)
    sw.tl.markers(adata, "group")
    sw.tl.fold_change_bias(adata, "group")
    sw.tl.pseudocount_bias(adata, groupby="group")
    sw.tl.spike_in_trend(adata, "group")
    sw.tl.compare_methods(adata, "group")
    adata.write_h5ad(Path(__file__).with_name(f"{version('sc-wrench')}.h5ad"))
