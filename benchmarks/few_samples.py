"""Calls of `tl.differential` between small random groups of unrelated donors, where none should be made."""

import argparse
import warnings
from pathlib import Path

import anndata as ad
import numpy as np

import sc_wrench as sw

RUNS = 20


def chance_calls(donors, sizes, rng):
    adata = donors[rng.choice(donors.n_obs, sum(sizes), replace=False)].copy()
    adata.obs["side"] = np.repeat(["a", "b"], sizes)
    sw.tl.differential(adata, "~ side", ("side", "a", "b"))
    return (sw.get.differential(adata)["adjusted_p_value"] < 0.1).sum()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder of real data")
    donors, rng = ad.read_h5ad(parser.parse_args().data / "pickrell2010_lcl.h5ad"), np.random.default_rng(0)
    warnings.simplefilter("ignore", UserWarning)
    for sizes in ((2, 2), (1, 3), (3, 3)):
        calls = [chance_calls(donors, sizes, rng) for _ in range(RUNS)]
        print(f"{sizes[0]} against {sizes[1]}: {np.count_nonzero(calls)} of {RUNS} runs call up to {max(calls)} genes")
