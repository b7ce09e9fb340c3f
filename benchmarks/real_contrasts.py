"""Real pairs of conditions: the shift by the test and by the size factors, and the test's calls beside voom's."""

import warnings

import numpy as np
import pandas as pd
from differential_peers import calls, our_calls, read

import sc_wrench as sw
from sc_wrench._shift import MAX_TRUSTED_ERROR

CONTRASTS = [  # the data set, its column, the level and the reference
    ("gierlinski2015_yeast", "strain", "Snf2", "WT"),
    ("fission_timecourse", "minute", 30, 0),
    ("fission_timecourse", "strain", "mut", "wt"),
    ("pickrell2010_lcl", "sex", "male", "female"),
    ("bulk_seqc_rat_tox", "condition", "MET", "CTL"),
    ("zebrafish_ercc", "group", "Trt", "Ctl"),
    ("phage_saureus_kongari2024", "group", "20min", "0min"),
    ("phage_pseudomonas_brandao2021", "group", "10min", "0min"),
    ("guegler2021_rrna_phage", "group", "10min", "0min"),
    ("crispr_evers2016", "group", "after", "before"),
    ("zemb2020_ecoli_spiked", "group", "coli_added", "none"),
    ("mouse_diet", "diet", "Western", "BK"),
    ("tara_oceans", "layer_code", "DCM", "SRF"),
    ("tara_oceans", "layer_code", "MES", "SRF"),
    ("scd14_hiv", "HIV_Status", "positive", "negative"),
    ("vandeputte2017_genus", "health_status", "CD", "Healthy"),
    ("wirbel2019_crc", "group", "CRC", "CTR"),
    ("celltypes_gong_cmv", "group", "Positive", "Negative"),
    ("celltypes_pelka2021", "group", "T", "N"),
]


def two_groups(name, column, level, reference):
    """The samples of two levels, with the features that a tenth of them have, and at least three."""
    adata = read(name, least_depth=500)
    adata = adata[adata.obs[column].isin([level, reference])]
    adata = adata[:, ((adata.X > 0).sum(axis=0) >= max(adata.n_obs / 10, 3)) & (adata.X.sum(axis=0) >= 10)].copy()
    adata.obs = (adata.obs[[column]] == level).astype(int).set_axis(["x"], axis=1)
    return adata


def measure(adata):
    found = {"calls": np.count_nonzero(our_calls(adata)), "voom": np.count_nonzero(calls("voom", [adata])[0])}
    test = adata.uns["wrench_differential"]["groups"].iloc[0]
    sw.pp.size_factors(adata, "x")
    sw.tl.fold_change_bias(adata, "x", group=1, reference=0)
    bias = adata.uns["wrench_fold_change_bias"]
    return found | {
        "test": test["shift"],
        "composition_ratio": np.log2(sw.get.composition_ratio(adata, 1, 0)["ratio"]),
        "fold_change_bias": bias["shift"],
        "test trusts": test["normalization_error"] * np.log(2) < MAX_TRUSTED_ERROR,
        "factors trust": np.isfinite(bias["unchanged_share"]),
    }


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    table = pd.DataFrame([measure(two_groups(*each)) for each in CONTRASTS], [f"{c[0]} {c[2]}" for c in CONTRASTS])
    print(table.round(2).to_string())
    gaps, same = (table["test"] - table["composition_ratio"]).abs(), table["test trusts"] == table["factors trust"]
    print(
        f"Of {len(table)}, {np.sum(gaps < 0.2)} agree within 0.2 log2 (worst {gaps.max():.2f}), {same.sum()} on trust"
    )
