"""Store simulated counts with the size factors of edgeR, DESeq2, metagenomeSeq and scran.

PYTHONPATH=benchmarks python tests/rivals/make_fixtures.py

Made with edgeR 3.40.2, DESeq2 1.38.3, metagenomeSeq 1.40.0 and scran 1.26.2.
"""

from pathlib import Path

import numpy as np

import sc_wrench as sw


def fractional():
    adata = sw.datasets.simulate(44, 150, groups=2, depth=2000, rng=5)
    adata.X.data *= np.random.default_rng(5).integers(4, 9, adata.X.nnz) / 8
    return adata


def main():
    from rivals import VARIANTS, run_r

    every = list(VARIANTS)
    with_zeros = [variant for variant in every if variant != "deseq"]
    unpooled = [variant for variant in every if "pooling" not in variant]
    cases = {
        "umi": (sw.datasets.simulate(150, 400, depth=1500, rng=1), every),
        # Most upper quartiles are zero, so TMM picks its reference by another rule.
        "sparse": (sw.datasets.simulate(70, 3001, groups=2, depth=500, rng=2), with_zeros),
        "bulk": (sw.datasets.simulate(7, 501, groups=2, depth=300_000, noise=0.2, rng=3), unpooled),
        # At this depth scran raises its threshold for genes.
        "reads": (
            sw.datasets.simulate(50, depth=200_000, groups=2, proportions=1.05 ** -np.arange(300.0), rng=4),
            every,
        ),
        "fractional": (fractional(), every),
        # scran splits a cluster of over 3,000 cells.
        "split": (sw.datasets.simulate(3011, 30, groups=1, depth=400, rng=6), ["pooling"]),
    }

    for name, (adata, variants) in cases.items():
        factors = {variant: result[1] for variant, result in run_r(adata, variants).items()}
        path = Path(__file__).parent / "fixtures" / name
        np.savez_compressed(path, counts=adata.X.toarray(), group=adata.obs["group"].cat.codes, **factors)


if __name__ == "__main__":
    main()
