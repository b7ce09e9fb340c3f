import pytest

import sc_wrench as sw


@pytest.fixture
def adata():
    """Small, and deep enough for every method."""
    return sw.datasets.simulate(90, 300, groups=2, depth=6000, n_spike_ins=0, rng=3)
