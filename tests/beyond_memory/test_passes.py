"""How often the counts are read."""

import re
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse as sp
from beyond_memory.storages import chunked

import sc_wrench as sw
from sc_wrench._counts import Counts, detected_genes
from sc_wrench._estimators._table import METHODS

pytestmark = pytest.mark.filterwarnings("ignore:5 cells")
MANUAL = Path(__file__).parents[2] / "docs" / "speed.md"


def watched(adata):
    """Return a lazy AnnData, and how often each of its chunks has been read."""
    reads = []

    def read(chunk, block_id=None):
        reads.append(block_id[0])
        return chunk

    lazy = chunked(adata, sp.csr_matrix)
    lazy.X = lazy.X.map_blocks(read, meta=lazy.X._meta)
    return lazy, lambda: Counter(reads)


def documented(name):
    return int(re.search(rf"^\|[^|]*`{re.escape(name)}`[^|]*\| (\d+)", MANUAL.read_text("utf-8"), re.MULTILINE)[1])


@pytest.mark.parametrize("method", [name for name, method in METHODS.items() if method.streams and name != "load"])
def test_methods_make_the_documented_passes(small, method):
    adata, reads = watched(small)
    sw.pp.size_factors(adata, "group", method=method)
    assert max(reads().values()) == documented(f'"{method}"')


@pytest.mark.parametrize(
    "tool", ["fold_change_bias", "pseudocount_bias", "spike_in_trend", "compare_methods", "markers"]
)
def test_tools_make_the_documented_passes(small, tool):
    adata, reads = watched(small)
    sw.pp.size_factors(adata, "group")
    before = reads()
    getattr(sw.tl, tool)(adata, **{"groupby": "group"} if tool == "markers" else {})
    assert max((reads() - before).values()) == documented(f"tl.{tool}")


@pytest.mark.parametrize("groupby", ["group", None])
def test_normalize_reads_twice_and_computes_no_result(atlas, groupby):
    adata, reads = watched(atlas)
    sw.pp.normalize(adata, groupby)
    assert max(reads().values()) == 2


@pytest.mark.parametrize("method", [name for name, method in METHODS.items() if not method.streams])
def test_methods_that_cannot_stream_refuse_before_reading(small, method):
    adata, reads = watched(small)
    with pytest.raises(ValueError, match="`method='robust'`, which streams"):
        sw.pp.size_factors(adata, "group", method=method)
    assert not reads()


def test_chunks_without_a_chosen_cell_are_not_read(small):
    adata, reads = watched(small)
    Counts(adata.X).take(np.array([2, 399])).load()
    assert reads() == {0: 1, 5: 1}


def test_no_attribute_starts_a_pass_and_any_pass_leaves_the_depths(small):
    adata, reads = watched(small)
    counts = Counts(adata.X)
    with pytest.raises(RuntimeError, match="read_depth"):
        counts.depth  # noqa: B018
    for name in set(dir(counts)) - {"depth"}:
        getattr(counts, name)
    assert not reads()
    detected_genes(counts)
    np.testing.assert_array_equal(counts.read_depth(), np.ravel(small.X.sum(axis=1)))
    assert max(reads().values()) == 1


def test_long_passes_show_progress(small, monkeypatch, capsys):
    monkeypatch.setattr("sc_wrench._counts._dask.QUIET_SECONDS", 0)
    sw.pp.size_factors(chunked(small, np.array), method="total")
    assert "Reading counts" in capsys.readouterr().err
