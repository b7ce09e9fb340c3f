"""Any-difference tests, averaged contrasts and a least change on real samples, beside voom. Needs R with edgeR.

`rates` deals the samples of one population at random to the levels, and takes reads from a fifth of the features.
"""

import argparse
import subprocess
import tempfile
import warnings
from functools import partial
from pathlib import Path

import anndata as ad
import numpy as np
import pandas as pd
from common import seconds
from differential_expression import CHANGED, STUDIES
from differential_peers import read
from scipy import stats

import sc_wrench as sw

REPEATS, FEATURES, LEAST = 20, 500, 1.0
SOURCES = {  # the data set, its population, the number of samples, and the usual fold change
    "Yeast": ("gierlinski2015_yeast", "strain == 'WT' and not bad_replicate", 12, 2),
    "Human cell lines": ("pickrell2010_lcl", None, 24, 3),
    "Metagenomes": ("wirbel2019_crc", "group == 'CTR'", 180, 8),
    "Ocean": ("tara_oceans", "layer_code == 'SRF'", 48, 8),
}
QUESTIONS = {  # the number of levels, and our arguments
    "any of 3": (3, {"contrast": "level"}),
    "any of 6": (6, {"contrast": "level"}),
    "averaged": (3, {"contrast": ("level", ["l1", "l2"], "l0")}),
    "least": (2, {"contrast": ("level", "l1", "l0"), "min_change": LEAST}),
}


def voom(tables, design, weights, least=0.0):
    """Return each table's t or F statistics and p-values, for coefficients × tested `weights`."""
    with tempfile.TemporaryDirectory() as folder:
        np.savetxt(f"{folder}/weights.csv", weights, delimiter=",")
        for number, adata in enumerate(tables):
            np.savetxt(f"{folder}/{number}.counts.csv", adata.X, "%d", ",")
            adata.obs.to_csv(f"{folder}/{number}.samples.csv", index=False)
        subprocess.run(["Rscript", Path(__file__).with_suffix(".R"), folder, design, str(least)], check=True)
        return [pd.read_csv(f"{folder}/{number}.voom.csv") for number in range(len(tables))]


def ours(adata, design, **options):
    sw.tl.differential(adata, design, **options)
    return sw.get.differential(adata).set_index("feature").reindex(adata.var_names)


def deal(source, n_samples, fold, question, seed):
    """In an even run nothing changes, or nothing by more than the least change. `var["changed"]` is the truth."""
    rng, n_levels = np.random.default_rng(seed), QUESTIONS[question][0]
    counts, level = source.X[rng.permutation(source.n_obs)[:n_samples]], np.arange(n_samples) % n_levels
    common = np.flatnonzero(((counts > 0).mean(axis=0) >= 0.25) & (counts.mean(axis=0) >= 1))
    counts = counts[:, rng.permutation(common)[:FEATURES]]
    n = counts.shape[1]
    changed = (rng.random(n) < 0.2) & bool(seed % 2)
    size = changed * (np.log2(fold) * rng.uniform(0.5, 1.5, n) + LEAST * (question == "least"))
    if question == "least":
        size = np.where(changed, size, (rng.random(n) < 0.2) * rng.uniform(0, LEAST, n))
    if question.startswith("any"):
        poorer = rng.permuted(np.tile(np.arange(n_levels) % 2, (n, 1)), axis=1).T
    else:
        poorer = (np.arange(n_levels) > 0)[:, None] == (rng.random(n) < 0.7)
    kept = 2 ** -(poorer * size)[level] * rng.uniform(0.3, 1, (n_samples, 1))
    obs = pd.DataFrame({"level": [f"l{each}" for each in level]}).rename(index=str)
    adata = ad.AnnData(rng.binomial(counts, kept), obs, pd.DataFrame({"changed": changed}).rename(index=str))
    return adata[adata.X.any(axis=1), adata.X.any(axis=0)].copy()


def scored(tables, calls):
    truths = [adata.var["changed"].to_numpy() for adata in tables]
    false = [np.sum(called & ~truth) / max(called.sum(), 1) for called, truth in zip(calls, truths, strict=True)]
    found = [called[truth].mean() for called, truth in zip(calls[1::2], truths[1::2], strict=True)]
    return {"null": np.mean(false[::2]), "fdr": np.mean(false[1::2]), "power": np.mean(found)}


def rates():
    rows = {}
    for name, (data, query, n_samples, fold) in SOURCES.items():
        source = read(data, query)
        for question, (n_levels, options) in QUESTIONS.items():
            tables = [deal(source, n_samples, fold, question, seed) for seed in range(2 * REPEATS)]
            weights = np.eye(n_levels)[:, 1:]
            weights = weights.mean(axis=1) if question == "averaged" else weights
            peers = voom(tables, "~ level", weights, options.get("min_change", 0))
            calls = [ours(adata, "~ level", **options)["adjusted_p_value"].to_numpy() < 0.1 for adata in tables]
            rows[question, name, "ours"] = scored(tables, calls)
            rows[question, name, "voom"] = scored(tables, [stats.false_discovery_control(t["p"]) < 0.1 for t in peers])
    table = pd.DataFrame(rows).T
    print(table.unstack().round(2).to_string(), table.groupby(level=[0, 2]).mean().unstack().round(3), sep="\n")


def coverage():
    """The share of 95% intervals that hold the true change, in the studies of differential_expression.py."""
    for name, study in STUDIES.items():
        source, inside = read(study.data, study.query, 0 if study.pooled else 500), []
        for seed in range(REPEATS):
            adata = study.draw(source, seed, CHANGED)
            table = ours(adata, "~ block + x" if study.block else "~ x", contrast="x").join(adata.var).dropna()
            inside.append(table.assign(inside=table["log2_truth"].between(table["low"], table["high"])))
        table = pd.concat(inside)
        print(f"{name}: {table['inside'].mean():.1%}; if changed {table['inside'][table['sign'] != 0].mean():.1%}")


def by_levels():
    """Ten tables in one call, of which one responds: the false calls of all, and that one's power."""
    for name in ("T cells, pooled", "Yeast", "Human cell lines", "Stool, Belgian"):
        study, rows = STUDIES[name], []
        source = read(study.data, study.query, 0 if study.pooled else 500)
        for seed in range(REPEATS):
            parts = [study.draw(source, 10 * seed + level, CHANGED * (level == 0)) for level in range(10)]
            whole = ad.concat(parts, join="outer", label="type", index_unique="-", fill_value=0)
            sw.tl.differential(whole, "~ x", "x", by="type")
            called = sw.get.differential(whole).query("adjusted_p_value < 0.1")
            sign = parts[0].var["sign"]
            right = (called["type"] == "0") & (called["feature"].map(sign) * called["log2_fold_change"] > 0)
            alone = ours(parts[0], "~ x", contrast="x").query("adjusted_p_value < 0.1")
            right_alone = (alone["log2_fold_change"] * sign > 0).sum()
            rows.append([1 - right.mean() if len(called) else 0, right.sum(), right_alone])
        false, together, apart = np.mean(rows, axis=0)
        print(f"{name}: {false:.1%} false; {together / apart:.0%} of the true calls that it gets alone")


def time_course():
    adata = read("fission_timecourse")
    adata = adata[:, adata.X.mean(axis=0) >= 5].copy()
    adata.obs["time"] = [f"t{minute:03}" for minute in adata.obs["minute"]]
    wild = adata[adata.obs["strain"] == "wt"].copy()
    cases = {
        "minute 15": (wild, "~ time", ("time", "t015", "t000"), np.eye(6)[1]),
        "minute 30": (wild, "~ time", ("time", "t030", "t000"), np.eye(6)[2]),
        "any time": (wild, "~ time", "time", np.eye(6)[:, 1:]),
        "strain × time": (adata, "~ strain * time", "strain:time", np.eye(12)[:, 7:]),
    }
    for name, (table, design, contrast, weights) in cases.items():
        mine, (peer,) = ours(table, design, contrast=contrast), voom([table], design, weights)
        called, theirs = mine["adjusted_p_value"].to_numpy() < 0.1, stats.false_discovery_control(peer["p"]) < 0.1
        likeness = stats.spearmanr(mine["statistic"], peer["statistic"], nan_policy="omit").statistic
        print(f"{name}: {called.sum()} calls, voom {theirs.sum()}, both {np.sum(called & theirs)}; r = {likeness:.2f}")

    times = sorted(set(adata.obs["time"]))
    ten = {f"{a} {b}": ("time", b, a) for a in times[:5] for b in times[:5] if a < b}
    one, many = (
        seconds(partial(sw.tl.differential, design="~ strain + time", contrast=contrast), adata.copy)
        for contrast in (ten["t000 t015"], ten)
    )
    print(f"Ten contrasts take {many / one:.1f} times as long as one ({one:.3f} s)")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    parts = {part.__name__: part for part in (rates, coverage, by_levels, time_course)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    for name in parser.parse_args().only:
        parts[name]()
