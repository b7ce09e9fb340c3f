"""The default's error on real counts, over library size's: beside other methods, or with each part switched off."""

import argparse
import warnings
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from unittest.mock import patch

import anndata as ad
import numpy as np
import pandas as pd
import scipy.sparse as sp
from accuracy import markdown

import sc_wrench as sw
from sc_wrench._estimators import robust

FLOOR = 0.03  # log2; nobody can see an error below 2%
TUNING = {
    "Blood": ("zheng2017_pbmc_facs", "cell_type"),
    "Pancreas": ("baron2016_mouse1", "cell_type"),
    "Cell lines": ("cellbench_sc_celseq2", "cell_line"),
    "Yeast": ("gierlinski2015_yeast", "strain"),
    "Mouse gut": ("mouse_diet", "diet"),
    "Ocean": ("tara_oceans", "layer_code"),
    "Stool": ("scd14_hiv", "HIV_Status"),
    "Metagenomes": ("wirbel2019_crc", "study"),
    "Daily stool": ("vandeputte2021_daily", "group"),
    "Interferon": ("kang2018_harmony", "group"),
}
SET_ASIDE = {
    "Interferon, typed": ("kang2018_muscat", "cell_type"),
    "Brain": ("zeisel2015_1000genes", "cell_type"),
    "Glioblastoma": ("zhao2021_glioblastoma", "sample_id"),
    "Multiplets": ("cimseq_sorted_multiplets_reads", "plate"),
    "Rat tissue": ("bulk_seqc_rat_tox", "condition"),
    "Two chemistries": ("pbmc_10x_v2_v3", "cell_type"),
    "Fission yeast": ("fission_timecourse", "minute"),
    "Park soil": ("central_park_soil_ph", "pH"),
}
CONTROLS = {
    "Phage, S. aureus": "phage_saureus_kongari2024",
    "Phage, Pseudomonas": "phage_pseudomonas_brandao2021",
    "Phage, E. coli": "guegler2021_rrna_phage",
    "CRISPR, small": "crispr_evers2016",
    "CRISPR, large": "crispr_sanson2018",
    "Spiked stool": "zemb2020_ecoli_spiked",
}
CHANGES = ["treated", "by label", "hidden", "depth"]
RUNS = {
    "labels": {"groupby": "label"},
    "no labels": {},
    "scran": {"groupby": "label", "method": "pooling"},
    "TMM": {"method": "tmm"},
}


def read(folder, name, label):
    adata = ad.read_h5ad(folder / f"{name}.h5ad")
    adata = adata[:, ~adata.var["is_spike"].to_numpy()]
    adata = adata[(totals(adata.X) >= 200) & adata.obs[label].notna().to_numpy()].copy()
    values = adata.obs[label]
    adata.obs["label"] = (values > values.median() if values.dtype.kind == "f" else values).astype(str)
    return adata


def totals(counts):
    return np.asarray(counts.sum(axis=1), float).ravel()


def factors(counts, obs, options):
    adata = ad.AnnData(counts, obs[["label"]])
    try:
        sw.pp.size_factors(adata, **options)
    except ValueError:
        return np.full(adata.n_obs, np.nan)
    return adata.obs["wrench_size_factor"].to_numpy()


def module_of(counts, rng):
    """The quarter of the genes that go most with one gene that varies, give or take chance."""
    logs = np.log1p(counts.toarray() / totals(counts)[:, None] * np.median(totals(counts)))
    logs -= logs.mean(axis=0)
    spread = logs.std(axis=0) + 1e-9
    likeness = logs[:, rng.choice(np.argsort(-spread)[:100])] @ logs / spread
    likeness += rng.normal(0, likeness.std(), len(likeness))
    return likeness > np.quantile(likeness, 0.75)


def thinning(adata):
    """Yield the counts and labels after a change, and the share of reads that each sample kept, which is the truth."""
    rng, counts, labels = np.random.default_rng(0), sp.coo_matrix(adata.X), adata.obs["label"]
    doses = {
        "depth": np.zeros(adata.n_obs),
        "by label": labels.isin(labels.value_counts().index[::2]).to_numpy(float),
        "hidden": (rng.random(adata.n_obs) < 0.4) * rng.uniform(0.5, 1, adata.n_obs),
        "treated": np.random.default_rng(1).permutation(adata.n_obs) % 2.0,
    }
    for name, dose in doses.items():
        kept, falls = rng.uniform(0.3, 1, adata.n_obs), module_of(counts, rng)
        values = rng.binomial(counts.data, kept[counts.row] / 4 ** (dose[counts.row] * falls[counts.col]))
        obs = adata.obs.assign(label=labels.astype(object) + np.where((name == "treated") & (dose > 0), "+", ""))
        yield name, sp.csr_matrix((values, (counts.row, counts.col)), counts.shape), obs, kept


def over_library_size(estimate, depth, truth):
    ours, plain = (np.maximum(np.log2(values / truth).std(), FLOOR) for values in (estimate, depth))
    return ours / plain


def responses(adata, changes, runs):
    found = {}
    for run, options in runs.items():
        for name, counts, obs, kept in changes:
            response = factors(counts, obs, options) / factors(adata.X, obs, options)
            found[name, run] = over_library_size(response, totals(counts) / totals(adata.X), kept)
    return pd.Series(found)


def against_controls(adata, runs):
    truth = totals(adata.X[:, adata.var["unchanged"].to_numpy()])
    error = partial(over_library_size, depth=totals(adata.X), truth=truth)
    return pd.Series({run: error(factors(adata.X, adata.obs, options)) for run, options in runs.items()})


def geometric_mean(table):
    return np.exp(np.log(table).mean())


def beside_others(folder):
    for studies in (TUNING, SET_ASIDE):
        data = {title: read(folder, *study) for title, study in studies.items()}
        table = pd.DataFrame({title: responses(each, list(thinning(each)), RUNS) for title, each in data.items()}).T
        table.loc["Mean"] = geometric_mean(table)
        print(markdown(table[CHANGES].pipe(flat), 2), end="\n\n")
    controls = {title: against_controls(read(folder, name, "group"), RUNS) for title, name in CONTROLS.items()}
    print(markdown(pd.DataFrame(controls).T, 2))


def flat(table):
    return table.set_axis(map(", ".join, table.columns), axis=1)


def without_mechanisms(folder):
    def changing(module, name, change):
        original = getattr(module, name)
        return patch.object(module, name, lambda *arguments: change(original(*arguments)))

    def no_offsets(comparison):
        return comparison._replace(offset=0 * comparison.offset)

    switches = {
        "Nothing": nullcontext(),
        "Cell weights": patch.object(robust._model, "cell_weights", np.ones_like),
        "Gene weights": patch.object(robust._gene_weights, "DOWN_WEIGHTING", 0),
        "Their milder form": patch.object(robust._gene_weights, "MILDER", 0),
        "Caps": patch.object(robust._gene_weights, "CAP", 1e6),
        "Trust": changing(robust._model, "weigh_genes", lambda weights: weights._replace(trust=1.0)),
        "Slopes": changing(robust._model, "find_slopes", lambda found: (0 * found[0], found[1])),
        "Their searched part": patch.multiple(robust._slopes, SEARCHED=0, AVERAGED=1.25),
        "Their averaged part": patch.multiple(robust._slopes, SEARCHED=1.25, AVERAGED=0),
        "Their fading": patch.object(robust._slopes, "MAX_SPREAD", 1e3),
        "Borrowing": changing(robust._model, "find_clusters", lambda found: found._replace(within=found.within + 1e3)),
        "Offsets of clusters": changing(robust._model, "group_offsets", no_offsets),
        "Offsets of labels": changing(robust._design, "group_offsets", no_offsets),
    }
    data = [(adata, list(thinning(adata))) for adata in (read(folder, *study) for study in TUNING.values())]
    controls = [read(folder, name, "group") for name in CONTROLS.values()]
    runs, rows = {run: RUNS[run] for run in ("labels", "no labels")}, {}
    for name, switch in switches.items():
        with switch:
            rows[name] = geometric_mean(pd.DataFrame([responses(adata, changes, runs) for adata, changes in data]))
            for run, ratio in geometric_mean(pd.DataFrame([against_controls(each, runs) for each in controls])).items():
                rows[name]["controls", run] = ratio
    print(markdown(pd.DataFrame(rows).T[[*CHANGES, "controls"]].pipe(flat), 2))


if __name__ == "__main__":
    parts = {"methods": beside_others, "mechanisms": without_mechanisms}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=list(parts))
    parser.add_argument("--data", type=Path, required=True, help="the folder of real data")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", UserWarning)
    parts[arguments.part](arguments.data)
