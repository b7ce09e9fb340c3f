import pytest

import sc_wrench as sw


@pytest.fixture
def adata():
    return sw.datasets.simulate(240, 400, groups=[3, 2, 1], depth=1500, n_spike_ins=12, spike_in_share=0.1)
