import anndata as ad
import numpy as np
import pytest
import scipy.sparse as sp
from helpers import state
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binom, false_discovery_control, norm, ranksums, ttest_ind

import sc_wrench as sw
from sc_wrench._diagnostics.false_calls import expected_discoveries
from sc_wrench._diagnostics.log1p import _loss

KEY = "wrench_pseudocount_bias"


def thinned(adata, shares):
    """Deal the cells to as many groups as there are shares, and keep that share of each group's reads."""
    rng, counts = np.random.default_rng(0), sp.csr_matrix(adata.X, copy=True)
    side = rng.permutation(adata.n_obs) % len(shares)
    kept = np.repeat(np.array(list(shares.values()))[side], np.diff(counts.indptr))
    counts.data = rng.binomial(counts.data.astype(int), kept).astype(np.float32)
    return ad.AnnData(counts, obs={"side": np.array(list(shares))[side]})


@pytest.fixture(scope="module")
def alike():
    return sw.datasets.simulate(2000, 500, groups=1, depth=600)


def assert_predicts_thinning(adata, target_sum):
    adata = thinned(adata, {"whole": 1, "half": 0.5})
    sw.pp.normalize(adata, "side", target_sum=target_sum)
    sw.tl.pseudocount_bias(adata, 1, groupby="side")
    genes = adata.varm[KEY].reset_index(drop=True).query("mean_count > 0.05")
    logs = np.log2(1 + adata.X.toarray()[:, adata.varm[KEY]["mean_count"].notna()])
    half, whole = (logs[adata.obs["side"] == side] for side in ("half", "whole"))
    np.testing.assert_allclose(adata.varm[KEY]["difference"].dropna(), half.mean(0) - whole.mean(0), atol=1e-4)
    assert genes["difference"].mean() < -0.02
    assert genes["false_difference"].mean() == pytest.approx(genes["difference"].mean(), rel=0.1)
    for name, test in (("t", ttest_ind), ("wilcoxon", ranksums)):
        called = (false_discovery_control(test(half, whole).pvalue) < 0.05).sum()
        assert adata.uns[KEY]["log1p"]["targets"][f"n_false_{name}"]["current"] == pytest.approx(called, rel=0.3)


@pytest.mark.parametrize("target_sum", [None, 1e4])
def test_it_predicts_what_thinning_does(alike, target_sum):
    assert_predicts_thinning(alike, target_sum)


def test_it_predicts_what_thinning_does_to_t_cells(real_data):
    adata = real_data("zheng2017_pbmc_facs")
    assert_predicts_thinning(adata[adata.obs["cell_type"] == "T cell"], 1e4)


@pytest.mark.parametrize("common_depth", [None, 3000])
def test_it_predicts_what_the_logarithm_at_a_common_depth_leaves(alike, common_depth):
    adata = thinned(alike, {"whole": 1, "third": 1 / 3})
    sw.pp.normalize(adata, method="total", log=True, common_depth=common_depth)
    sw.tl.pseudocount_bias(adata, 1, groupby="side")
    third, whole = (adata[adata.obs["side"] == side].X.mean() / np.log(2) for side in ("third", "whole"))
    assert adata.varm[KEY]["false_difference_common_depth"].mean() == pytest.approx(third - whole, rel=0.05, abs=0.003)
    assert ("log=True) in place of log1p: it leaves 0 moved" in adata.uns[KEY]["reading"]) == (common_depth is None)


@given(st.integers(0, 3000), st.floats(0.001, 0.998), st.floats(0.01, 100))
def test_the_loss_is_the_binomial_expectation(count, share, per_count):
    left = np.arange(count + 1)
    expected = np.log1p(count * per_count) - binom.pmf(left, count, share) @ np.log1p(left * per_count / share)
    assert _loss(count, share, per_count, np.full(72, -1.0)) == pytest.approx(expected, abs=1e-3)


def test_expected_discoveries_are_those_of_a_simulation():
    rng, z = np.random.default_rng(0), np.r_[np.linspace(-5, 0, 500), np.zeros(3000)]
    called = [(false_discovery_control(2 * norm.sf(abs(rng.normal(z)))) < 0.05).sum() for _ in range(50)]
    assert expected_discoveries(z) == pytest.approx(np.mean(called), rel=0.03)
    assert expected_discoveries(np.zeros(3000)) == 0


def test_true_differences_at_equal_size_factors_are_no_bias():
    adata = sw.datasets.simulate(2000, 500, groups=2, up=0.5, depth=600)
    sw.pp.size_factors(adata, "group", method="total")
    sw.tl.pseudocount_bias(adata, 1, groupby="group")
    assert adata.varm[KEY]["difference"].abs().max() > 0.5
    assert "should mislead no test" in adata.uns[KEY]["reading"]


@pytest.mark.parametrize(
    ("arguments", "pair"),
    [
        ({}, ("c", "b")),
        ({"group": "b"}, ("b", "c")),
        ({"reference": "c"}, ("b", "c")),
        ({"reference": "rest"}, ("c", "rest")),
        ({"group": "b", "reference": "a"}, ("b", "a")),
    ],
)
def test_the_most_unequal_pair_is_the_default(alike, arguments, pair):
    adata = thinned(alike, {"a": 0.7, "b": 1, "c": 0.3})
    sw.tl.pseudocount_bias(adata, 1, groupby="side", **arguments)
    assert (adata.uns[KEY]["params"]["group"], adata.uns[KEY]["params"]["reference"]) == pair
    assert (adata.varm[KEY]["false_difference"].median() > 0) == (pair[0] == "b")


def test_the_smaller_target_is_measured_and_plotted(alike, tmp_path):
    adata = thinned(alike, {"CD4/8": 1, "_$x^$": 0.5})
    sw.tl.pseudocount_bias(adata, 1, groupby="side", target_sum=1e4)
    smaller = adata.uns[KEY]["log1p"]["targets"]["target_sum"]["smaller"]
    direct = sw.tl.pseudocount_bias(adata, 1, groupby="side", target_sum=smaller, copy=True).varm[KEY]
    np.testing.assert_allclose(adata.varm[KEY]["false_difference_smaller"], direct["false_difference"])
    assert adata.uns[KEY]["log1p"]["downsampling_loss"] == pytest.approx(1 / 3, abs=0.03)
    adata.write_zarr(tmp_path / "a.zarr")
    panel = sw.pl.pseudocount_bias(ad.experimental.read_lazy(tmp_path / "a.zarr"), show=False)[2]
    panel.figure.draw_without_rendering()
    drawn = np.sort(panel.collections[0].get_offsets()[:, 1].data)
    np.testing.assert_allclose(drawn, np.sort(direct["false_difference"].dropna()))
    assert len(sw.pl.pseudocount_bias(adata, kind="factors", show=False)) == 8
    sw.tl.pseudocount_bias(adata, 1)
    assert KEY not in adata.varm
    with pytest.raises(ValueError, match="with `groupby`"):
        sw.pl.pseudocount_bias(adata, kind="log1p")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"pseudocounts": "group"}, "goes to `groupby=`"),
        ({"target_sum": 1e4}, "Pass `groupby`"),
        ({"groupby": "group", "target_sum": 0}, "positive number"),
        ({"groupby": "same"}, "only one group"),
        ({"groupby": "group", "group": "typo"}, "no group 'typo'"),
        ({"groupby": "group", "key_added": "PCs"}, "not ours to replace"),
    ],
)
def test_bad_input_changes_nothing(adata, arguments, message):
    adata.obs["same"], adata.varm["PCs"] = "a", np.ones((adata.n_vars, 2))
    before = state(adata)
    with pytest.raises((ValueError, KeyError), match=message):
        sw.tl.pseudocount_bias(adata, **arguments)
    assert state(adata) == before
    assert not adata.obsm
