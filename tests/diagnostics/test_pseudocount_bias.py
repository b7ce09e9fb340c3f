import numpy as np
import pytest
from scipy.stats import gmean, pearsonr

import sc_wrench as sw

KEY = "wrench_pseudocount_bias"


@pytest.mark.parametrize("pseudocount", [1, 0.5, 1e-7])
def test_against_dense_formulas(adata, pseudocount):
    sw.tl.pseudocount_bias(adata, pseudocount)
    counts = adata.X[:, :400].toarray().astype(float)
    logs, library = np.log(counts + pseudocount), (counts + pseudocount).sum(axis=1)
    sizes = {"clr": logs.mean(axis=1), "deseq": np.median(logs - logs.mean(axis=0), axis=1)}
    for method, log_size in sizes.items():
        name, factor = f"{method}_{pseudocount:g}", np.exp(log_size) / library
        np.testing.assert_allclose(adata.obsm[KEY][name], factor / gmean(factor), rtol=1e-6)
        row = adata.uns[KEY]["methods"].loc[name]
        assert row["depth_correlation"] == pytest.approx(pearsonr(np.log(counts.sum(axis=1)), np.log(factor))[0])
        assert row["zeros_correlation"] == pytest.approx(pearsonr((counts == 0).mean(axis=1), np.log(factor))[0])
        assert row["pseudocount_share"] == pytest.approx(np.median(400 * pseudocount / library))


def test_stored_factors_are_the_ones_compared(adata):
    sw.pp.size_factors(adata, method="poscounts", key_added="mine")
    sw.tl.pseudocount_bias(adata, key="mine")
    np.testing.assert_allclose(adata.obsm[KEY]["composition_factor"], adata.obs["mine_composition_factor"])
    with pytest.raises(KeyError, match="no size factors under 'yours'"):
        sw.tl.pseudocount_bias(adata, key="yours")


def test_factors_of_other_counts_are_not_used(adata):
    adata.layers["other"] = adata.X[::-1].copy()
    expected = sw.tl.pseudocount_bias(adata, layer="other", copy=True).obsm[KEY]
    sw.pp.size_factors(adata, method="poscounts")
    sw.tl.pseudocount_bias(adata, layer="other")
    np.testing.assert_allclose(adata.obsm[KEY], expected)


@pytest.mark.parametrize("pseudocounts", [0, -1, np.nan, np.inf, "1", [], range(1, 9), None])
def test_bad_pseudocounts(adata, pseudocounts):
    with pytest.raises(ValueError, match="positive numbers"):
        sw.tl.pseudocount_bias(adata, pseudocounts)


def test_mouse_diet(real_data):
    adata = real_data("mouse_diet")
    sw.tl.pseudocount_bias(adata)
    table = adata.uns[KEY]["methods"].loc[["clr_1", "deseq_1"]]
    np.testing.assert_allclose(table["depth_correlation"], [-0.95, -0.97], atol=0.005)
    np.testing.assert_allclose(table["pseudocount_share"], 0.82, atol=0.005)
