"""Each stage of the test, against a plain formula, statsmodels or limma."""

import numpy as np
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.optimize import brentq
from statsmodels.stats.multitest import multipletests

from sc_wrench._differential._design import Design, LinearFit
from sc_wrench._differential._discoveries import adjust
from sc_wrench._differential._logs import balancing_changes, common_logs
from sc_wrench._differential._moderation import moderate
from sc_wrench._differential._shift import find_shift


@pytest.mark.parametrize("kept", [1e-4, 0.02, 0.5, 0.95, 1.0])
def test_the_log_is_the_mean_harmonic_number_of_the_thinned_count(kept):
    counts = np.array([0, 1, 2, 3, 10, 50, 3000])
    harmonic = np.append(0, np.cumsum(1 / np.arange(1, 3001)))
    expected = [stats.binom.pmf(np.arange(3001), count, kept) @ harmonic for count in counts]
    logs, slope, bend, _ = common_logs(counts[None].astype(float), np.log([kept]))
    np.testing.assert_allclose(logs[0], expected, rtol=2e-3)
    np.testing.assert_allclose(slope, stats.binom.sf(0, counts, kept), atol=1e-9)
    np.testing.assert_allclose(bend, stats.binom.pmf(1, counts, kept), atol=1e-9)


@pytest.mark.parametrize("mean", [0.05, 1, 20])
def test_the_mean_of_the_log_does_not_depend_on_depth(mean):
    counts, depths = np.arange(3000.0), np.array([1, 3, 100])
    logs = common_logs(np.tile(counts, (3, 1)), -np.log(depths))[0]
    means = np.sum(logs * stats.poisson.pmf(counts, mean * depths[:, None]), axis=1)
    np.testing.assert_allclose(means, means[0], rtol=2e-3)


@pytest.mark.parametrize("dose", [np.repeat([0.0, 1], 10), np.linspace(0, 1, 20)])
def test_the_change_is_the_root_of_its_equation(dose):
    rng = np.random.default_rng(0)
    counts = rng.poisson(np.geomspace(0.5, 500, 12) * np.exp(2 * dose[:, None])).astype(float)
    log_kept, weights = -rng.random(20), np.linalg.pinv(np.column_stack([np.ones(20), dose]))[1]

    def gap(size, feature):
        logs, slope, *_ = common_logs(counts, log_kept - size * dose)
        half_read = weights @ weights / np.abs(weights).sum() / 2
        return weights @ logs[:, feature] - half_read * (1 - slope[feature]) * size / (1 + size)

    expected = [brentq(gap, 0, 6, (feature,)) for feature in range(12)]
    np.testing.assert_allclose(balancing_changes(counts, log_kept, dose, weights, np.ones(12))[0], expected, atol=3e-3)


@pytest.fixture
def problem():
    rng = np.random.default_rng(0)
    subjects = np.repeat(np.arange(8), [1, 2, 3, 4, 5, 3, 3, 3])
    matrix = np.column_stack([np.ones(24), rng.normal(size=(24, 2))])
    return matrix, subjects, rng.uniform(0.5, 2, 24), rng.normal(size=(24, 1))


def test_weighted_fit_equals_statsmodels(problem):
    matrix, _, variances, values = problem
    contrast = np.array([0, 1, -2.0])
    design = Design.of(matrix, contrast)
    model, oracle = LinearFit(design, variances), sm.WLS(values, matrix, 1 / variances).fit().t_test(contrast)
    assert (model.weights @ values / design.span).item() == pytest.approx(oracle.effect.item())
    pooled = np.sum(model.scores(values) ** 2) / model.freedom.sum()
    assert np.sqrt(pooled) / design.span == pytest.approx(oracle.sd.item())
    assert model.degrees_of_freedom == pytest.approx(21)


def test_fit_with_subjects_equals_statsmodels(problem):
    matrix, subjects, variances, values = problem
    correlation = 0.4 * np.eye(24) + 0.6 * (subjects[:, None] == subjects)
    covariance = correlation * np.sqrt(np.outer(variances, variances))
    design = Design.of(matrix, np.array([0, 0, 1.0]), subjects)
    model = LinearFit(design, variances, 0.6)
    assert (model.weights @ values / design.span).item() == pytest.approx(
        sm.GLS(values, matrix, covariance).fit().params[2]
    )
    null = sm.GLS(values, matrix[:, :2], covariance).fit()
    np.testing.assert_allclose(model.fitted_under_null(values)[:, 0], null.fittedvalues)


@pytest.mark.parametrize("within", [False, True])
def test_balanced_subjects_give_the_t_test_of_their_means(within):
    values, subjects = np.random.default_rng(0).normal(size=(8, 4)), np.repeat(np.arange(8), 4)
    dose = np.tile([0.0, 0, 1, 1], 8) if within else subjects % 2.0
    model = LinearFit(Design.of(np.column_stack([np.ones(32), dose]), np.array([0, 1.0]), subjects), 1.0, 0.3)
    means = values.reshape(8, 2, 2).mean(axis=2).T
    oracle = stats.ttest_rel(*means[::-1]) if within else stats.ttest_ind(values.mean(1)[1::2], values.mean(1)[::2])
    error = np.sqrt(np.sum(model.scores(values.reshape(-1, 1)) ** 2) / model.freedom.sum())
    assert model.weights @ values.ravel() / error == pytest.approx(oracle.statistic)
    assert model.degrees_of_freedom == pytest.approx(oracle.df)


def test_noisy_samples_and_correlated_subjects_are_learnt():
    rng, subjects = np.random.default_rng(0), np.repeat(np.arange(20), 3)
    values = rng.normal(size=(20, 2000))[subjects] + rng.normal(size=(60, 2000))
    design = Design.of(np.column_stack([np.ones(60), rng.random(60)]), np.array([0, 1.0]), subjects)
    np.testing.assert_allclose(
        LinearFit.suited_to(design, values).weights, LinearFit(design, 1.0, 0.5).weights, atol=0.01
    )
    values[0] *= 3
    assert LinearFit.suited_to(design, values).weights[0] / LinearFit(design, 1.0, 0.5).weights[0] < 0.4


@pytest.mark.parametrize("others", [2, 3, 8])
def test_a_sample_alone_on_its_side_does_not_pass_for_a_quiet_one(others):
    dose = np.append(1.0, np.zeros(others))
    values = np.random.default_rng(0).normal(size=(others + 1, 5000)) + 10 * np.outer(dose, np.arange(5000) < 1500)
    model = LinearFit.suited_to(Design.of(np.column_stack([np.ones(others + 1), dose]), np.array([0, 1.0])), values)
    assert np.mean(np.sum(model.scores(values) ** 2, axis=0)) / model.freedom.sum() == pytest.approx(
        1 + 1 / others, rel=0.06
    )


def test_moderation_equals_limma():
    # limma 3.54: squeezeVar(exp(2 * sin(1:60)), df = 4)
    (variances, _), (freedom, _), _ = moderate(np.exp(2 * np.sin(np.arange(1, 61))), 4, np.ones(60))
    assert freedom - 4 == pytest.approx(2.25613, rel=1e-3)
    np.testing.assert_allclose(variances[:4], [3.74195, 4.24183, 1.14912, 0.44199], rtol=1e-3)


def test_the_chance_of_being_erratic_follows_bayes_rule():
    observed = np.exp(2 * np.sin(np.arange(1, 61)))
    variances, freedom, erratic = moderate(observed, 4, np.ones(60))
    usual, prior_freedom = (variances[0] * freedom[0] - 4 * observed) / (freedom[0] - 4), freedom[0] - 4
    odds = stats.f.pdf(observed, 4, 2, scale=8 * usual) / stats.f.pdf(observed, 4, prior_freedom, scale=usual) / 19
    np.testing.assert_allclose(erratic, odds / (1 + odds))
    np.testing.assert_allclose(variances[1], (2 * 8 * usual + 4 * observed) / 6)


def test_moderation_follows_a_trend():
    abundance = np.geomspace(0.1, 10, 3000)
    variances = moderate(np.random.default_rng(0).chisquare(6, 3000) / 6 / abundance, 6, abundance).variances[0]
    assert np.log(variances * abundance).std() < 0.15


@given(st.lists(st.floats(0, 1), min_size=1, max_size=50))
def test_adjustment_keeps_the_order_and_stays_near_benjamini_hochberg(p_values):
    p_values = np.sort(p_values)
    adjusted, plain = adjust(p_values), multipletests(p_values, method="fdr_bh")[1]
    assert (np.diff(adjusted) >= 0).all()
    assert ((adjusted >= p_values) & (adjusted >= plain / 2) & (adjusted <= np.minimum(2 * plain + 1e-12, 1))).all()


def test_adjustment_holds_its_rate_and_uses_it():
    rng, changed = np.random.default_rng(0), np.arange(500) < 150
    calls = np.array([adjust(stats.norm.sf(rng.normal(size=500) + 4 * changed)) < 0.1 for _ in range(200)])
    assert 0.09 < np.mean(calls[:, ~changed].sum(axis=1) / calls.sum(axis=1)) < 0.105
    assert np.mean([adjust(rng.random(100)).min() < 0.1 for _ in range(1000)]) < 0.08


@pytest.mark.parametrize("n_features", [300, 10_000])
def test_the_shift_is_the_peak_and_not_the_middle(n_features):
    rng = np.random.default_rng(0)
    changes = 0.7 + rng.normal(0, 0.1, n_features) + (rng.random(n_features) < 0.6) * rng.normal(2, 0.7, n_features)
    shift = find_shift(changes, np.full(n_features, 0.1), 0.5, 2.0)
    assert shift.value == pytest.approx(0.7, abs=0.04)
    assert shift.standard_error < 0.05
    assert shift.unchanged_share == pytest.approx(0.4, abs=0.08)


def test_the_shift_does_not_follow_the_features_that_a_rise_made_precise():
    rng = np.random.default_rng(0)
    changes = rng.normal(0, 0.5, 10_000)
    errors = 0.5 * np.exp(rng.normal(0, 0.2, 10_000) - 0.3 * changes)
    assert find_shift(changes, errors, 0.5, 0.0).value == pytest.approx(0, abs=0.12)


def test_two_equal_peaks_leave_the_shift_open():
    peak = stats.norm.ppf(np.linspace(0.002, 0.998, 250)) * 0.1
    shift = find_shift(np.append(peak - 1, peak + 1), np.full(500, 0.1), 0.5, 0.0)
    assert shift.standard_error > 0.9
