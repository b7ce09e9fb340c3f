import pytest

import sc_wrench as sw


@pytest.fixture
def adata():
    return sw.datasets.simulate(200, 300, groups=2, depth=1500, n_spike_ins=0, rng=3)


@pytest.fixture
def other():
    """A second, deeper batch."""
    batch = sw.datasets.simulate(10, 300, groups=2, depth=6000, n_spike_ins=0, rng=4)
    batch.obs_names = "other_" + batch.obs_names
    return batch
