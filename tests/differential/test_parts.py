"""Each stage of the test, against a plain formula, statsmodels or limma."""

import numpy as np
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from sc_wrench._differential import Design, adjust
from sc_wrench._differential._fold_changes import fold_changes
from sc_wrench._differential._least_squares import LinearModel, sample_variances
from sc_wrench._differential._logs import common_logs
from sc_wrench._differential._moderation import Moderator
from sc_wrench._differential._p_values import _tail
from sc_wrench._differential._shrinkage import shrink
from sc_wrench._differential._variance import Sandwich


def design_of(*columns, subjects=None):
    matrix = np.column_stack([np.ones(len(columns[0])), *columns])
    return Design.of(matrix, {frozenset([str(at)]): [at] for at in range(1, matrix.shape[1])}, subjects)


def fitted(model, design, coefficients, values):
    """Return the estimates, their standard errors and the degrees of freedom, without moderation."""
    along = model.fitted.T @ design.linear(np.array(coefficients, float), None).weights
    fit, length = model.fit(values), np.linalg.norm(along)
    variances, freedom = Sandwich(model, model.basis @ along / length).variances(fit)
    np.testing.assert_allclose(model.weights(along).T @ values, along.T @ fit.coefficients)
    return along[:, 0] @ fit.coefficients, np.sqrt(variances) * length, freedom


@pytest.mark.parametrize("kept", [1e-4, 0.02, 0.5, 0.95, 1.0])
def test_the_log_is_the_mean_harmonic_number_of_the_thinned_count(kept):
    counts = np.array([0, 1, 2, 3, 10, 50, 3000])
    harmonic = np.append(0, np.cumsum(1 / np.arange(1, 3001)))
    expected = [stats.binom.pmf(np.arange(3001), count, kept) @ harmonic for count in counts]
    logs = common_logs(counts[None].astype(float), np.log([kept]))
    np.testing.assert_allclose(logs.values[0], expected, rtol=2e-3)
    np.testing.assert_allclose(logs.seen[0], stats.binom.sf(0, counts, kept), atol=1e-8)
    np.testing.assert_allclose(logs.bend, stats.binom.pmf(1, counts, kept), atol=1e-8)


@pytest.mark.parametrize("noise", [0, 1, 2])
@pytest.mark.parametrize("lost", [False, True])
def test_fold_changes_recover_the_truth(noise, lost):
    rng, weights = np.random.default_rng(0), np.repeat([-1, 1], 4000) / 4000
    means = np.geomspace(0.3, 300, 5) * np.exp(rng.normal(0, noise, (8000, 5)))
    means[:4000] *= rng.random((4000, 5)) < 0.25 if lost else 0.25
    logs = common_logs(rng.poisson(means).astype(float), np.full(8000, -0.5))
    folds = fold_changes(logs, weights, np.exp(np.full(8000, -0.5)), np.zeros(8000, int))
    changes = weights @ logs.values * folds.per_difference * (folds.if_lost if lost else 1)
    np.testing.assert_allclose(changes, np.log(4), atol=0.15)


@pytest.fixture
def problem():
    rng = np.random.default_rng(0)
    subjects = np.repeat(np.arange(8), [1, 2, 3, 4, 5, 3, 3, 3])
    return rng.normal(size=(2, 24)), subjects, rng.uniform(0.5, 2, 24), rng.normal(size=(24, 3000))


def test_equal_variances_are_pooled_as_in_statsmodels(problem):
    columns, _, variances, values = problem
    design, values = design_of(*columns), values * np.sqrt(variances)[:, None]
    estimates, errors, freedom = fitted(LinearModel(design, variances), design, [0, 1, -2], values)
    oracle = sm.WLS(values[:, 0], design.matrix, 1 / variances).fit().t_test([0, 1, -2])
    assert estimates[0] == pytest.approx(oracle.effect.item())
    assert errors[0] == pytest.approx(oracle.sd.item(), rel=0.02)
    assert freedom == pytest.approx(21, rel=0.02)


def test_unequal_variances_lead_to_welchs_test():
    rng, small = np.random.default_rng(0), np.arange(45) < 5
    values = rng.normal(size=(45, 3000)) * np.exp(np.outer(small, rng.normal(0, 1.5, 3000)))
    design = design_of(small)
    _, errors, freedom = fitted(LinearModel(design), design, [0, 1], values)
    welch = np.sqrt(values[small].var(axis=0, ddof=1) / 5 + values[~small].var(axis=0, ddof=1) / 40)
    assert np.median(errors / welch) == pytest.approx(1, abs=0.05)
    assert 4 < freedom < 7


def test_fit_with_subjects_equals_statsmodels(problem):
    columns, subjects, variances, values = problem
    correlation = 0.4 * np.eye(24) + 0.6 * (subjects[:, None] == subjects)
    design = design_of(*columns, subjects=subjects)
    oracle = sm.GLS(values[:, 0], design.matrix, correlation * np.sqrt(np.outer(variances, variances))).fit()
    model = LinearModel(design, variances, 0.6)
    assert fitted(model, design, [0, 0, 1], values)[0][0] == pytest.approx(oracle.params[2])
    np.testing.assert_allclose(model.fitted @ model.fit(values).coefficients[:, 0], oracle.fittedvalues)


@pytest.mark.parametrize("within", [False, True])
def test_balanced_subjects_give_the_t_test_of_their_means(within):
    values, subjects = np.random.default_rng(0).normal(size=(8, 4)), np.repeat(np.arange(8), 4)
    design = design_of(np.tile([0.0, 0, 1, 1], 8) if within else subjects % 2.0, subjects=subjects)
    estimate, error, freedom = fitted(LinearModel(design, 1.0, 0.3), design, [0, 1], values.reshape(-1, 1))
    means = values.reshape(8, 2, 2).mean(axis=2).T
    oracle = stats.ttest_rel(*means[::-1]) if within else stats.ttest_ind(values.mean(1)[1::2], values.mean(1)[::2])
    assert (estimate / error).item() == pytest.approx(oracle.statistic)
    assert freedom == pytest.approx(oracle.df)


def test_noisy_samples_and_correlated_subjects_are_learnt():
    rng, subjects = np.random.default_rng(0), np.repeat(np.arange(20), 3)
    values = rng.normal(size=(20, 2000))[subjects] + rng.normal(size=(60, 2000))
    design = design_of(rng.random(60), subjects=subjects)
    assert LinearModel(design).correlation(values) == pytest.approx(0.5, abs=0.02)
    values[0] *= 3
    variances = sample_variances(design, values)
    assert 4 < variances[0] / variances[1:].mean() < 9


@pytest.mark.parametrize("others", [2, 3, 8])
def test_a_sample_alone_on_its_side_does_not_pass_for_a_quiet_one(others):
    dose = np.append(1.0, np.zeros(others))
    values = np.random.default_rng(0).normal(size=(others + 1, 5000)) + 10 * np.outer(dose, np.arange(5000) < 1500)
    variances = sample_variances(design_of(dose), values)
    assert variances[0] / variances[1:].mean() > 0.94


def test_moderation_equals_limma():
    # limma 3.54: squeezeVar(exp(2 * sin(1:60)), df = 4)
    variances, freedom = Moderator(np.ones(60))(np.exp(2 * np.sin(np.arange(1, 61))), 4)
    np.testing.assert_allclose(variances[:4], [3.74195, 4.24183, 1.14912, 0.44199], rtol=1e-3)
    assert freedom - 4 == pytest.approx(1 / (1 / 2.25613 + 1 / 16), rel=1e-3)


def test_moderation_follows_a_trend():
    abundance = np.geomspace(0.1, 10, 2000)
    variances = np.random.default_rng(0).chisquare(4, 2000) / 4 / abundance
    assert np.median(np.abs(np.log(Moderator(abundance)(variances, 4)[0] * abundance))) < 0.1


@pytest.mark.parametrize(("numerator", "denominator"), [(1, 1), (1, 7.3), (5, 30), (1, 5000)])
def test_tails_equal_scipys(numerator, denominator):
    roots = np.linspace(0, 12, 200)
    expected = stats.f.sf(roots**2, numerator, denominator)
    np.testing.assert_allclose(np.log(_tail(roots, numerator, denominator)), np.log(expected), 1e-4, 5e-4)


def test_shrinkage_is_near_the_bayes_rule():
    rng = np.random.default_rng(0)
    errors = rng.uniform(0.2, 1, 5000)
    changes = rng.normal(0, 2, 5000) * (rng.random(5000) < 0.2) + errors * rng.normal(size=5000)
    slab, spike = 0.2 * stats.norm.pdf(changes, 0, np.hypot(2, errors)), 0.8 * stats.norm.pdf(changes, 0, errors)
    bayes = changes * 4 / (4 + errors**2) * slab / (slab + spike)
    assert np.mean(np.abs(shrink(changes, errors) - bayes)) < 0.04


@given(st.lists(st.floats(0, 1), min_size=1, max_size=50))
def test_adjustment_keeps_the_order_and_no_interval_of_a_call_covers_zero(p_values):
    p_values = np.sort(p_values)
    (adjusted,) = adjust([p_values], [np.ones(len(p_values))])
    assert (np.diff(adjusted) >= 0).all()
    assert ((adjusted >= np.minimum(2 * p_values, 1)) & (adjusted <= 1)).all()


@pytest.mark.parametrize(("n_tables", "n_changed"), [(1, 0), (1, 100), (20, 0), (20, 5), (20, 100)])
def test_adjustment_holds_its_rate_over_all_tables(n_tables, n_changed):
    rng, false, kept = np.random.default_rng(0), [], []
    for _ in range(2000 // n_tables + 200):
        z = rng.normal(size=(n_tables, 300))
        z[0, :n_changed] += 3.5
        p_values = 2 * stats.norm.sf(np.abs(z))
        called = np.array(adjust(p_values, z)) < 0.1
        right = called[0, :n_changed].sum()
        false.append((called.sum() - right) / max(called.sum(), 1))
        kept.append((right, np.sum(stats.false_discovery_control(p_values[0])[:n_changed] < 0.1)))
    assert 0.05 < np.mean(false) < 0.125
    if n_changed == 100:  # one adjustment of all 20 tables keeps 0.6
        assert np.divide(*np.sum(kept, axis=0)) > 0.97
