"""The search for the unchanged features, alone, against simulated truth."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sc_wrench._shift import MAX_TRUSTED_ERROR, find_shift

TRUTH = -0.6


def runs(true_changes, n_features, n_runs=30, error=0.15, correlation=0.0):
    """Return the values, errors and shares. Correlated errors come in twenty modules."""
    found = []
    for seed in range(n_runs):
        rng = np.random.default_rng(seed)
        errors = error * np.exp(rng.normal(0, 0.4, n_features))
        shared = rng.normal(size=20)[np.arange(n_features) % 20] * rng.choice([-1, 1], n_features)
        noise = np.sqrt(1 - correlation) * rng.normal(size=n_features) + np.sqrt(correlation) * shared
        found.append(find_shift(true_changes(rng, n_features) + errors * noise, errors)[:3])
    return np.transpose(found)


def some_rise(share):
    return lambda rng, n: TRUTH + (np.arange(n) < share * n) * rng.normal(1.2, 0.4, n)


@pytest.mark.parametrize(
    ("n_features", "changed", "correlation", "largest_error"),
    [(5, 0, 0, 0.15), (5, 0.2, 0, 0.25), (1000, 0, 0, 0.03), (1000, 0.4, 0.6, 0.04), (50_000, 0.3, 0, 0.03)],
)
def test_one_peak_is_found_and_covered(n_features, changed, correlation, largest_error):
    values, errors, shares = runs(some_rise(changed), n_features, correlation=correlation)
    assert np.mean(abs(values - TRUTH) < 1.96 * errors) >= 0.9
    assert np.median(errors) < largest_error
    assert np.mean(shares) == pytest.approx(1 - changed, abs=0.1 + 1 / n_features)


def test_noisy_changes_to_one_side_do_not_pull_the_peak():
    values, _, _ = runs(lambda rng, n: TRUTH + 1.4 * (np.arange(n) < 0.3 * n), 400, error=0.5)
    assert values.mean() == pytest.approx(TRUTH, abs=0.06)


def test_a_sharp_minority_outweighs_a_lopsided_majority():
    values, errors, _ = runs(lambda rng, n: TRUTH + (rng.random(n) < 0.6) * rng.uniform(0.5, 3, n), 2000)
    assert values == pytest.approx(TRUTH, abs=0.05)
    assert errors.max() < 0.05


def test_the_middle_of_three_peaks_wins_though_it_is_the_smallest():
    values, errors, _ = runs(lambda rng, n: TRUTH + rng.choice([-1.1, 0, 1.1], n, p=[0.35, 0.3, 0.35]), 1000)
    assert values == pytest.approx(TRUTH, abs=0.05)
    assert errors.max() < 0.05


def test_two_equal_peaks_leave_the_shift_open():
    half = np.random.default_rng(0).normal(0.5, 0.1, 500)
    shift = find_shift(np.append(half, -half), np.full(1000, 0.1))
    assert shift.value == pytest.approx(0, abs=0.05)
    assert shift.standard_error > 0.4
    assert shift.standard_error >= MAX_TRUSTED_ERROR


@pytest.mark.parametrize(("centre", "spread"), [(0, 1.2), (TRUTH, 0.3)])
def test_changes_that_spread_evenly_have_a_centre(centre, spread):
    values, errors, shares = runs(lambda rng, n: rng.normal(centre, spread, n), 2000, error=0.05)
    assert values == pytest.approx(centre, abs=0.1)
    assert errors.max() < 0.05 + spread / 10
    assert shares.max() < 0.3


def test_wide_changes_that_lean_one_way_leave_it_open_and_move_little():
    values, errors, _ = runs(lambda rng, n: rng.normal(TRUTH, 1.3, n), 500)
    assert abs(values).max() < 0.2
    assert errors.min() > 0.5


def test_library_size_is_no_rival_far_outside_the_changes():
    values, errors, _ = runs(lambda rng, n: rng.normal(-6, 1, n), 2000)
    assert values == pytest.approx(-6, abs=0.15)
    assert errors.max() < 0.15


@pytest.mark.filterwarnings("error")
@given(st.integers(0, 100), st.sampled_from([1, 2, 7, 301]), st.sampled_from([0, 1e-6, 1, 30]), st.floats(-6, 2))
def test_swapping_the_groups_flips_the_sign(seed, n_features, spread, log_error):
    rng = np.random.default_rng(seed)
    changes, errors = rng.normal(0.3, spread, n_features), 10 ** rng.normal(log_error, 0.3, n_features)
    forth, back = find_shift(changes, errors), find_shift(-changes[::-1], errors[::-1])
    assert forth.standard_error > 0
    assert back.value == pytest.approx(-forth.value, abs=0.05 * forth.standard_error)
