"""Out-of-fold error on public data, beside a log-contrast lasso on the same folds."""

import argparse
from pathlib import Path

import anndata as ad
import log_contrast
import numpy as np
import pandas as pd

import sc_wrench as sw

RANKS = ["kingdom", "phylum", "class", "order", "family", "genus", "species"]
# The outcome, the covariates, and how many assignments of folds to average.
STUDIES = {
    "combo_bmi": ("bmi", ["fat_intake", "calorie_intake"], 3),
    "scd14_hiv": ("sCD14", [], 2),
    "central_park_soil_ph": ("pH", [], 1),
}
PENALTIES = ["es", "ridge", "l1", "cl2", "dl2"]


def squared_errors(adata, outcome, covariates, penalties, seed):
    y, errors = adata.obs[outcome].to_numpy(), {}
    ranks = [rank for rank in RANKS if rank in adata.var]
    for penalty in penalties:
        sw.tl.relative_shift(adata, outcome, tree=ranks, penalty=penalty, covariates=covariates, rng=seed)
        assert adata.uns["relative_shift"]["converged"]
        errors[penalty] = (y - adata.obs["relative_shift_prediction"].to_numpy()) ** 2
    logs, Z = np.log(np.maximum(adata.X.toarray(), 0.5)), adata.obs[covariates].to_numpy(float)
    folds, predicted = adata.obs["relative_shift_fold"].cat.codes.to_numpy(), np.empty(len(y))
    for test in folds == np.arange(5)[:, None]:
        predicted[test] = log_contrast.predict(logs[~test], y[~test], logs[test], Z[~test], Z[test])
    errors["log-contrast"] = (y - predicted) ** 2
    return pd.DataFrame(errors), adata.uns["relative_shift"]["scores"]["baseline_mse"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--studies", nargs="+", default=list(STUDIES), choices=list(STUDIES))
    parser.add_argument("--penalties", nargs="+", default=PENALTIES, choices=PENALTIES)
    arguments = parser.parse_args()
    for name in arguments.studies:
        outcome, covariates, repeats = STUDIES[name]
        adata = ad.read_h5ad(arguments.data / f"{name}.h5ad")
        runs = [squared_errors(adata, outcome, covariates, arguments.penalties, seed) for seed in range(repeats)]
        errors, baselines = zip(*runs, strict=True)
        relative = sum(errors) / sum(baselines)
        print(f"{name}: mean squared error without the parts {np.mean(baselines):.4g}; relative to that,")
        for method, values in relative.items():
            difference = values - relative["log-contrast"]
            print(
                f"  {method}: {values.mean():.3f} ({difference.mean():+.3f} ± {difference.sem():.3f} on log-contrast)"
            )


if __name__ == "__main__":
    main()
