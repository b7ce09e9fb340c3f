"""What all published estimators owe their users: the right direction, invariance, and sense on awkward counts."""

import anndata as ad
import dask.array as da
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit

import sc_wrench as sw

W = ["w0", "w1", "w2", "w3"]
HURDLE = ["hurdle_median", "hurdle_matching"]
ALL = [*W, "variance_median", *HURDLE]


def composition(counts, labels=None, **arguments):
    adata = ad.AnnData(counts)
    adata.obs["group"] = "all" if labels is None else np.asarray(labels)
    sw.pp.size_factors(adata, "group", **arguments)
    return adata.obs["wrench_composition_factor"].to_numpy()


def simulated(n_cells=40, n_genes=400, **settings):
    adata = sw.datasets.simulate(n_cells, n_genes, **settings)
    return adata.X.toarray(), adata.obs["group"].to_numpy(str)


@pytest.mark.parametrize("method", ALL)
def test_a_few_genes_that_take_most_reads_lower_the_factor(method):
    adata = sw.datasets.simulate(40, 600, changed=0, depth=200_000, noise=0.2)
    counts, taken = adata.X.toarray(), np.arange(40) % 2 == 1
    counts[taken, counts.sum(axis=0).argsort()[-1]] += 3 * counts[taken].sum(axis=1)
    factors = np.log2(composition(counts, taken, method=method))
    assert factors[taken].mean() - factors[~taken].mean() == pytest.approx(-2, abs=0.15)


@pytest.mark.parametrize("method", ["w2", "variance_median", *HURDLE])
def test_closer_to_simulated_truth_than_depth_on_deep_counts(method):
    adata = sw.datasets.simulate(30, 1000, changed=0.1, up=1, log2_fold_change=4, depth=200_000)
    sw.pp.size_factors(adata, "group", method=method)
    truth = adata.obs["true_size_factor"]
    assert np.log(adata.obs["wrench_size_factor"] / truth).std() < np.log(adata.obs["wrench_depth"] / truth).std() / 3


@pytest.mark.parametrize("method", ALL)
def test_names_of_groups_and_order_of_cells_and_genes_do_not_matter(method):
    counts, labels = simulated(depth=1500)
    rng = np.random.default_rng(0)
    cells, genes = rng.permutation(40), rng.permutation(400)
    renamed = pd.Series(labels).map({"group_0": "z", "group_1": "a", "group_2": "m"}).to_numpy(str)
    shuffled = composition(counts[cells][:, genes], renamed[cells], method=method)
    np.testing.assert_allclose(shuffled, composition(counts, labels, method=method)[cells], rtol=1e-8)


@pytest.mark.parametrize("method", ["w2", "w3"])
def test_order_does_not_matter_where_constant_counts_abound(real_data, method):
    adata = real_data("baron2016_mouse1")
    labels = adata.obs["cell_type"].to_numpy(str)
    reverse = composition(adata.X[::-1], labels[::-1], method=method)
    np.testing.assert_allclose(reverse[::-1], composition(adata.X, labels, method=method), rtol=1e-6)


@pytest.mark.parametrize("method", ALL)
def test_empty_cells_and_undetected_genes_change_nothing(method):
    counts, labels = simulated()
    padded = ad.AnnData(np.pad(counts, ((2, 0), (3, 0))))
    padded.obs["group"] = ["nothing", labels[0], *labels]
    with pytest.warns(UserWarning, match="2 cells"):
        sw.pp.size_factors(padded, "group", method=method)
    expected = [1, 1, *composition(counts, labels, method=method)]
    np.testing.assert_allclose(padded.obs["wrench_composition_factor"], expected, rtol=1e-8)
    assert padded.var["wrench_variance"].isna().tolist() == [True] * 3 + list(~counts.any(axis=0))


@pytest.mark.parametrize("method", ALL[:-1])
def test_backed_and_dask_counts_give_the_same_factors(method, tmp_path):
    adata = sw.datasets.simulate(40, 400)
    expected = composition(adata.X, adata.obs["group"], method=method)
    lazy = da.from_array(adata.X.toarray(), chunks=(13, 150))
    np.testing.assert_allclose(composition(lazy, adata.obs["group"], method=method), expected, rtol=1e-9)
    adata.write_h5ad(tmp_path / "counts.h5ad")
    backed = ad.read_h5ad(tmp_path / "counts.h5ad", backed="r")
    sw.pp.size_factors(backed, "group", method=method)
    np.testing.assert_allclose(backed.obs["wrench_composition_factor"], expected, rtol=1e-9)


@pytest.mark.parametrize("method", ALL)
def test_groups_of_two_cells_and_of_one_work(method):
    counts, _ = simulated(203, changed=0, depth=50_000)
    factors = composition(counts, ["many"] * 200 + ["two", "two", "one"], method=method)
    assert np.abs(np.log(factors)).max() < 0.5


@pytest.fixture
def with_tiny_cells():
    """The last four cells have one gene each. The first of them is a group by itself, and alone has its gene."""
    counts, labels = simulated()
    counts = np.pad(counts, ((0, 4), (0, 1)))
    counts[[40, 41, 42, 43], [400, 5, 6, 7]] = 1, 3, 2, 1
    return counts, np.array([*labels, "alone", "group_0", "group_1", "group_1"])


@pytest.mark.parametrize("detrend", [False, True])
@pytest.mark.parametrize("method", W)
def test_cells_with_a_handful_of_genes_take_their_groups_factor_and_disturb_nobody(with_tiny_cells, method, detrend):
    counts, labels = with_tiny_cells
    with pytest.warns(UserWarning, match="4 cells .* fewer than 10 detected genes"):
        logs = np.log(composition(counts, labels, method=method, detrend=detrend))
    means = pd.Series(logs[:40]).groupby(labels[:40]).mean()
    np.testing.assert_allclose(logs[40:], [logs[:40].mean(), *means[labels[41:]]], atol=1e-12)
    without = np.log(composition(counts[:40], labels[:40], method=method, detrend=detrend))
    assert (logs[:40] - without).std() < 1e-10


@pytest.mark.parametrize("method", ["variance_median", *HURDLE])
def test_medians_refuse_cells_with_a_handful_of_genes(with_tiny_cells, method):
    with pytest.raises(ValueError, match="method='robust'"):
        composition(*with_tiny_cells, method=method)


@pytest.mark.parametrize("zero_adjust", [False, True])
def test_interpolated_weights_hold_from_ten_reads_to_millions(zero_adjust):
    counts = np.pad(simulated()[0].astype(float), ((0, 1), (0, 1)))
    counts[0] *= 1000
    counts[-1, -10:] = 1
    adata = ad.AnnData(counts[:, counts.any(axis=0)])
    sw.pp.size_factors(adata, method="w2", shrink=False, zero_adjust=zero_adjust)
    depth = counts.sum(axis=1, keepdims=True)
    q, s2, slope = adata.var[["wrench_reference", "wrench_variance", "wrench_hurdle_slope"]].to_numpy().T
    detection = expit(-slope * np.log(depth))
    ratios = adata.X / (depth * q * np.exp(s2 / 2)) / detection**zero_adjust
    weights = (detection if zero_adjust else 1 / detection) / (np.exp(s2) - detection)
    quotient = (adata.obs["wrench_composition_factor"] / np.average(ratios, axis=1, weights=weights)).to_numpy()
    np.testing.assert_allclose(quotient, quotient[0], rtol=1e-8)


@pytest.mark.parametrize("method", [*W, *HURDLE])
def test_groups_that_share_no_gene_are_refused_and_a_chain_of_them_is_not(method):
    counts, _ = simulated(30, 300, changed=0)
    labels = np.repeat(["a", "b", "c"], 10)
    counts[:10, 100:] = counts[20:, :200] = 0
    assert (composition(counts, labels, method=method) > 0).all()
    counts[10:20, 200:] = 0
    with pytest.raises(ValueError, match=r"share no gene.*'c'.*method='robust'"):
        composition(counts, labels, method=method)


@pytest.mark.parametrize("method", ALL)
def test_counts_without_replicates_are_refused(method):
    counts, _ = simulated(6, 60, depth=20_000)
    for few, labels in ((counts, list("abcdef")), (counts[:1], None), (counts[:, :1] + 1, None)):
        with pytest.raises(ValueError, match=r"(variance within groups|no cell or sample has 10).*method='robust'"):
            composition(few, labels, method=method)


@pytest.mark.parametrize("method", [*W, *HURDLE])
def test_a_zero_in_every_gene_needs_no_pseudocount(method):
    counts = np.random.default_rng(0).poisson(np.outer(np.arange(1, 7), np.full(60, 500)))
    counts[np.arange(60) % 6, np.arange(60)] = 0
    np.testing.assert_allclose(composition(counts, list("aaabbb"), method=method), 1, atol=0.1)


@pytest.mark.parametrize("method", ALL)
@pytest.mark.parametrize("scale", [0.7, 1e-5])
def test_fractional_counts_give_about_the_same_factors(method, scale):
    counts, labels = simulated(depth=200_000)
    scaled = composition(counts * scale, labels, method=method, allow_fractional=True)
    assert np.log(scaled / composition(counts, labels, method=method)).std() < 0.1


@given(st.integers(0, 2**32 - 1), st.sampled_from(ALL), st.floats(-3, 6))
@pytest.mark.filterwarnings("ignore::UserWarning", "error::RuntimeWarning")
def test_any_small_table_gets_positive_factors_or_a_reasoned_refusal(seed, method, log_mean):
    rng = np.random.default_rng(seed)
    n_cells, n_genes = rng.integers(2, 25), rng.integers(5, 200)
    counts = rng.poisson(rng.lognormal(log_mean, 2, n_genes) * rng.lognormal(0, 1.5, (n_cells, 1)))
    counts[0, 0] += 1
    try:
        outcome = composition(sp.csr_matrix(counts), rng.integers(3, size=n_cells), method=method)
    except ValueError as error:
        outcome = str(error)
    if isinstance(outcome, str):
        assert "method='robust'" in outcome
        assert "no positive factor" not in outcome
    else:
        assert np.abs(np.log(outcome)).max() < 10


@pytest.mark.parametrize(
    ("method", "option"),
    [("w2", {"reference": "logistic"}), ("w0", {"detrend": "FALSE"}), ("hurdle_matching", {"n_matchings": 0})],
)
def test_a_bad_option_is_named(method, option):
    with pytest.raises(ValueError, match=f"`{next(iter(option))}` must be"):
        composition(*simulated(), method=method, **option)
