"""The expected harmonic number, against its definition."""

import numpy as np
import pytest
from scipy import special, stats

from sc_wrench._thinning import log_and_slope, thinning

SHARES = [1e-7, 0.003, 0.1, 0.5, 0.9, 1 - 1e-9, 1, 1.2, 1.9, 2]


def evaluate(counts, kept):
    sample = thinning(np.log(kept))
    return np.transpose([log_and_slope(float(count), sample) for count in counts])


@pytest.mark.parametrize("kept", [share for share in SHARES if share <= 1])
def test_it_is_the_mean_over_random_thinning(kept):
    counts, left = np.array([*range(20), 99, 1000, 5001]), np.arange(5002)
    chances = stats.binom.pmf(left, counts[:, None], kept)
    logs, seen = evaluate(counts, kept)
    np.testing.assert_allclose(logs, chances @ (special.digamma(left + 1) + np.euler_gamma), rtol=1e-5)
    np.testing.assert_allclose(seen, chances[:, 1:].sum(axis=1), rtol=1e-6)


@pytest.mark.parametrize("kept", SHARES)
@pytest.mark.parametrize("mean", [0.05, 1, 9, 60])
def test_its_mean_is_that_of_the_common_depth(kept, mean):
    counts = np.arange(200)
    log, seen = evaluate(counts, kept) @ stats.poisson.pmf(counts, mean)
    common = kept * mean
    assert log == pytest.approx(special.exp1(common) + np.log(common) + np.euler_gamma, rel=1e-5)
    assert seen == pytest.approx(-np.expm1(-common), rel=1e-5)


@pytest.mark.parametrize("kept", [*SHARES[:-1], 1.99, 2.01, 50])
def test_it_rises_without_a_jump_at_the_slope_returned(kept):
    counts = np.arange(0, 30, 0.01)
    logs, slopes = evaluate(counts, kept)
    assert logs[0] == 0
    assert -3e-5 < np.diff(logs).min() <= np.diff(logs).max() < 0.0101 * kept
    np.testing.assert_allclose((evaluate(counts, kept * np.exp(1e-5))[0] - logs) / 1e-5, slopes, atol=0.01)
