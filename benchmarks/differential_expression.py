"""False discoveries and power on real samples, beside LinDA, voom and edgeR. Draws the figure of the manual.

Samples of one population are dealt at random to two conditions. In one copy nothing more happens. In the other, 30% of
the features lose reads in one condition, nine in ten of them in the same one.
"""

import argparse
from dataclasses import dataclass
from pathlib import Path

import anndata as ad
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from differential_peers import NAMES, calls, read

REPEATS, FEATURES, CHANGED, UPWARD = 20, 500, 0.3, 0.9
FIGURE = Path(__file__).parents[1] / "docs" / "_static" / "differential_expression.png"


@dataclass(frozen=True)
class Study:
    data: str
    sizes: tuple[int, int]
    fold: float
    query: str | None = None
    block: str | None = None  # a column that enters the design
    paired: bool = False  # one sample of each block in each condition
    pooled: bool = False  # the rows are cells, of which 15 to 150 make a sample

    def samples(self, source, rng):
        x, order = np.repeat([0, 1], self.sizes), rng.permutation(source.n_obs)
        blocks = source.obs[self.block].to_numpy(str) if self.block else np.zeros(source.n_obs)
        if self.pooled:
            ends = np.cumsum(np.exp(rng.uniform(np.log(15), np.log(150), len(x))).astype(int))
            return np.array([source.X[pool].sum(axis=0) for pool in np.split(order, ends)[:-1]]), x, 0
        if self.paired:
            order = np.ravel([order[blocks[order] == name][:2] for name in np.unique(blocks)[: self.sizes[0]]], "F")
        return source.X[order[: len(x)]], x, blocks[order[: len(x)]]

    def draw(self, source, seed, changed):
        rng = np.random.default_rng(seed)
        counts, x, blocks = self.samples(source, rng)
        common = np.flatnonzero(((counts > 0).mean(axis=0) >= 0.25) & (counts.mean(axis=0) >= 1))
        counts = counts[:, rng.permutation(common)[:FEATURES]]
        n = counts.shape[1]
        sign = (rng.random(n) < changed) * np.where(rng.random(n) < UPWARD, 1, -1)
        poorer = np.outer(1 - 2 * x, sign) > 0
        size = np.log2(self.fold) * rng.uniform(0.5, 1.5, n)
        counts = rng.binomial(counts, 2 ** -(poorer * size))
        obs = pd.DataFrame({"x": x, "block": blocks}).rename(index=str)
        adata = ad.AnnData(counts, obs, pd.DataFrame({"sign": sign, "log2_truth": sign * size}).rename(index=str))
        return adata[:, counts.any(axis=0)].copy()


STUDIES = {
    "T cells, pooled": Study("zheng2017_pbmc_facs", (4, 4), 3, "cell_type == 'T cell'", pooled=True),
    "Yeast": Study("gierlinski2015_yeast", (3, 3), 2, "strain != 'WT' and not bad_replicate"),
    "Human cell lines": Study("pickrell2010_lcl", (8, 24), 2),
    "Stool genera": Study("combo_bmi", (30, 30), 6),
    "Stool, Belgian": Study("vandeputte2017_genus", (20, 20), 6, "health_status == 'Healthy'"),
    "Mouse gut, paired": Study("mouse_diet", (10, 10), 5, "diet == 'BK'", "mouseID", paired=True),
    "Metagenomes, 5 cohorts": Study("wirbel2019_crc", (60, 60), 5, "group == 'CRC'", "study"),
    "Deep ocean": Study("tara_oceans", (12, 12), 6, "layer_code == 'MES'"),
}


def rates(study, method):
    source = read(study.data, study.query, 0 if study.pooled else 500)
    tables = [study.draw(source, seed, changed) for changed in (0, CHANGED) for seed in range(REPEATS)]
    false, power = [], []
    for adata, found in zip(tables, calls(method, tables, "~ block + x" if study.block else "~ x"), strict=True):
        right = np.sum(found * adata.var["sign"] > 0)
        false.append((np.count_nonzero(found) - right) / max(np.count_nonzero(found), 1))
        power.append(right / max(np.count_nonzero(adata.var["sign"]), 1))
    return pd.Series(np.mean([false[:REPEATS], false[REPEATS:], power[REPEATS:]], axis=1), ["null", "fdr", "power"])


def draw(table):
    titles = {"null": "No change: runs with a call", "fdr": "30% change: false calls", "power": "Changes found"}
    styles = zip(NAMES, "oDs^v", ("#0072B2", "#009E73", "#E69F00", "#D55E00", "#CC79A7"), strict=True)
    figure, axes = plt.subplots(1, 3, figsize=(9.5, 4), sharey=True, layout="constrained")
    for step, (method, marker, colour) in enumerate(styles):
        for ax, measure in zip(axes, titles, strict=True):
            y = np.arange(len(STUDIES)) + 0.13 * (step - 2)
            ax.plot(100 * table.loc[method, measure], y, marker, color=colour, ms=5 if step else 7, clip_on=False)
    for ax, (measure, title) in zip(axes, titles.items(), strict=True):
        ax.set(xlim=(0, None if measure == "fdr" else 100), xlabel="%")
        ax.set_title(title, loc="left", fontsize=10, fontweight="bold")
        ax.spines[["top", "right"]].set_visible(False)
        for row in range(0, len(STUDIES), 2):
            ax.axhspan(row - 0.5, row + 0.5, color="0.95", zorder=0)
        if measure != "power":
            ax.axvline(10, color="0.4", lw=0.8, ls="--")
    labels = ["{} ({} + {})".format(name, *study.sizes) for name, study in STUDIES.items()]
    axes[0].set_yticks(range(len(STUDIES)), labels)
    axes[0].set_ylim(len(STUDIES) - 0.5, -0.5)
    figure.legend(axes[2].lines, NAMES.values(), loc="outside lower center", ncols=5, frameon=False)
    figure.savefig(FIGURE, dpi=110)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cache", type=Path, required=True, help="a folder of finished parts, to resume from")
    parser.add_argument("--methods", nargs="+", choices=NAMES, default=list(NAMES))
    arguments = parser.parse_args()
    arguments.cache.mkdir(exist_ok=True)
    rows = {}
    for method in arguments.methods:
        for name, study in STUDIES.items():
            if not (path := arguments.cache / f"{method} {name}.json").exists():
                rates(study, method).to_json(path)
            rows[method, name] = pd.read_json(path, typ="series")
    table = pd.DataFrame(rows).T
    print(table.round(3).to_string(), table.groupby(level=0).agg(["mean", "max"]).round(3).to_string(), sep="\n")
    if set(arguments.methods) == set(NAMES):
        draw(table)
