"""`tl.differential` on real experiments whose answer is partly known, beside its peers."""

import warnings

import anndata as ad
import numpy as np
import pandas as pd
import scanpy as sc
from differential_peers import NAMES, calls, our_calls, read
from scipy import stats

import sc_wrench as sw

METHODS = "ours", "voom", "edger"


def unequal_depth():
    """T cells dealt into eight samples, four of which keep a third of their reads. Nothing changes."""
    cells, found = read("zheng2017_pbmc_facs", "cell_type == 'T cell'", 0), []
    for seed in range(10):
        rng = np.random.default_rng(seed)
        sample = rng.integers(8, size=cells.n_obs)
        obs = pd.DataFrame({"sample": sample, "x": sample % 2, "side": pd.Categorical(sample % 2).astype(str)})
        counts = rng.binomial(cells.X, np.where(sample % 2, 1 / 3, 1)[:, None])
        adata = ad.AnnData(counts[:, counts.any(axis=0)].astype(np.float32), obs.rename(index=str))
        ours = np.count_nonzero(our_calls(adata, sample="sample"))
        sc.pp.normalize_total(adata)
        sc.pp.log1p(adata)
        sc.tl.rank_genes_groups(adata, "side", groups=["1"], method="wilcoxon")
        found.append([ours, len(sc.get.rank_genes_groups_df(adata, "1", pval_cutoff=0.1))])
    print("Unequal depth, calls in ten runs: ours {}; rank_genes_groups {}".format(*np.transpose(found)))


def few_donors():
    """Small random groups of unrelated donors. Nothing changes."""
    donors, rng = read("pickrell2010_lcl"), np.random.default_rng(0)
    for sizes in ((2, 2), (2, 3), (3, 3), (1, 3), (1, 8)):
        runs_with_calls = 0
        for _ in range(100):
            adata = donors[rng.choice(donors.n_obs, sum(sizes), replace=False)].copy()
            adata.obs["x"] = np.repeat([0, 1], sizes)
            runs_with_calls += our_calls(adata).any()
        print(f"Random donors, {sizes[0]} against {sizes[1]}: {runs_with_calls} of 100 runs make a call")


def screens():
    for name, treated in {"crispr_evers2016": "after", "crispr_sanson2018": "trt"}.items():
        adata = read(name)
        adata.obs["x"] = (adata.obs["group"] == treated).astype(int)
        controls = adata.var["unchanged"].to_numpy()
        for method in METHODS:
            found = calls(method, [adata])[0] != 0
            print(f"{name}, {NAMES[method]}: {found[controls].mean():.1%} of controls, {found.mean():.1%} of all")
        shares = np.log2(adata.X[:, controls].sum(axis=1) / adata.X.sum(axis=1))
        truth, ours = np.polyfit(adata.obs["x"], shares, 1)[0], adata.uns["wrench_differential"]["groups"].iloc[0]
        print(f"  shift {ours['shift']:.2f} ± {ours['normalization_error']:.2f}; by the controls' total {truth:.2f}")
        change = sw.get.differential(adata).set_index("feature").filter(like="log2")
        print(
            "  controls' log2 changes",
            change[adata.var["unchanged"][change.index]].agg(["median", "std"]).round(2).T,
            sep="\n",
        )


def yeast():
    """The judge is a t test of the other replicates' logs, less the median change. It shares no code with a method."""
    adata = read("gierlinski2015_yeast", "not bad_replicate")
    adata = adata[:, adata.X.mean(axis=0) >= 2].copy()
    adata.obs["x"] = mutant = (adata.obs["strain"] != "WT").to_numpy().astype(int)
    logs = np.log(adata.X + 0.5)
    logs -= np.median(logs - logs.mean(axis=0), axis=1)[:, None]
    tables, verdicts = [], []
    for seed in range(10):
        rng, chosen = np.random.default_rng(seed), np.zeros(adata.n_obs, bool)
        chosen[np.ravel([rng.choice(np.flatnonzero(mutant == side), 3, replace=False) for side in (0, 1)])] = True
        test = stats.ttest_ind(*(logs[~chosen & (mutant == side)] for side in (1, 0)))
        verdicts.append(np.sign(test.statistic) * (stats.false_discovery_control(test.pvalue) < 0.05))
        tables.append(adata[chosen].copy())
    for method in METHODS:
        found = np.array(calls(method, tables))
        agreement = (found * verdicts)[found != 0]
        print(
            f"Yeast 3 + 3, {NAMES[method]}: {len(agreement) / len(tables):.0f} calls, {np.mean(agreement > 0):.1%} "
            f"confirmed by the other {adata.n_obs - 6}, {np.mean(agreement < 0):.1%} contradicted"
        )


def crohns():
    adata = read("vandeputte2017_genus")
    adata = adata[:, (adata.X > 0).sum(axis=0) >= 5].copy()
    adata.obs["x"] = ill = (adata.obs["health_status"] == "CD").to_numpy().astype(int)
    adata.obs["by_load"] = adata.X.sum(axis=1) / adata.obs["cells_per_g_frozen"]
    absolute = adata.X / adata.obs[["by_load"]].to_numpy()
    falls = absolute[ill == 1].mean(axis=0) < absolute[ill == 0].mean(axis=0)
    results = {NAMES[method]: calls(method, [adata])[0] for method in METHODS}
    for name, found in (results | {"load given": our_calls(adata, size_factors="by_load")}).items():
        print(f"Crohn's, {name}: {np.sum(found > 0)} up ({np.sum(falls[found > 0])} fall), {np.sum(found < 0)} down")


def confirmed_in_cohorts(method):
    """Test cancer in each cohort. The other four confirm a call by its sign at p < 0.05, by van Elteren's test."""
    adata = read("wirbel2019_crc", least_depth=1)
    adata.obs["x"] = (adata.obs["group"] == "CRC").astype(int)
    cohorts = [adata[rows] for rows in adata.obs.groupby("study", observed=True).indices.values()]
    ranks = [stats.rankdata(each.X / each.X.sum(axis=1, keepdims=True), axis=0) for each in cohorts]
    ill = [each.obs["x"].to_numpy() for each in cohorts]
    scores = np.array([(x - x.mean()) @ rank / len(x) for x, rank in zip(ill, ranks, strict=True)])
    variances = np.array([x.var() * rank.var(axis=0, ddof=1) / len(x) for x, rank in zip(ill, ranks, strict=True)])
    others = (scores.sum(axis=0) - scores) / np.sqrt(variances.sum(axis=0) - variances + 1e-9)
    common = [(each.X > 0).mean(axis=0) >= 0.1 for each in cohorts]
    found = calls(method, [each[:, taxa].copy() for each, taxa in zip(cohorts, common, strict=True)])
    agreement = np.concatenate([(z[taxa] * own)[own != 0] for z, taxa, own in zip(others, common, found, strict=True)])
    return {"calls": len(agreement), "confirmed": np.sum(agreement > 1.96), "contradicted": np.sum(agreement < -1.96)}


def cancer():
    for method in (*METHODS, "linda"):
        print(f"Five cancer cohorts, {NAMES[method]}:", pd.Series(confirmed_in_cohorts(method)).to_dict())


def infections():
    adata = read("celltypes_haber2017", least_depth=1)
    contrasts = {name: ("group", name, "Control") for name in adata.obs["group"].unique() if name != "Control"}
    sw.tl.differential(adata, "~ group", contrasts)
    print(sw.get.differential(adata).groupby("contrast").head(2).iloc[:, :11].round(3).to_string())


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for check in (unequal_depth, few_donors, screens, yeast, crohns, cancer, infections):
        check()
