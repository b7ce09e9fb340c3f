"""Factors are read only with their own counts, and only if one call gave them all."""

import copy
import pickle
from pathlib import Path

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from helpers import dense, state

import sc_wrench as sw

pytest.importorskip("pydeseq2")
READERS = [lambda a: sw.get.deseq_dataset(a, "~group"), lambda a: sw.pl.size_factors(a, show=False)]
every_merge = pytest.mark.parametrize("uns_merge", [None, "same", "unique", "first", "only"])


def as_format_1(adata):
    del adata.obs["wrench_run"], adata.uns["wrench"]["run"], adata.uns["wrench"]["n_genes"]
    adata.uns["wrench"]["format"] = 1


@every_merge
@pytest.mark.parametrize("old", [False, True])
def test_factors_of_two_calls_are_noticed(adata, other, uns_merge, old):
    for batch in (adata, other):
        sw.pp.size_factors(batch)
        if old:
            as_format_1(batch)
    both = ad.concat([adata, other], uns_merge=uns_merge)
    for read in READERS:
        with pytest.raises(ValueError, match="different calls"):
            read(both)
    fresh = ad.AnnData(both.X)
    with pytest.warns(UserWarning, match="different calls"):
        sw.tl.pseudocount_bias(both, 1)
    sw.tl.pseudocount_bias(fresh, 1)
    np.testing.assert_allclose(both.obsm["wrench_pseudocount_bias"], fresh.obsm["wrench_pseudocount_bias"])
    sw.pp.size_factors(both)
    for read in READERS:
        read(both)


def test_two_calls_on_tables_of_one_depth_are_noticed():
    rng = np.random.default_rng(0)
    batches = [ad.AnnData(rng.multinomial(5000, rng.dirichlet(np.ones(80) * 3, 12))) for _ in range(2)]
    for batch in batches:
        sw.pp.size_factors(batch, method="tmm")
    with pytest.raises(ValueError, match="different calls"):
        sw.get.deseq_dataset(ad.concat(batches, uns_merge="first", index_unique="-"), "~1")


@pytest.mark.parametrize("uns_merge", ["same", "unique", "first"])
def test_parts_of_one_call_can_be_joined_again(adata, uns_merge):
    sw.pp.normalize(adata, "group", mask_var=np.arange(300) > 9)
    joined = ad.concat([adata[100:], adata[:100]], uns_merge=uns_merge)
    for read in READERS:
        read(joined)


def test_another_batchs_record_is_not_taken(adata, other):
    sw.pp.size_factors(adata)
    sw.pp.size_factors(other)
    with pytest.raises(ValueError, match="different calls"):
        READERS[0](ad.concat([adata, other], uns_merge="first")[200:])


@every_merge
def test_a_partial_record_is_no_record(adata, other, uns_merge):
    sw.pp.normalize(adata, "group", target_sum=1e4)
    other.layers["counts"] = other.X.copy()
    sw.pp.size_factors(other, method="w2")
    both = ad.concat([adata, other], uns_merge=uns_merge)
    sw.tl.compare_methods(both, methods="total", layer="counts")
    sw.pp.normalize(both, layer="counts")
    np.testing.assert_array_equal(READERS[0](both).X, dense(both.layers["counts"]))


@every_merge
def test_results_of_two_calls_are_not_plotted_as_one(adata, other, uns_merge):
    for batch in (adata, other):
        sw.tl.compare_methods(batch, methods=["total", "tmm"])
    both = ad.concat([adata, other], uns_merge=uns_merge)
    for plot in (sw.pl.compare_methods, sw.pl.agreement):
        with pytest.raises((KeyError, ValueError), match=r"sw\.tl\.compare_methods"):
            plot(both, show=False)
    sw.tl.compare_methods(both, methods=["total", "tmm"])
    assert sw.pl.compare_methods(both, show=False) is not None


@pytest.mark.parametrize(("times", "genes"), [(0.5, slice(None)), (2, slice(None)), (2, slice(20, None))])
def test_factors_of_other_counts_are_noticed(adata, times, genes):
    sw.pp.size_factors(adata, "group")
    adata.X = dense(adata.X)
    adata.X[77] = np.floor(adata.X[77] * times)
    adata = adata[:, genes].copy()
    with pytest.raises(ValueError, match=r"other counts: 1 cell or sample \('cell_77'\)"):
        sw.get.deseq_dataset(adata, "~group")
    with pytest.warns(UserWarning, match="other counts"):
        sw.tl.pseudocount_bias(adata, 1)


@pytest.mark.parametrize("genes", [slice(None), slice(20, None)])
def test_factors_are_not_paired_with_another_layer(adata, genes):
    adata.layers["unspliced"], adata.layers["copy"] = dense(adata.X) // 2, adata.X.copy()
    sw.pp.normalize(adata)
    adata = adata[:, genes].copy()
    with pytest.raises(ValueError, match="other counts"):
        sw.get.deseq_dataset(adata, "~group", layer="unspliced")
    np.testing.assert_array_equal(sw.get.deseq_dataset(adata, "~group", layer="copy").X, dense(adata.layers["copy"]))


@pytest.mark.parametrize("function", [sw.pp.normalize, sw.pp.size_factors])
def test_a_second_layer_takes_a_key_of_its_own(adata, function):
    spliced = dense(adata.X)
    adata.layers["unspliced"] = spliced // 2
    sw.pp.normalize(adata)
    before = state(adata)
    with pytest.raises(ValueError, match="key_added='wrench_unspliced'"):
        function(adata, layer="unspliced")
    assert state(adata) == before
    function(adata, layer="unspliced", key_added="wrench_unspliced")
    np.testing.assert_array_equal(sw.get.deseq_dataset(adata, "~group").X, spliced)
    np.testing.assert_array_equal(sw.get.deseq_dataset(adata, "~group", key="wrench_unspliced").X, spliced // 2)


def test_a_file_of_format_1_is_as_safe():
    stored = ad.read_h5ad(Path(__file__).parents[1] / "stored" / "0.1.0.h5ad")
    np.testing.assert_array_equal(READERS[0](stored[5:, 9:]).X, dense(stored.layers["counts"])[5:, 9:])
    stored.layers["counts"] = stored.layers["counts"] * 2
    with pytest.raises(ValueError, match="other counts"):
        READERS[0](stored)


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda dds: pickle.loads(pickle.dumps(dds))])
def test_a_fitted_data_set_can_be_copied_and_pickled(clone):
    samples = sw.datasets.simulate(8, 60, groups=2, depth=50_000)
    samples.var["symbol"] = samples.var_names.str.upper()
    sw.pp.size_factors(samples, "group")
    dds = sw.get.deseq_dataset(samples, "~group", quiet=True, n_cpus=1, fit_type="mean")
    dds.deseq2()
    again = clone(dds)
    pd.testing.assert_frame_equal(again.varm["LFC"], dds.varm["LFC"])
    again.deseq2()
    np.testing.assert_array_equal(again.obs["size_factors"], samples.obs["wrench_size_factor"])
    assert again.var["symbol"].tolist() == samples.var["symbol"].tolist()
