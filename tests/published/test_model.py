"""The steps of the model of genes, against plain dense formulas."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit

import sc_wrench as sw
from sc_wrench._counts import Counts
from sc_wrench._estimators._exp import exp
from sc_wrench._estimators.published import _moments
from sc_wrench._estimators.published._hurdle import hurdle_slopes
from sc_wrench._estimators.published._trend import gamma_trend
from sc_wrench._estimators.published._variance import _residual_variances, squeeze
from sc_wrench._labels import Groups

seeds = st.integers(0, 2**32 - 1)


def moments_of(dense, codes):
    counts = Counts(dense)
    counts.read_depth()
    return _moments.gather_moments(counts, Groups(codes, pd.Index(np.unique(codes).astype(str))))


def random_counts(seed):
    rng = np.random.default_rng(seed)
    dense = rng.poisson(rng.lognormal(-1, 2, 40) * rng.lognormal(0, 1.5, (15, 1))).astype(float)
    dense[:, 0] += 2
    return dense, np.arange(15) % 3


@given(st.floats(-700, 700))
def test_exp(x):
    assert exp(x) == pytest.approx(np.exp(x), rel=1e-11, abs=0)


@given(seeds)
def test_residual_variances_are_those_of_least_squares(seed):
    dense, codes = random_counts(seed)
    design = np.column_stack([np.eye(3)[codes], np.log(dense.sum(axis=1))])
    variance, freedom = _residual_variances(moments_of(dense, codes))
    for gene in np.flatnonzero(dense.any(axis=0)):
        cells = dense[:, gene] > 0
        logs = np.log(dense[cells, gene])
        coefficients, _, rank, _ = np.linalg.lstsq(design[cells], logs, rcond=1e-10)
        squares = ((logs - design[cells] @ coefficients) ** 2).sum()
        assert freedom[gene] == cells.sum() - rank
        assert variance[gene] == pytest.approx(squares / max(freedom[gene], 1), abs=1e-9)
        assert (variance[gene] == 0) == (squares < 1e-16)


def test_constant_counts_leave_no_residual_however_many_cells():
    dense = np.column_stack([np.full((50_000, 3), [2, 7, 1001]), np.random.default_rng(0).poisson(900, 50_000)])
    variance, _ = _residual_variances(moments_of(dense, np.arange(len(dense)) % 2))
    assert (variance > 0).tolist() == [False, False, False, True]


@given(seeds)
def test_hurdle_slopes_solve_the_likelihood_equation(seed):
    dense, codes = random_counts(seed)
    dense = dense[:, dense.any(axis=0)]
    log_depth = np.log(dense.sum(axis=1))
    zero_chance = expit(np.outer(log_depth, hurdle_slopes(moments_of(dense, codes))))
    np.testing.assert_allclose(log_depth @ zero_chance, log_depth @ (dense == 0), atol=1e-6)


def test_batches_of_groups_change_nothing(monkeypatch):
    adata = sw.datasets.simulate(70, 300, groups=7)
    whole = sw.pp.size_factors(adata, "group", method="w2", copy=True)
    monkeypatch.setattr(_moments, "GROUPS_TIMES_GENES_IN_A_PASS", 900)
    sw.pp.size_factors(adata, "group", method="w2")
    pd.testing.assert_frame_equal(adata.obs, whole.obs, rtol=1e-9)
    pd.testing.assert_frame_equal(adata.uns["wrench"]["groups"], whole.uns["wrench"]["groups"], rtol=1e-9)


def test_squeeze_finds_the_posterior_under_a_simulated_prior():
    rng = np.random.default_rng(0)
    observed = 0.3 * 8 / rng.chisquare(8, 100_000) * rng.chisquare(4, 100_000) / 4
    np.testing.assert_allclose(squeeze(observed, 4), (4 * observed + 8 * 0.3) / 12, rtol=0.03)


def test_squeeze_pools_variances_that_differ_less_than_by_chance():
    np.testing.assert_allclose(squeeze(np.array([0.9, 1.0, 1.4]), 2), 1.1)


def test_trend_reproduces_a_quadratic_and_extends_it():
    x, new_x = np.linspace(0.3, 4, 200), np.linspace(0, 4.2, 17)
    curve = np.polynomial.Polynomial([-1, 0.5, -0.1])
    np.testing.assert_allclose(gamma_trend(x, np.exp(curve(x)), new_x), np.exp(curve(new_x)), rtol=1e-8)


@given(seeds, st.integers(1, 6))
def test_trend_stays_near_the_data_when_they_are_mostly_ties(seed, n_values):
    rng = np.random.default_rng(seed)
    x = rng.choice(rng.random(n_values), 30, p=rng.dirichlet(np.full(n_values, 0.5)))
    y = rng.lognormal(0, 1, 30)
    trend = gamma_trend(x, y, np.linspace(0, 10, 21))
    assert ((trend > y.min() / 3) & (trend < y.max() * 3)).all()
