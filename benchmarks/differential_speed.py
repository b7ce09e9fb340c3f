"""Time `tl.differential` beside PyDESeq2, edgeR, lme4 and scanpy's baseline. Needs R with edgeR and lme4.

The peers fit each cell type, and lme4 each taxon, on its own. So they are timed on a part, and scaled up.
"""

import argparse
import subprocess
import tempfile
import time
import warnings
from functools import partial
from pathlib import Path

import anndata as ad
import numpy as np
import pandas as pd
from common import added_bytes, baseline_seconds, large_input, seconds, shell
from pydeseq2.dds import DeseqDataSet
from pydeseq2.ds import DeseqStats

import sc_wrench as sw

TYPES, SAMPLES, GENES, LME4_TAXA = 20, 24, 15_000, 100
test = partial(sw.tl.differential, design="~ condition", contrast=("condition", "b", "a"))


def table(n_samples, n_features, level, noise, per_subject=1, seed=0):
    """Poisson-lognormal counts, of which a fifth are higher in condition b."""
    rng, subjects = np.random.default_rng(seed), np.arange(n_samples) // per_subject
    logs = rng.normal(np.log(level), 1.5, n_features) + rng.normal(0, 0.4, (n_samples, 1))
    logs += np.outer(subjects % 2, (rng.random(n_features) < 0.2) * rng.uniform(0.3, 2, n_features))
    logs += rng.normal(0, noise, logs.shape) + rng.normal(0, noise, logs.shape)[subjects]
    obs = pd.DataFrame({"condition": np.where(subjects % 2, "b", "a"), "subject": subjects}).rename(index=str)
    return ad.AnnData(rng.poisson(np.exp(logs)).astype(np.float32), obs)


def in_r(peer, adata):
    with tempfile.TemporaryDirectory() as folder:
        np.savetxt(f"{folder}/counts.csv", adata.X, "%d", ",")
        adata.obs.to_csv(f"{folder}/samples.csv")
        return float(subprocess.check_output(["Rscript", Path(__file__).with_suffix(".R"), peer, folder]))


def pydeseq2(adata):
    started = time.perf_counter()
    dds = DeseqDataSet(counts=adata.to_df().astype(int), metadata=adata.obs, design="~condition", quiet=True)
    dds.deseq2()
    DeseqStats(dds, contrast=["condition", "b", "a"], quiet=True).summary()
    return time.perf_counter() - started


def pseudobulks():
    types = {f"t{seed}": table(SAMPLES, GENES, 20, 0.25, seed=seed) for seed in range(TYPES)}
    adata = ad.concat(types, label="type", index_unique="-")
    ours = seconds(partial(test, by="type"), lambda: shell(adata), 2)
    print(f"{TYPES} types × {SAMPLES} samples × {GENES:,} genes: {ours:.2f} s")
    for name, peer in {"edgeR": partial(in_r, "edger"), "PyDESeq2": pydeseq2}.items():
        print(f"  {name}: {(taken := TYPES * peer(types['t0'])):.0f} s, {taken / ours:.0f}×")


def subjects():
    adata = table(500, 2000, 1, 1.0, per_subject=5)
    ours = seconds(partial(test, subject="subject"), lambda: shell(adata), 2)
    taken = in_r("lme4", adata[:, :LME4_TAXA]) * adata.n_vars / LME4_TAXA
    print(f"500 samples of 100 subjects × 2,000 taxa: {ours:.2f} s\n  lme4: {taken:.0f} s, {taken / ours:.0f}×")


def cells():
    adata = large_input()
    adata.obs["sample"] = np.random.default_rng(0).integers(SAMPLES, size=adata.n_obs)
    adata.obs["condition"] = pd.Categorical.from_codes(adata.obs["sample"] % 2, ["a", "b"])
    call = partial(test, sample="sample", by="group")
    ours, baseline = seconds(call, lambda: shell(adata), 2), baseline_seconds(adata, 3)
    memory = added_bytes(call, shell(adata)) / (8 * TYPES * SAMPLES * adata.n_vars)
    print(f"100,000 cells: {ours:.2f} s, {ours / baseline:.1f}× the baseline; memory {memory:.1f}× the pseudobulks")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    parts = {part.__name__: part for part in (pseudobulks, subjects, cells)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    for name in parser.parse_args().only:
        parts[name]()
