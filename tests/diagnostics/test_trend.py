import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st

from sc_wrench._diagnostics.trend import correlation, lines, slope
from sc_wrench._labels import Groups


@given(st.integers(0, 2**32), st.lists(st.integers(4, 40), min_size=1, max_size=4))
def test_lines_agree_with_statsmodels(seed, sizes):
    rng = np.random.default_rng(seed)
    codes = rng.permutation(np.repeat(np.arange(len(sizes)), sizes))
    x = rng.normal(8, 1, len(codes))
    y = codes * x + rng.normal(0, np.exp(8 - x))
    fits = lines(x, y, Groups(codes, pd.Index(range(len(sizes)))))
    for group, fit in fits.iterrows():
        oracle = sm.OLS(y[codes == group], sm.add_constant(x[codes == group])).fit(cov_type="HC3", use_t=True)
        np.testing.assert_allclose(fit[["slope", "low", "high"]], [oracle.params[1], *oracle.conf_int()[1]], atol=1e-8)


@pytest.mark.filterwarnings("error")
def test_what_cannot_be_fitted_is_nan():
    pair = lines(np.array([1.0, 2.0]), np.array([1.0, 3.0]), Groups.one(2)).iloc[0]
    assert pair[["slope", "low"]].isna().tolist() == [False, True]
    assert np.isnan(lines(np.full(7, 0.1), np.arange(7.0), Groups.one(7))["slope"].item())
    assert np.isnan(slope(np.full(7, 0.1), np.arange(7.0)))
    assert np.isnan(correlation(np.arange(5.0), np.array([0, 1e-16, 0, 2e-16, 0])))
    assert correlation(np.array([1, 2, 3, np.nan]), np.array([2.0, 4, 6, 0])) == pytest.approx(1)
