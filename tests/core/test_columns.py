"""Sparse matrices whose rows are hard to reach."""

import numpy as np
import pytest
import scipy.sparse as sp

import sc_wrench as sw
from sc_wrench._counts._columns import MarkedColumns


@pytest.fixture
def counts(monkeypatch):
    monkeypatch.setattr("sc_wrench._counts._columns.MIN_SURVEY_ENTRIES", 1)
    return sp.csc_array(np.random.default_rng(0).poisson(1, (50, 700)))


def test_a_column_out_of_order_in_the_last_task_is_read_and_left_as_it_is(counts):
    rows, expected = np.array([3, 4, 20, 49]), counts.toarray()
    last = slice(counts.indptr[-2], None)
    counts.indices[last], counts.data[last] = counts.indices[last][::-1], counts.data[last][::-1]
    before = counts.indices.copy()
    indptr, indices, data = MarkedColumns(counts, 7, 2).read(rows)
    np.testing.assert_array_equal(sp.csr_array((data, indices, indptr), (4, 700)).toarray(), expected[rows])
    np.testing.assert_array_equal(counts.indices, before)


def test_a_row_beyond_the_matrix_is_refused(counts):
    counts.indices[-1] = 50
    with pytest.raises(ValueError, match="outside its 50 rows"):
        MarkedColumns(counts, 7, 2)


@pytest.mark.parametrize("layout", ["csr", "csc"])
@pytest.mark.parametrize("dtype", ["f2", ">i4"])
@pytest.mark.filterwarnings("ignore:.*had no counts")
def test_values_that_scipy_cannot_slice_give_the_same_result(layout, dtype):
    clean = sw.datasets.simulate(3000, 60, depth=200)
    clean.X = clean.X.asformat(layout)
    odd = clean.copy()
    odd.X.data = odd.X.data.astype(dtype)
    for adata in (clean, odd):
        adata.X.data[: adata.X.indptr[1]] = 0  # an empty line, so that the cells read are not consecutive
        sw.pp.normalize(adata)
    np.testing.assert_allclose(odd.X.data, clean.X.data, rtol=1e-6)
