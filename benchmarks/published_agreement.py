"""The largest relative difference in any cell between W0 to W3 and R's Wrench, for each option. Needs R."""

import argparse
import sys
from pathlib import Path

import anndata as ad

sys.path.insert(0, str(Path(__file__).parents[1] / "tests" / "published"))
from r_wrench import ETYPES, VARIANTS, largest_difference, run_wrench

LABELS = {
    "mouse_diet": "diet",
    "tara_oceans": "layer_code",
    "cellbench_sc_celseq2": "cell_line",
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--sets", nargs="+", choices=LABELS, default=list(LABELS))
    parser.add_argument("--methods", nargs="+", choices=ETYPES, default=sorted(ETYPES))
    arguments = parser.parse_args()
    for name in arguments.sets:
        adata = ad.read_h5ad(arguments.data / f"{name}.h5ad")
        counts = adata[:, ~adata.var["is_spike"]].X
        results = run_wrench(counts, adata.obs[LABELS[name]], arguments.methods)
        for method in arguments.methods:
            for variant in VARIANTS:
                print(name, method, variant, f"{largest_difference(results, method, variant):.1e}")
