"""`sw.read_counts` beside `pandas.read_csv`: `python reading.py [features] [samples]`."""

import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from common import seconds

import sc_wrench as sw


def compare(name, table, sheet, folder):
    path = folder / "table.tsv"
    table.to_csv(path, sep="\t", index_label="id")
    plain = seconds(lambda file: pd.read_csv(file, sep="\t", index_col=0), lambda: path, repeats=3)
    ours = seconds(lambda file: sw.read_counts(file, metadata=sheet), lambda: path, repeats=3)
    print(f"{name}: pandas {plain:.2f} s, read_counts {ours:.2f} s, ratio {ours / plain:.2f}", flush=True)


def main(n_features=20_000, n_samples=2000):
    rng = np.random.default_rng(0)
    sheet = pd.DataFrame({"arm": rng.choice(["a", "b"], n_samples)}, [f"s{k}" for k in range(n_samples)])
    features = [f"f{k}" for k in range(n_features)]
    taxa, genes = (
        pd.DataFrame(rng.poisson(mean, (n_features, n_samples)), features, sheet.index) for mean in (0.2, 80)
    )
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        compare("sparse, with lineages", taxa.assign(taxonomy="k__Bacteria; p__Firmicutes"), sheet, folder)
        compare("sparse, samples in rows", taxa.T, sheet, folder)
        compare("dense", genes, sheet, folder)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
