"""Powers below 1: they see rare parts, and must not see depth."""

import anndata as ad
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from regression.problems import closed, survey
from scipy.stats import binom

import sc_wrench as sw
from sc_wrench.regression._common_depth import expected_powers, read_depths

KEY, OPTIONS = "relative_shift", {"penalty": "ridge", "n_folds": 3, "n_resamples": 0}


@given(st.floats(1e-4, 1), st.floats(0.05, 1))
def test_expected_powers_are_those_of_binomial_draws(kept, power):
    counts = np.array([0, 1, 2, 7, 23, 24, 25, 60, 255, 256, 3000.0])
    draws, depth = np.arange(3001), counts.sum()
    expected = binom.pmf(draws, counts[:, None], kept) @ draws**power
    found = expected_powers(counts[None] / depth, np.array([depth]), kept * depth, power)
    np.testing.assert_allclose(found[0], expected, rtol=2e-4)


def test_shares_give_their_depth_away_only_if_they_were_counted():
    counts = survey(20)
    for values in (counts, closed(counts), closed(counts).astype(np.float32), (100 * closed(counts)).round(5)):
        values = values.astype(float)
        np.testing.assert_allclose(read_depths(closed(values), values.sum(axis=1)), counts.sum(axis=1), rtol=1e-3)
    shares = np.random.default_rng(0).dirichlet(np.ones(20), 50)
    assert np.isinf(read_depths(shares, np.ones(50))).all()


@pytest.mark.filterwarnings("ignore:Out of fold")
@pytest.mark.parametrize("convert", [np.asarray, closed])
def test_depth_alone_predicts_nothing(convert):
    counts, is_thin = survey(), np.arange(90) % 2 == 1
    counts[is_thin] = np.random.default_rng(1).binomial(counts[is_thin], 1 / 3)
    adata = ad.AnnData(convert(counts), obs={"case": is_thin})
    sw.tl.relative_shift(adata, "case", power=0.25, **OPTIONS)
    assert adata.uns[KEY]["scores"]["auc"] < 0.65


def test_deeper_samples_get_the_same_predictions():
    adata = ad.AnnData(survey())
    adata.obs["y"] = (adata.X[:, 150:] > 0).sum(axis=1).astype(float)
    sw.tl.relative_shift(adata, "y", power=0.25, **OPTIONS)
    deeper = sw.tl.predict(ad.AnnData(survey(depth=60_000)), adata, copy=True).obs[f"{KEY}_prediction"]
    assert deeper.mean() == pytest.approx(adata.obs["y"].mean(), abs=adata.obs["y"].std() / 2)
    with pytest.warns(UserWarning, match="shallower"):
        sw.tl.predict(ad.AnnData(survey(depth=500)), adata)


@pytest.mark.filterwarnings("ignore:Out of fold")
def test_the_result_says_when_rare_parts_are_missed():
    counts, is_case = survey(), np.arange(90) % 2 == 1
    counts[is_case, -10:] += 2
    adata = ad.AnnData(counts, obs={"case": is_case, "common": closed(counts)[:, :20].sum(axis=1)})
    with pytest.warns(UserWarning, match="Rare parts carry a signal"):
        sw.tl.relative_shift(adata, "case", **OPTIONS)
    assert adata.uns[KEY]["misses_rare_parts"]
    sw.tl.relative_shift(adata, "common", **OPTIONS)
    assert not adata.uns[KEY]["misses_rare_parts"]
