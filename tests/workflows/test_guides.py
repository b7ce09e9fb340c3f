"""The examples of the manual, run as they are printed on simulated counts. test_recipes.py has those for files."""

import re
from pathlib import Path

import anndata as ad
import numpy as np
import pandas as pd
import pytest
import scanpy as sc
from helpers import dense

import sc_wrench as sw

ROOT = Path(__file__).parents[2]

pytestmark = pytest.mark.filterwarnings("ignore:.*non-interactive")


@pytest.fixture(autouse=True)
def _in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def follow(page, **names):
    names |= {"ad": ad, "pd": pd, "sc": sc, "sw": sw}
    for block in re.findall(r"```python\n(.*?)```", (ROOT / page).read_text("utf-8"), re.DOTALL):
        exec(block, names)
    return names


def study(n_cells=240, **options):
    """Treatment changes a fifth of the genes. Six donors have both conditions."""
    adata = sw.datasets.simulate(n_cells, 300, groups=2, **options)
    rng, pair = np.random.default_rng(0), np.arange(n_cells) // 2
    adata.obs["condition"] = adata.obs["group"].cat.rename_categories(["control", "treated"])
    adata.obs["donor"] = pd.Categorical([f"donor {number % 6}" for number in pair])
    adata.obs["cell_type"] = pd.Categorical(np.where(pair // 6 % 2, "B", "T"))
    adata.obs[["age", "load"]] = rng.uniform(20, 80, (n_cells, 2))
    return adata


def assert_finds_changes(adata):
    called = sw.get.differential(adata).query("adjusted_p_value < 0.1")["feature"]
    changed = adata.var_names[np.asarray(adata.varm["true_log2_fold_change"])[:, 1] != 0]
    assert len(called) > 20
    assert called.isin(changed).mean() > 0.8


def test_readme():
    survey = study(24, depth=100_000)
    survey.to_df().T.assign(taxonomy="k__Bacteria; g__" + survey.var_names).to_csv("table.tsv", sep="\t")
    survey.obs[["condition"]].to_csv("samples.tsv", sep="\t", index_label="sample")
    names = follow("README.md", adata=study())
    assert "counts" in names["adata"].layers
    assert names["adata"].uns["wrench_markers"]["names"].dtype.names == ("B", "T")
    assert_finds_changes(names["adata"])
    assert set(sw.get.differential(names["types"])["feature"]) == {"B", "T"}
    assert len(sw.get.differential(names["stool"]).query("adjusted_p_value < 0.1")) > 20


def test_choosing():
    assert "counts" in follow("docs/choosing.md", adata=study())["adata"].layers


def test_single_cells():
    adata, velocity = study(), study()
    velocity.layers["spliced"], velocity.layers["unspliced"] = study(rng=1).X, study(rng=2).X
    names = follow("docs/single-cells.md", adata=adata, velocity=velocity, atlas=study(), query=study()[:5].copy())
    np.testing.assert_allclose(
        names["query"].obs["wrench_size_factor"], names["atlas"].obs["wrench_size_factor"][:5], rtol=1e-5
    )
    np.testing.assert_allclose(np.expm1(dense(names["for_celltypist"].X)).sum(axis=1), 1e4, atol=1)
    np.testing.assert_allclose(adata.obs["scvi_size"].sum(), study().X.sum(axis=0).max(), rtol=1e-5)


def test_bulk():
    pytest.importorskip("pydeseq2")
    yeast = study(24, depth=100_000)
    yeast.obs["strain"], yeast.obs["minute"] = yeast.obs["condition"], np.resize(np.repeat([0, 15, 30, 60], 2), 24)
    names = follow("docs/bulk.md", samples=study(12, depth=100_000), cells=study(), yeast=yeast)
    assert set(sw.get.differential(yeast)["contrast"]) == {"early", "late"}
    assert set(sw.get.differential(names["types"])["feature"]) == {"B", "T"}
    assert_finds_changes(names["samples"])
    assert_finds_changes(names["cells"])
    np.testing.assert_allclose(names["dds"].obs["size_factors"], names["sums"].obs["wrench_size_factor"])


def test_microbiome():
    stool = study(48)
    stool.obs["diet"] = stool.obs["group"].cat.rename_categories(["chow", "fat"])
    stool.obs["mouse"], stool.obs["cells_per_gram"] = stool.obs["donor"], 1e11 / stool.obs["true_composition_factor"]
    stool.var["genus"] = stool.var_names
    assert_finds_changes(follow("docs/microbiome.md", stool=stool)["stool"])


def test_large_data():
    pytest.importorskip("dask")
    adata = study()
    adata.write_zarr("atlas.zarr")
    follow("docs/large-data.md")
    sw.pp.normalize(adata, "cell_type", log=True)
    np.testing.assert_allclose(dense(ad.read_zarr("normalized.zarr").X), dense(adata.X), rtol=1e-5)


def test_diagnostics():
    uns = follow("docs/diagnostics.md", adata=study(n_spike_ins=20))["adata"].uns
    assert sum("reading" in entry for entry in uns.values()) == 4


def test_regression():
    rng, types = np.random.default_rng(0), np.array(["T4", "T8", "B1", "B2"])
    tables = []
    for donor, mix in enumerate(rng.dirichlet(np.ones(4), 20)):
        described = {"sample": f"s{donor}", "donor": f"d{donor}", "sex": "fm"[donor % 2], "bmi": rng.normal(25)}
        tables.append(
            pd.DataFrame({"cell_type": rng.choice(types, 200, p=mix), "age": 80 * mix[:2].sum(), **described})
        )
    obs = pd.concat(tables, ignore_index=True).rename(index=str)
    cells = ad.AnnData(obs=obs.assign(lineage=obs["cell_type"].str[0]))
    new_cohort = sw.pp.composition(cells, "sample", ["lineage", "cell_type"])
    follow("docs/regression.md", cells=cells, new_cohort=new_cohort)
    np.testing.assert_allclose(new_cohort.obs["relative_shift_prediction"], new_cohort.obs["age"], atol=10)
