import numpy as np
from scipy.stats import false_discovery_control

from sc_wrench._differential._discoveries import adjust


def test_rates_are_never_under_half_of_benjamini_and_hochbergs():
    p_values = np.geomspace(1e-8, 0.04, 500)  # nothing here looks unchanged
    ratios = adjust(p_values) / false_discovery_control(p_values)
    assert 0.5 <= ratios.min() < 0.51
