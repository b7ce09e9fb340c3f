"""W0 to W3 against the outputs of Bioconductor's Wrench that r_wrench.py stored."""

import numpy as np
import pytest
from published.r_wrench import ETYPES, FIXTURES, SIMULATIONS, VARIANTS, as_anndata, largest_difference
from scipy.special import expit

import sc_wrench as sw
from sc_wrench._estimators.published import _model


@pytest.fixture(scope="module", params=SIMULATIONS)
def r(request):
    return dict(np.load(FIXTURES / f"{request.param}.npz"))


@pytest.mark.parametrize("method", ETYPES)
def test_factors_end_to_end(r, method):
    assert max(largest_difference(r, method, variant) for variant in VARIANTS) < 2e-6


@pytest.mark.parametrize("method", ETYPES)
def test_factors_given_the_variances_of_r(r, method, monkeypatch):
    monkeypatch.setattr(_model, "gene_variances", lambda *_: r["variance"])
    assert max(largest_difference(r, method, variant) for variant in VARIANTS) < 1e-6


def test_stored_parameters(r):
    adata = as_anndata(r)
    sw.pp.size_factors(adata, "group", method="w2")
    np.testing.assert_allclose(adata.var["wrench_reference"], r["reference"], rtol=1e-10)
    np.testing.assert_allclose(adata.var["wrench_variance"], r["variance"], rtol=1e-5)
    zero_chance = expit(adata.var["wrench_hurdle_slope"] * np.log(adata.obs["wrench_depth"].max()))
    np.testing.assert_allclose(zero_chance, r["zero_chance_in_deepest"], atol=1e-7)
    for name in ("theta", "eta_squared"):
        np.testing.assert_allclose(adata.uns["wrench"]["groups"][name], r[name], rtol=1e-9)


def test_no_groupby_is_one_group():
    r = np.load(FIXTURES / "one_group.npz")
    adata = as_anndata(r)
    sw.pp.size_factors(adata, method="w2")
    np.testing.assert_allclose(adata.obs["wrench_composition_factor"], r["w2_default"], rtol=1e-6)
