"""The recipes of docs/inputs.md, run as they are printed."""

import os
import re
import shutil
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import dense
from packaging.version import Version

import sc_wrench as sw

MANUAL = (Path(__file__).parents[2] / "docs" / "inputs.md").read_text("utf-8")
COUNTS = pd.DataFrame(np.random.default_rng(0).poisson(40, (30, 4)), [f"{n:03}" for n in range(30)], list("abcd"))


@pytest.fixture(autouse=True)
def _in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def follow(heading, samples, **names):
    pd.DataFrame({"sample": samples, "arm": "a"}).to_csv("samples.tsv", sep="\t", index=False)
    names |= {"pd": pd, "sw": sw, "samples": samples}
    exec(re.search(rf"# {heading}\n.*?```python\n(.*?)```", MANUAL, re.DOTALL)[1], names)
    return names["adata"]


def assert_holds_counts(adata):
    assert (adata.obs_names.tolist(), adata.var_names.tolist()) == (list(COUNTS), list(COUNTS.index))
    np.testing.assert_array_equal(dense(adata.X), COUNTS.T)
    sw.pp.normalize(adata)
    adata.write_h5ad("result.h5ad")


def test_tables():
    COUNTS.to_csv("table.tsv", sep="\t")
    assert_holds_counts(follow("Tables", list(COUNTS)))


@pytest.mark.parametrize("metadata", [None, [{"taxonomy": ["k__Bacteria", "p__Firmicutes"]}] * 30])
def test_biom(metadata):
    table = pytest.importorskip("biom").Table(COUNTS.to_numpy(), list(COUNTS.index), list(COUNTS), metadata)
    Path("table.biom").write_text(table.to_json("a test"))
    assert_holds_counts(adata := follow("BIOM", list(COUNTS)))
    assert metadata is None or set(adata.var["phylum"]) == {"Firmicutes"}


def test_a_real_biom_file():
    if "SC_WRENCH_DATA" not in os.environ:
        pytest.skip("SC_WRENCH_DATA does not name a folder of real data")
    pytest.importorskip("biom")
    shutil.copy(Path(os.environ["SC_WRENCH_DATA"]) / "tables" / "small.biom", "table.biom")
    adata = follow("BIOM", [f"Sample{number}" for number in range(1, 7)])
    assert adata.shape == (6, 5)
    assert adata.var["kingdom"].isin(["Bacteria", "Archaea"]).all()


@pytest.mark.xfail(
    "pyarrow" in sys.modules and Version(pd.__version__) >= Version("3.1"),
    reason="pytximport 0.13 passes pyarrow an option that pandas now refuses",
    raises=ValueError,
)
def test_salmon_undoes_a_switch_of_isoforms_and_loses_no_reads():
    pytest.importorskip("pytximport")
    length = pd.Series([500.0, 2000, 1000, 700], ["short.1", "long.1", "only.1", "silent.1"])
    for name, molecules in {"a": [1, 0, 2, 0], "b": [0, 3, 6, 0]}.items():
        Path(name).mkdir()
        table = pd.DataFrame({"Length": length + 200, "EffectiveLength": length, "NumReads": length * molecules})
        table.insert(2, "TPM", 1e6 * np.array(molecules) / sum(molecules))
        table.to_csv(f"{name}/quant.sf", sep="\t", index_label="Name")
    genes = {"transcript_id": ["short.1", "long.2", "only.1", "silent.1"], "gene_id": ["both", "both", "steady", "off"]}
    pd.DataFrame(genes).to_csv("tx2gene.tsv", sep="\t", index=False)
    table = follow("salmon", ["a", "b"]).to_df()
    np.testing.assert_allclose(table["both"] / table["steady"], 1250 / 2000)
    np.testing.assert_allclose(table.sum(axis=1), [2500, 12_000])

    pd.DataFrame(genes).drop(1).to_csv("tx2gene.tsv", sep="\t", index=False)
    with pytest.raises(AssertionError, match="41% of the reads"):
        follow("salmon", ["a", "b"])
