"""Fixtures for the tests and for the examples in the docstrings."""

import os
from pathlib import Path

import anndata as ad
import hypothesis
import matplotlib.pyplot as plt
import pytest

plt.switch_backend("Agg")
hypothesis.settings.register_profile("quick", derandomize=True, deadline=None, max_examples=25, database=None)
hypothesis.settings.load_profile("quick")


@pytest.fixture(scope="session")
def real_data():
    """Read a public data set from the folder that SC_WRENCH_DATA names; skip the test without it."""

    def read(name):
        if "SC_WRENCH_DATA" not in os.environ:
            pytest.skip("SC_WRENCH_DATA does not name a folder of real data")
        return ad.read_h5ad(Path(os.environ["SC_WRENCH_DATA"]) / f"{name}.h5ad")

    return read


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    plt.close("all")
