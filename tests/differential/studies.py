"""Simulated studies with a known truth."""

import anndata as ad
import numpy as np
import pandas as pd

import sc_wrench as sw

B_OVER_A = "condition", "b", "a"


def study(sizes=(6, 6), n_features=400, *, changed=0.0, fold=4.0, noise=0.3, level=30.0, depth=1.0, extra=0.0, seed=0):
    """Poisson-lognormal counts. The first features rise in "b". `extra` is added to the log abundances."""
    rng, in_b = np.random.default_rng(seed), np.repeat([0, 1], sizes)
    change = np.where(np.arange(n_features) < changed * n_features, np.log(fold), 0.0)
    logs = rng.normal(np.log(level), 1, n_features) + np.outer(in_b, change) + extra
    size = np.exp(rng.normal(0, 0.3, len(in_b))) * depth
    counts = rng.poisson(size[:, None] * np.exp(logs + rng.normal(0, noise, logs.shape)))
    obs = pd.DataFrame({"condition": np.where(in_b, "b", "a"), "size": size}).rename(index="s{}".format)
    return ad.AnnData(counts, obs, pd.DataFrame({"truth": change / np.log(2)}).rename(index="f{}".format))


def results(adata, design="~ condition", contrast=B_OVER_A, **options):
    """The table in the order of the features, with their truth."""
    sw.tl.differential(adata, design, contrast, **options)
    return adata.var.join(sw.get.differential(adata).set_index("feature"), how="inner")


def cells(n_donors=3, per_sample=40, n_features=80, seed=0):
    """Two cell types from donors seen in both conditions. The first ten genes rise in T cells alone."""
    rng = np.random.default_rng(seed)
    levels = [[f"d{i}" for i in range(n_donors)], ["a", "b"], ["B $1$", "CD4/8 T"], range(per_sample // 2)]
    obs = pd.MultiIndex.from_product(levels, names=["donor", "condition", "type", "cell"]).to_frame(index=False)
    obs = obs.sample(frac=1, random_state=seed).reset_index(drop=True).rename(index=str)
    obs["sample"] = obs["donor"] + obs["condition"]
    rises = np.outer((obs["condition"] == "b") & (obs["type"] == "CD4/8 T"), np.arange(n_features) < 10)
    counts = rng.poisson(np.exp(rng.normal(0.5, 0.5, n_features)) * 4.0**rises)
    return ad.AnnData(counts.astype(np.float32), obs)
