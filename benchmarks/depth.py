"""Whether depth shows in logged values and in markers, when half of the samples of a real study lose reads.

python benchmarks/depth.py values --data FOLDER     # false genes, and neighbours split by depth
python benchmarks/depth.py untouched --data FOLDER  # the same with all reads, where only purity can differ
python benchmarks/depth.py markers --data FOLDER    # false markers, and fold changes between real types
python benchmarks/depth.py figure --data FOLDER     # docs/_static/depth.png
"""

import argparse
import warnings
from functools import partial
from pathlib import Path

import anndata as ad
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import scanpy as sc
from scipy import stats
from sklearn.decomposition import PCA
from sklearn.neighbors import NearestNeighbors

import sc_wrench as sw

# None of these took part in choosing the common depth.
STUDIES = {
    "pbmc_10x_v2_v3": "cell_type",
    "kang2018_harmony": "group",
    "cellbench_sc_celseq2": "cell_line",
    "zeisel2015_1000genes": "cell_type",
    "merfish_mouse_brain": "cell_type",
    "gierlinski2015_yeast": "strain",
    "scd14_hiv": "HIV_Status",
}
TYPES = {"zheng2017_pbmc_facs": ("T cell", "B cell"), "baron2016_mouse1": ("beta", "alpha")}
MOST_CELLS, LEAST_DEPTH, FOLDS = 2000, 200, (3, 10)


def read(folder, name):
    adata = ad.read_h5ad(folder / f"{name}.h5ad")
    adata = adata[:, ~adata.var["is_spike"].to_numpy()]
    return adata[adata.X.sum(axis=1).A1 >= LEAST_DEPTH].copy()


def thinned(adata, shallow, fold):
    counts = adata.X.copy()
    kept = np.where(shallow, 1 / fold, 1).repeat(np.diff(counts.indptr))
    counts.data = np.random.default_rng(fold).binomial(counts.data, kept).astype(np.float32)
    counts.eliminate_zeros()
    return ad.AnnData(counts, adata.obs.assign(half=pd.Categorical(np.where(shallow, "shallow", "deep"))), adata.var)


def half(adata):
    return np.random.default_rng(0).random(adata.n_obs) < 0.5


def log1p(adata, target_sum=None):
    sc.pp.normalize_total(adata, target_sum=target_sum)
    sc.pp.log1p(adata)


def large_pseudocount(adata):
    """Lun (2018): a pseudocount that grows with the spread of the size factors."""
    depth = adata.X.sum(axis=1).A1
    low, high = np.quantile(depth / depth.mean(), [0.05, 0.95])
    log1p(adata, depth.mean() / max(1, 1.5 * (1 / low - 1 / high)))


TRANSFORMS = {
    "10,000 and log1p": partial(log1p, target_sum=1e4),
    "median and log1p": log1p,
    "large pseudocount": large_pseudocount,
    "log=True": partial(sw.pp.normalize, log=True),
}


def components(adata, n_components):
    genes = sc.pp.highly_variable_genes(adata, n_top_genes=min(2000, adata.n_vars), inplace=False)["highly_variable"]
    pca = PCA(n_components, svd_solver="randomized", random_state=0)
    return pca.fit_transform(adata.X[:, genes.to_numpy()].toarray())


def values(folder, folds=FOLDS):
    rows = []
    for name, label in STUDIES.items():
        study = read(folder, name)
        study = study[np.random.default_rng(0).permutation(study.n_obs)[:MOST_CELLS]]
        study = study[:, np.argsort(-study.X.getnnz(axis=0))[:6000]].copy()
        shallow, labels = half(study), study.obs[label].astype(str).to_numpy()
        for fold in folds:
            tested = (1 - (1 - 1 / fold) ** study.X.toarray()).sum(axis=0) >= 40  # rarer genes defeat the t-test
            for method, transform in TRANSFORMS.items():
                transform(adata := thinned(study, shallow, fold))
                logs = adata.X[:, tested].toarray()
                p_values = np.nan_to_num(stats.ttest_ind(logs[shallow], logs[~shallow], equal_var=False).pvalue, nan=1)
                search = NearestNeighbors(n_neighbors=np.clip(study.n_obs // 20, 5, 15)).fit(components(adata, 20))
                near = search.kneighbors(return_distance=False)
                figures = {
                    "false": np.mean(stats.false_discovery_control(p_values) < 0.05),
                    "split": 2 * np.mean(shallow[near] == shallow[:, None]) - 1,
                    "purity": np.mean(labels[near] == labels[:, None]),
                }
                rows.append({"study": name, "method": method} | figures)
    table = pd.DataFrame(rows)
    print(table.groupby(["study", "method"], sort=False).mean().round(3).to_string())
    means = table.drop(columns="study").groupby("method", sort=False).mean()
    print(means.assign(worst_false=table.groupby("method")["false"].max()).round(3).to_string())


def untouched(folder):
    values(folder, folds=[1])


def rankings(adata, groupby, group, reference):
    """Yield each test's table, scanpy's after its usual normalization."""
    options = {"groups": [group], "reference": reference}
    sw.tl.markers(adata, groupby, **options)
    yield "markers", sc.get.rank_genes_groups_df(adata, group, key="wrench_markers").set_index("names")
    log1p(adata)
    for method in ("t-test", "wilcoxon"):
        sc.tl.rank_genes_groups(adata, groupby, method=method, **options)
        yield method, sc.get.rank_genes_groups_df(adata, group).set_index("names")


def markers(folder):
    for name, (first, second) in TYPES.items():
        study = read(folder, name)
        study = study[study.obs["cell_type"].isin([first, second])].copy()
        alike = study[study.obs["cell_type"] == first]
        print(f"{name}: {alike.n_obs:,} of type {first}, {np.count_nonzero(alike.X.getnnz(axis=0)):,} genes seen")
        for fold in FOLDS:
            found = rankings(thinned(alike, half(alike), fold), "half", "shallow", "deep")
            print(f"  false markers at 1/{fold}:", {test: int((t["pvals_adj"] < 0.05).sum()) for test, t in found})
        expressed = study.var_names[study.X.getnnz(axis=0) > 0.3 * study.n_obs]
        one, other, whole = (
            dict(rankings(thinned(study, study.obs["cell_type"] == shallow, 5), "cell_type", first, second))
            for shallow in (first, second, None)
        )
        for test in one:
            moved = (other[test]["logfoldchanges"] - one[test]["logfoldchanges"])[expressed].median()
            shared = len(whole[test].index[:20].intersection(one[test].index[:20]))
            print(
                f"  {test}: log2 changes over {second} move by {moved:.2f} with which type has a fifth of its reads; "
                f"{shared} of the top 20 outlast the loss; "
                f"{len(whole[test].index[:20].intersection(whole['wilcoxon'].index[:20]))} are Wilcoxon's"
            )


def figure(folder):
    study = read(folder, "zheng2017_pbmc_facs")
    shallow = half(study)
    drawing, axes = plt.subplots(1, 2, figsize=(8, 3.9), layout="constrained")
    titles = {"10,000 and log1p": "normalize_total(1e4), log1p", "log=True": "sw.pp.normalize(log=True)"}
    for ax, (method, title) in zip(axes, titles.items(), strict=True):
        TRANSFORMS[method](adata := thinned(study, shallow, 3))
        adata.obsm["X_pca"] = components(adata, 20)
        sc.pp.neighbors(adata)
        sc.tl.umap(adata)
        order = np.random.default_rng(0).permutation(adata.n_obs)
        colours = np.where(shallow, "#E69F00", "#0072B2")
        ax.scatter(*adata.obsm["X_umap"][order].T, c=colours[order], s=3, linewidths=0)
        for name, place in pd.DataFrame(adata.obsm["X_umap"]).groupby(adata.obs["cell_type"].to_numpy()):
            ax.text(*place.median(), name, ha="center", fontsize=8, bbox={"fc": "w", "alpha": 0.7, "lw": 0, "pad": 1})
        ax.set(title=title, xticks=[], yticks=[], xlabel="UMAP 1", ylabel="UMAP 2")
    keys = [plt.Line2D([], [], color=colour, marker="o", linestyle="") for colour in ("#0072B2", "#E69F00")]
    names = ["Cells with all their reads", "Cells left with a third"]
    drawing.legend(keys, names, loc="outside lower center", ncols=2, frameon=False)
    drawing.savefig(Path(__file__).parents[1] / "docs/_static/depth.png", dpi=130)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (values, untouched, markers, figure)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--data", type=Path, required=True, help="the folder of real data")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    parts[arguments.part](arguments.data)
