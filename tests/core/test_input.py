"""Storage, values and labels as users have them, for every method."""

import multiprocessing
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import anndata as ad
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from helpers import dense, factors, state
from hypothesis import given
from hypothesis import strategies as st

import sc_wrench as sw
from sc_wrench._counts._storage import CscReader
from sc_wrench._estimators import METHODS

COUNT_METHODS = [name for name in METHODS if name not in ("spike_in", "load")]


def untidy(matrix):
    """Split every value in two, add explicit zeros, and shuffle each row."""
    coo, rng = matrix.tocoo(), np.random.default_rng(0)
    half = np.floor(coo.data / 2)
    rows, columns, values = np.tile(coo.row, 2), np.tile(coo.col, 2), np.concatenate([half, coo.data - half])
    order = np.lexsort((rng.random(len(rows)), rows))
    return sp.csr_matrix((values[order], columns[order], 2 * matrix.indptr), shape=matrix.shape)


def read_only(matrix):
    for array in (matrix.data, matrix.indices, matrix.indptr):
        array.flags.writeable = False
    return matrix


def wide_indices(matrix):
    matrix.indices, matrix.indptr = matrix.indices.astype(np.int64), matrix.indptr.astype(np.int64)
    return matrix


STORAGES = {
    "dense": dense,
    "fortran int64": lambda m: np.asfortranarray(dense(m), np.int64),
    "csr array uint16": lambda m: sp.csr_array(m, dtype=np.uint16),
    "csc float64": lambda m: sp.csc_matrix(m, dtype=np.float64),
    "untidy csr": untidy,
    "untidy csc": lambda m: untidy(m.T.tocsr()).T,
    "read-only": read_only,
    "int64 indices": wide_indices,
}


@pytest.mark.parametrize("method", COUNT_METHODS)
def test_storage_does_not_change_the_factors(adata, method):
    expected = factors(adata.X, adata.obs["group"], method=method)
    for name in ("dense", "untidy csr", "untidy csc"):
        result = factors(STORAGES[name](adata.X.copy()), adata.obs["group"], method=method)
        np.testing.assert_allclose(result, expected, rtol=2e-5, err_msg=name)


@pytest.mark.parametrize("storage", STORAGES)
def test_normalize_keeps_the_format_and_leaves_the_input_alone(adata, storage):
    matrix = STORAGES[storage](adata.X.copy())
    buffers = [matrix.data, matrix.indices, matrix.indptr] if sp.issparse(matrix) else [matrix]
    before = [buffer.copy() for buffer in buffers]
    stored = ad.AnnData(matrix)
    sw.pp.normalize(stored)
    np.testing.assert_allclose(dense(stored.X), dense(adata.X) / factors(adata.X)[:, None], rtol=2e-5)
    assert type(stored.X) is type(matrix)
    assert stored.X.dtype == (np.float64 if matrix.dtype == np.float64 else np.float32)
    results = [stored.X.data, stored.X.indices, stored.X.indptr] if sp.issparse(matrix) else [stored.X]
    for buffer, copy, result in zip(buffers, before, results, strict=True):
        np.testing.assert_array_equal(buffer, copy)
        assert not np.shares_memory(buffer, result)
    assert not sp.issparse(matrix) or stored.X.nnz == adata.X.nnz


@pytest.mark.parametrize("convert", [np.array, sp.csr_matrix])
@pytest.mark.parametrize(
    ("row", "dtype"), [([200, 200], np.uint8), ([2**24, 1, 1, 1], np.float32), ([2**40 + 1, 2], np.int64)]
)
def test_sums_are_exact(convert, row, dtype):
    adata = ad.AnnData(convert(np.array([row, row], dtype)))
    sw.pp.size_factors(adata)
    assert adata.obs["wrench_depth"].tolist() == [sum(row)] * 2


@pytest.mark.parametrize("method", COUNT_METHODS)
@pytest.mark.parametrize(
    ("value", "cause"), [(np.nan, "NaN"), (np.inf, "infinity"), (-1, "negative"), (0.5, "integer")]
)
def test_a_bad_value_is_named(adata, method, value, cause):
    adata.X.data[adata.X.indptr[41]] = value
    before = state(adata)
    with pytest.raises(ValueError, match=cause) as caught:
        sw.pp.normalize(adata, "group", method=method)
    assert "cell_41" in str(caught.value)
    assert state(adata) == before


def test_a_bad_value_is_found_outside_the_sample_and_the_mask():
    adata = sw.datasets.simulate(40_000, 20, depth=200)
    for cell in range(4):
        broken = ad.AnnData(dense(adata.X))
        broken.X[cell, 0] = np.nan
        with pytest.raises(ValueError, match="NaN"):
            sw.pp.size_factors(broken, mask_var=np.arange(20) > 0)


def test_logged_values_point_to_the_layers_with_counts(adata):
    adata.layers["umis"], adata.layers["halves"] = adata.X.copy(), adata.X / 2
    adata.X = adata.X.log1p()
    with pytest.raises(ValueError, match=r"allow_fractional=True.*`layer=`.*counts: 'umis'\.$"):
        sw.pp.normalize(adata)


def test_fractional_counts_work_when_allowed(adata):
    np.testing.assert_allclose(factors(adata.X * 1.01, allow_fractional=True), factors(adata.X), rtol=0.01)


@pytest.mark.parametrize("layout", ["csr", "csc"])
@pytest.mark.parametrize(("array", "value"), [("indices", 10**6), ("indices", -1), ("indptr", 10**8), ("indptr", 0)])
def test_a_corrupt_matrix_is_an_error(adata, layout, array, value):
    adata.X = adata.X.asformat(layout)
    getattr(adata.X, array)[30] = value
    with pytest.raises(ValueError, match="corrupt"):
        sw.pp.normalize(adata)


LABELS = {
    "integers": lambda codes: codes * 10,
    "whole floats": lambda codes: codes.astype(float),
    "booleans": lambda codes: codes == 1,
    "awkward text": lambda codes: pd.array(np.array(["CD4/8", "_$x$"])[codes], dtype="string"),
    "unused categories": lambda codes: pd.Categorical.from_codes(codes + 1, ["none", "a", "b"]),
}


@pytest.mark.parametrize("kind", LABELS)
def test_any_kind_of_label_works_and_is_stored(adata, kind, tmp_path):
    expected = factors(adata.X, adata.obs["group"])
    adata.obs["label"] = LABELS[kind](adata.obs["group"].cat.codes.to_numpy())
    sw.pp.normalize(adata, "label")
    np.testing.assert_allclose(adata.obs["wrench_size_factor"], expected, rtol=1e-6)
    assert set(adata.uns["wrench"]["groups"].index) == set(adata.obs.pop("label").astype(str))
    adata.write_h5ad(tmp_path / "a.h5ad")
    reread = ad.read_h5ad(tmp_path / "a.h5ad")
    assert reread.uns["wrench"]["groups"].to_csv() == adata.uns["wrench"]["groups"].to_csv()
    with pytest.raises(ValueError, match="already normalized"):
        sw.pp.normalize(reread, allow_fractional=True)
    sw.pp.normalize(reread, layer="counts")
    reread.write_h5ad(tmp_path / "again.h5ad")


def test_several_columns_combine_without_collisions(adata):
    first = np.arange(adata.n_obs) % 2 == 0
    adata.obs["a"], adata.obs["b"] = np.where(first, "x, y", "x"), np.where(first, "z", "y, z")
    sw.pp.size_factors(adata, ["a", "b"])
    assert adata.uns["wrench"]["groups"]["n_cells"].tolist() == [45, 45]


@pytest.mark.parametrize(
    ("values", "method", "message"),
    [
        (["a"] * 87 + [None] * 3, "w2", "label.*3 cells"),
        (np.linspace(0, 1, 90), "robust", "label.*continuous.*90.*covariates="),
    ],
)
def test_bad_labels_are_named(adata, values, method, message):
    adata.obs["label"] = values
    with pytest.raises(ValueError, match=message):
        sw.pp.normalize(adata, "label", method=method)


@pytest.mark.parametrize(
    ("arguments", "kind", "message"),
    [
        ({"groupby": "typo"}, KeyError, "'group'"),
        ({"groupby": np.zeros(90)}, ValueError, "name of a column"),
        ({"method": "scran"}, ValueError, "'pooling'"),
        ({"pseudocount": 1}, TypeError, "'robust' does not take 'pseudocount'"),
        ({"layer": "typo"}, ValueError, "no layer 'typo'"),
        ({"mask_var": np.arange(300)}, ValueError, "True or False"),
        ({"mask_var": np.zeros(300, bool)}, ValueError, "No gene"),
        ({"target_sum": 0}, ValueError, "positive"),
        ({"key_added": "a/b"}, ValueError, "without '/'"),
        ({"n_jobs": 0}, ValueError, "n_jobs"),
    ],
)
def test_bad_arguments_change_nothing(adata, arguments, kind, message):
    before = state(adata)
    with pytest.raises(kind, match=message):
        sw.pp.normalize(adata, **arguments)
    assert state(adata) == before


def test_spike_ins_do_not_set_the_scale_but_are_divided_by_it(adata):
    counts = dense(adata.X)
    adata.var_names = ["ERCC-00002", "gSpikein_ercc_00003", "Ercc.00004", "CD3", "ercc-1", *adata.var_names[5:]]
    adata.var["feature_types"] = np.where(adata.var_names == "CD3", "Antibody Capture", "Gene Expression")
    sw.pp.normalize(adata, target_sum=1e4)
    np.testing.assert_allclose(adata.obs["wrench_size_factor"], factors(counts[:, 4:]), rtol=1e-6)
    scale = 1e4 / (adata.obs["wrench_depth"] * adata.obs["wrench_composition_factor"]).to_numpy()
    np.testing.assert_allclose(np.delete(dense(adata.X), 3, 1), np.delete(counts, 3, 1) * scale[:, None], rtol=1e-6)


def test_a_cell_with_counts_only_outside_the_mask_is_named(adata):
    adata.X = dense(adata.X)
    adata.X[7, :200] = 0
    with pytest.warns(UserWarning, match="cell_7"):
        sw.pp.size_factors(adata, mask_var=np.arange(300) < 200)


def test_highly_variable_genes_alone_need_an_explicit_mask(adata):
    adata.var["highly_variable"] = True
    with pytest.raises(ValueError, match="highly variable"):
        sw.pp.normalize(adata)
    sw.pp.normalize(adata, mask_var="highly_variable")
    assert "counts" in adata.layers


@pytest.mark.parametrize(
    ("data", "kind", "message"),
    [
        (np.ones((3, 3)), TypeError, "AnnData"),
        (ad.AnnData(np.ones((0, 3))), ValueError, "no cells"),
        (ad.AnnData(np.zeros((3, 3))), ValueError, "No cell or sample has a count"),
        (ad.AnnData(shape=(2, 3), layers={"sum": np.ones((2, 3))}), ValueError, "None.*'sum'"),
    ],
)
def test_nothing_to_normalize(data, kind, message):
    with pytest.raises(kind, match=message):
        sw.pp.normalize(data)


def test_one_cell_one_gene_and_duplicate_names():
    assert factors(np.array([[3, 0, 9]])).tolist() == [1]
    np.testing.assert_allclose(factors(np.array([[1], [4]])), [0.5, 2])
    adata = ad.AnnData(np.array([[1, 1], [4, 4]]))
    adata.obs_names = adata.var_names = ["same", "same"]
    sw.pp.normalize(adata)
    np.testing.assert_allclose(adata.X, 2)


def test_memory_follows_the_nonzeros():
    counts = sp.random(100_000, 5000, density=0.001, format="csr", rng=np.random.default_rng(0), data_rvs=np.ones)
    counts = counts[counts.getnnz(axis=1) > 0]
    labels = np.arange(counts.shape[0]) % 1000
    factors(counts[:50], labels[:50] % 2)
    tracemalloc.start()
    result = factors(counts, labels)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert result.min() > 0
    assert peak < 15 * 4 * 1000 * 5000  # a few groups × genes arrays; cells × genes is 100 of them


def test_too_many_groups_are_refused():
    with pytest.raises(ValueError, match="limit"):
        factors(np.ones((10_001, 2)), np.arange(10_001))


def test_threads_do_not_change_the_factors():
    counts = sw.datasets.simulate(2500, 3000).X
    expected = factors(counts, n_jobs=1)
    with ThreadPoolExecutor(2) as pool:
        for result in pool.map(lambda n_jobs: factors(counts, n_jobs=n_jobs), [2, 5]):
            np.testing.assert_array_equal(result, expected)


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_forked_child_can_call_again():
    counts = sw.datasets.simulate(2500, 3000).X
    expected = factors(counts)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        np.testing.assert_array_equal(pool.apply_async(factors, (counts,)).get(timeout=120), expected)


@given(seed=st.integers(0, 1000), n_cells=st.integers(1, 3000), share=st.sampled_from([0.02, 0.5, 1]))
def test_any_rows_of_csc_are_read_as_scipy_reads_them(seed, n_cells, share):
    rng = np.random.default_rng(seed)
    trend = np.linspace(0, 1, n_cells)[:, None] ** np.array([0, 1, 9, 200])  # uneven, as when cells are sorted by type
    counts = sp.csc_array(rng.poisson(np.hstack([trend, trend[::-1], 0 * trend])))
    start, stop = np.sort(rng.integers(n_cells, size=2))
    rows = np.append(start + np.flatnonzero(rng.random(stop - start) < share), stop)
    read, expected = CscReader(counts).read(rows), counts.tocsr()[rows]
    for ours, theirs in zip(read, (expected.indptr, expected.indices, expected.data), strict=True):
        np.testing.assert_array_equal(ours, theirs)
