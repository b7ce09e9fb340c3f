"""Simulate cells whose true size factors are known, normalize them, and compare with library size."""

import numpy as np

import sc_wrench as sw

adata = sw.datasets.simulate(3000, groups=3, changed=0.3)
sw.pp.normalize(adata)

print(f"{adata.n_obs:,} cells; in two of three groups 30% of the genes change. No labels were given.\n")
print(adata.uns["wrench"]["groups"].round(3), "\n")
print("Error of the size factors (root mean square, log2)")
for name, column in {"library size": "wrench_depth", "sc_wrench": "wrench_size_factor"}.items():
    print(f"  {name:<14}{np.log2(adata.obs[column] / adata.obs['true_size_factor']).std():.3f}")
