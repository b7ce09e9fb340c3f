"""Relative-shift regression on public data.

real_data.py scores --data FOLDER   out-of-fold R² or AUC, beside CLR ridge, CLR lasso and a random forest
real_data.py table                  print those scores, which `scores` adds to --file one at a time
real_data.py cohorts --data FOLDER  predict each colorectal cancer study from the other four
real_data.py noise --data FOLDER    how often a shuffled outcome is said to beat the baseline
real_data.py halves --data FOLDER   whether nodes that recur in resamples recur in other samples
"""

import argparse
import json
import warnings
from pathlib import Path

import anndata as ad
import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.metrics import r2_score, roc_auc_score

import sc_wrench as sw
from sc_wrench._anndata.regression_inputs import read_study
from sc_wrench.regression._nested import fit_and_test
from sc_wrench.regression._penalties import choose_penalty
from sc_wrench.regression._problem import Task

KEY = "relative_shift"
PENALTIES = ["es", "ridge", "l1", "cl2", "dl2"]
RIVALS = ["CLR ridge", "CLR lasso", "forest"]
# For each file: the column that keeps samples in one fold, how many assignments of folds to average, and the outcomes.
STUDIES = {
    "combo_bmi": (None, 3, ["bmi", "fat_intake", "calorie_intake"]),
    "scd14_hiv": (None, 3, ["sCD14", "HIV_Status", "RiskGroup"]),
    "vandeputte2017_genus": (None, 3, ["health_status", "cells_per_g_frozen"]),
    "vandeputte2021_daily": ("group", 3, ["load"]),
    "mouse_diet": ("mouseID", 1, ["diet"]),
    "soils88_ph": (None, 1, ["pH", "annual_season_temp"]),
    "tara_oceans": (None, 1, ["salinity_psu", "temperature_c", "oxygen_umol_kg", "fc_bacteria_per_ml"]),
    "wirbel2019_crc": (None, 1, ["group", "gender", "age", "bmi"]),
    "central_park_soil_ph": (None, 1, ["pH", "Moisture", "CN", "CO2_C", "C", "N"]),
}
LOGGED = {"cells_per_g_frozen", "load", "fc_bacteria_per_ml"}


def read(folder, name, outcome):
    adata = ad.read_h5ad(folder / f"{name}.h5ad")
    adata = adata[adata.obs[outcome].notna().to_numpy() & (adata.X.sum(axis=1).A1 > 1)].copy()
    if outcome in LOGGED:
        adata.obs[outcome] = np.log10(adata.obs[outcome])
    return adata, [rank for rank in adata.var if rank != "is_spike"]


def rival(method, adata, outcome, groups, seed):
    """Score another method on the folds that `tl.relative_shift` draws from this seed."""
    study = read_study(adata, outcome, [], groups, None)
    y, has_classes = study.outcome.values, study.outcome.classes is not None
    logs = np.log(np.maximum(adata.X.toarray(), 0.5))
    # On log ratios shifted to sum to 1, `ridge` is the plain ridge, and `l1` with a flat tree the plain lasso.
    ratios = np.asfortranarray(logs - logs.mean(axis=1, keepdims=True) + 1 / adata.n_vars)
    penalty = choose_penalty("l1" if method == "CLR lasso" else "ridge", sw.regression.Tree(np.full(adata.n_vars, -1)))
    task = Task(study.samples._replace(proportions=ratios), study.outcome, penalty)
    settings = {"powers": (1,), "rule": "min", "n_folds": 5, "n_resamples": 0, "n_jobs": None}
    tested = fit_and_test(task, study.groups, seed=int(np.random.default_rng(seed).integers(2**31)), **settings)
    predicted, X = tested.predicted, study.samples.proportions
    for test in tested.fold == np.arange(5)[:, None] if method == "forest" else ():
        forest = (RandomForestClassifier if has_classes else RandomForestRegressor)(
            200, max_features="sqrt", random_state=0
        )
        forest.fit(X[~test], y[~test])
        predicted[test] = forest.predict_proba(X[test])[:, 1] if has_classes else forest.predict(X[test])
    return (roc_auc_score if has_classes else r2_score)(y, predicted)


def score(method, adata, ranks, outcome, groups, seed):
    if method in RIVALS:
        return rival(method, adata, outcome, groups, seed)
    penalty, power = (None, 1) if method == "default" else (method, "cv")
    options = {"tree": ranks, "penalty": penalty, "power": power, "groups": groups, "n_resamples": 0, "rng": seed}
    result = sw.tl.relative_shift(adata, outcome, **options, copy=True).uns[KEY]
    assert result["converged"]
    return result["scores"].get("auc", result["scores"].get("r2"))


def scores(arguments):
    done = json.loads(arguments.file.read_text()) if arguments.file.exists() else {}
    for name, (groups, repeats, outcomes) in STUDIES.items():
        for outcome in outcomes:
            adata, ranks = read(arguments.data, name, outcome)
            row = done.setdefault(f"{name} {outcome}", {})
            for method in arguments.methods:
                if method not in row and (ranks or method not in ("l1", "cl2", "dl2")):
                    row[method] = np.mean([score(method, adata, ranks, outcome, groups, k) for k in range(repeats)])
                    arguments.file.write_text(json.dumps(done))


def table(arguments):
    results = pd.DataFrame(json.loads(arguments.file.read_text())).T.reindex(columns=["default", *PENALTIES, *RIVALS])
    best, log_ratios = results[PENALTIES].max(axis=1), results[RIVALS[:2]].max(axis=1)
    print(results.assign(lead=best - log_ratios).round(3).to_string())
    for ours, values in (*results[["default", *PENALTIES]].items(), ("best", best)):
        for theirs, other in (("the better CLR", log_ratios), ("the forest", results["forest"])):
            lead = (values - other).dropna()
            wins = f"{sum(lead > 0)} wins and {sum(lead < 0)} losses"
            print(f"{ours} over {theirs}: mean {lead.mean():+.3f}, worst {lead.min():+.3f}, {wins}")


def cohorts(arguments):
    adata, ranks = read(arguments.data, "wirbel2019_crc", "group")
    adata.obs["cancer"] = adata.obs["group"] == "CRC"
    aucs = {}
    for study in adata.obs["study"].cat.categories:
        rest, new = adata[adata.obs["study"] != study].copy(), adata[adata.obs["study"] == study].copy()
        for penalty, power in (("cl2", 1), ("cl2", "cv"), ("l1", "cv"), ("ridge", "cv")):
            options = {"tree": ranks, "penalty": penalty, "power": power, "groups": "study", "n_folds": 4}
            sw.tl.relative_shift(rest, "cancer", **options, n_resamples=0)
            sw.tl.predict(new, rest)
            auc = roc_auc_score(new.obs["cancer"], new.obs[f"{KEY}_prediction"])
            aucs.setdefault(f"{penalty}, power {power}", {})[study] = auc
    results = pd.DataFrame(aucs).T
    print(results.assign(mean=results.mean(axis=1)).round(2).to_string())


def noise(arguments):
    rng = np.random.default_rng(0)
    for name, outcome in (("scd14_hiv", "sCD14"), ("scd14_hiv", "RiskGroup"), ("combo_bmi", "bmi")):
        (adata, ranks), verdicts = read(arguments.data, name, outcome), []
        for _ in range(100):
            adata.obs[outcome] = rng.permutation(adata.obs[outcome].to_numpy())
            sw.tl.relative_shift(adata, outcome, tree=ranks, penalty="l1", power="cv", n_resamples=0)
            verdicts.append(adata.uns[KEY]["beats_baseline"])
        print(f"{name} {outcome}: {sum(verdicts)} of {len(verdicts)}", flush=True)


def halves(arguments):
    for name, outcome in (("central_park_soil_ph", "pH"), ("wirbel2019_crc", "group")):
        (adata, ranks), found = read(arguments.data, name, outcome), []
        for seed in range(10):
            options = {"tree": ranks, "penalty": "l1", "power": 0.25, "copy": True}
            two = np.array_split(np.random.default_rng(seed).permutation(adata.n_obs), 2)
            nodes = [sw.tl.relative_shift(adata[rows], outcome, **options).uns[KEY]["nodes"] for rows in two]
            for one, other in (nodes, nodes[::-1]):
                found.append(one.assign(recurs=one["shift"] * other["shift"] > 0)[one["shift"] != 0])
        found = pd.concat(found, ignore_index=True)
        band = pd.cut(found["frequency"], [0, 0.5, 0.8, 1.01], right=False)
        print(name, found.groupby(band, observed=True)["recurs"].agg(["size", "mean"]).round(2), sep="\n")


if __name__ == "__main__":
    tasks = {task.__name__: task for task in (scores, table, cohorts, noise, halves)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("task", choices=tasks)
    parser.add_argument("--data", type=Path)
    parser.add_argument("--file", type=Path, default=Path("scores.json"))
    parser.add_argument("--methods", nargs="+", default=["default", *PENALTIES, *RIVALS])
    warnings.filterwarnings("ignore", "Out of fold|This model did not|Rare parts|Neither level")
    arguments = parser.parse_args()
    tasks[arguments.task](arguments)
