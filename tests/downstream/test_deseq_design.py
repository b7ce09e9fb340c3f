"""The `design` of `get.deseq_dataset`, as users write it."""

import numpy as np
import pandas as pd
import pytest

import sc_wrench as sw

pytest.importorskip("pydeseq2")


@pytest.fixture
def samples():
    return sw.pp.size_factors(sw.datasets.simulate(6, 50, groups=2), copy=True)


def test_a_missing_column_is_named_beside_those_that_exist(samples):
    with pytest.raises(KeyError, match=r"'condition' is not a column.*'group'"):
        sw.get.deseq_dataset(samples)


def test_a_matrix_without_names_is_in_the_order_of_the_samples(samples):
    matrix = pd.DataFrame({"Intercept": 1.0, "dose": np.arange(6.0)})
    np.testing.assert_array_equal(sw.get.deseq_dataset(samples, matrix).obsm["design_matrix"], matrix)
    with pytest.raises(ValueError, match="no row for 'cell_0'"):
        sw.get.deseq_dataset(samples, matrix[1:])


def test_a_missing_value_is_named(samples):
    samples.obs["dose"] = [0, 1, 2, np.nan, 1, 2]
    with pytest.raises(ValueError, match=r"obs\['dose'\].*'cell_3'"):
        sw.get.deseq_dataset(samples, "~ group + dose")


def test_an_empty_sample_needs_no_label():
    samples = sw.datasets.simulate(6, 50, groups=2)
    samples.X = samples.X.toarray() * (np.arange(6) > 0)[:, None]
    samples.obs.loc["cell_0", "group"] = np.nan
    with pytest.warns(UserWarning, match="counts"):
        assert sw.get.deseq_dataset(sw.pp.size_factors(samples, copy=True), "~ group").n_obs == 5
