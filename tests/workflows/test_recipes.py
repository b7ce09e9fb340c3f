"""The recipes of docs/inputs.md, run as they are printed."""

import os
import re
import shutil
from pathlib import Path

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from helpers import dense

import sc_wrench as sw

MANUAL = (Path(__file__).parents[2] / "docs" / "inputs.md").read_text("utf-8")
COUNTS = pd.DataFrame(np.random.default_rng(0).poisson(40, (30, 4)), [f"{n:03}" for n in range(30)], list("abcd"))


@pytest.fixture(autouse=True)
def _in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def follow(heading, **names):
    names |= {"ad": ad, "pd": pd, "sw": sw}
    exec(re.search(rf"# {heading}\n.*?```python\n(.*?)```", MANUAL, re.DOTALL)[1], names)
    return names["adata"]


def assert_holds_counts(adata):
    assert (adata.obs_names.tolist(), adata.var_names.tolist()) == (list(COUNTS), list(COUNTS.index))
    np.testing.assert_array_equal(dense(adata.X), COUNTS.T)
    sw.pp.normalize(adata)
    adata.write_h5ad("result.h5ad")


@pytest.mark.parametrize("metadata", [None, [{"taxonomy": ["k__Bacteria", "p__Firmicutes"]}] * 30])
def test_biom(metadata):
    table = pytest.importorskip("biom").Table(COUNTS.to_numpy(), list(COUNTS.index), list(COUNTS), metadata)
    Path("table.biom").write_text(table.to_json("a test"))
    assert_holds_counts(follow("BIOM"))


@pytest.mark.parametrize("lineage", [{}, {"taxonomy": "k__Bacteria; p__Firmicutes"}])
def test_qiime(lineage):
    table = COUNTS.assign(**lineage).to_csv(sep="\t", index_label="#OTU ID", lineterminator="\n")
    Path("table.txt").write_text(f"# Constructed from biom file\n{table}")
    assert_holds_counts(follow("QIIME"))


@pytest.mark.parametrize(
    ("heading", "file", "n_samples"), [("BIOM", "small.biom", 6), ("QIIME", "global_patterns_qiime.txt", 28)]
)
def test_real_tables(heading, file, n_samples):
    if "SC_WRENCH_DATA" not in os.environ:
        pytest.skip("SC_WRENCH_DATA does not name a folder of real data")
    if heading == "BIOM":
        pytest.importorskip("biom")
    shutil.copy(Path(os.environ["SC_WRENCH_DATA"]) / "tables" / file, f"table{Path(file).suffix}")
    adata = follow(heading)
    sw.pp.normalize(adata)
    adata.write_h5ad("result.h5ad")
    assert adata.n_obs == n_samples
    assert adata.var.iloc[:, 0].astype(str).str.startswith("k__").all()


def test_featurecounts():
    genes = pd.DataFrame({"Chr": "1;1", "Start": "1;9", "End": "5;20", "Strand": "+;+", "Length": 17}, COUNTS.index)
    table = genes.join(COUNTS).to_csv(sep="\t", index_label="Geneid", lineterminator="\n")
    Path("counts.txt").write_text(f"# Program:featureCounts\n{table}")
    assert_holds_counts(follow("featureCounts"))


def test_salmon_undoes_a_switch_of_isoforms():
    gene_of = {"short": "switching", "long": "switching", "only": "steady", "silent": "silent"}
    length = pd.Series([500.0, 2000, 1000, 700], list(gene_of))
    for name, molecules in {"a": [1, 0, 2, 0], "b": [0, 3, 6, 0]}.items():
        Path(name).mkdir()
        table = pd.DataFrame({"Length": length + 200, "EffectiveLength": length, "NumReads": length * molecules})
        table.to_csv(f"{name}/quant.sf", sep="\t", index_label="Name")
    table = follow("salmon", samples=["a", "b"], gene_of=gene_of).to_df()
    np.testing.assert_allclose(table["switching"] / table["steady"], 1250 / 2000)
    np.testing.assert_allclose(table.sum(axis=1), [2500, 12_000])
    assert not table["silent"].any()
