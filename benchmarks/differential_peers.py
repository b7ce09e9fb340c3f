"""The calls of `tl.differential` and of R's methods, at a false discovery rate of 0.1: 1, -1 or 0 for each feature."""

import os
import subprocess
import tempfile
from pathlib import Path

import anndata as ad
import numpy as np

import sc_wrench as sw

NAMES = {"ours": "sc_wrench", "linda": "LinDA", "voom": "voom", "edger": "edgeR", "edger_ours": "edgeR, our factors"}


def read(name, query=None, least_depth=1000):
    """A public data set from the folder that SC_WRENCH_DATA names, dense and without spike-ins."""
    adata = ad.read_h5ad(Path(os.environ["SC_WRENCH_DATA"]) / f"{name}.h5ad")
    rows = np.ravel(adata.X.sum(axis=1)) >= least_depth
    adata = adata[rows & (adata.obs.eval(query).to_numpy() if query else True), ~adata.var["is_spike"].to_numpy()]
    return ad.AnnData(adata.X.toarray(), adata.obs.copy(), adata.var.copy())


def our_calls(adata, design="~ x", suffix="", **options):
    sw.tl.differential(adata, design, "x", **options)
    table = sw.get.differential(adata).set_index("feature").reindex(adata.var_names)
    return np.where(table[f"adjusted_p_value{suffix}"] < 0.1, np.sign(table[f"log2_fold_change{suffix}"]), 0)


def calls(method, tables, design="~ x"):
    """Test the numeric column `x` of each table. LINDA_RSCRIPT may name another R, for the package MicrobiomeStat."""
    if method == "ours":
        return [our_calls(adata, design) for adata in tables]
    with tempfile.TemporaryDirectory() as folder:
        for number, adata in enumerate(tables):
            if method == "edger_ours":
                sw.pp.size_factors(adata, "x")
            np.savetxt(f"{folder}/{number}.counts.csv", adata.X, "%d", ",")
            adata.obs.to_csv(f"{folder}/{number}.samples.csv", index=False)
        rscript = os.environ.get("LINDA_RSCRIPT", "Rscript") if method == "linda" else "Rscript"
        script = Path(__file__).with_name("differential_expression.R")
        subprocess.run([rscript, script, folder, design, method], check=True, stdout=subprocess.DEVNULL)
        return [np.loadtxt(f"{folder}/{number}.{method}.csv") for number in range(len(tables))]
