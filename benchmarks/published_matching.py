"""How the matching regression fares against the median it starts from, as simulated samples get sparser."""

import numpy as np
import pandas as pd

import sc_wrench as sw


def measure(depth, seed):
    adata = sw.datasets.simulate(100, 5000, groups=2, changed=0.1, up=1, depth=depth, rng=seed)

    def logs(method, rng=0):
        sw.pp.size_factors(adata, "group", method=method, rng=rng)
        return np.log2(adata.obs["wrench_size_factor"] / adata.obs["true_size_factor"])

    errors = {method: logs(method).std() for method in ("total", "hurdle_median", "hurdle_matching")}
    between_seeds = (logs("hurdle_matching", 1) - logs("hurdle_matching", 2)).std() / 2**0.5
    return {"depth": depth, "zeros": 1 - adata.X.nnz / np.prod(adata.shape), **errors, "seed alone": between_seeds}


if __name__ == "__main__":
    rows = [measure(depth, seed) for depth in (1_000_000, 100_000, 10_000, 1000, 200) for seed in range(5)]
    print("Root mean square log2 error of the size factors, mean of 5 simulations")
    print(pd.DataFrame(rows).groupby("depth", sort=False).mean().round(3))
