from pathlib import Path

import anndata as ad
import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import rankdata

import sc_wrench as sw
from sc_wrench._counts import Counts
from sc_wrench._estimators import UnsuitableDataError, css
from sc_wrench._estimators._order import median, order_statistics
from sc_wrench._estimators._windows import window_medians
from sc_wrench._estimators.pooling import POOL_SIZES

FIXTURES = {path.stem: dict(np.load(path)) for path in sorted((Path(__file__).parent / "fixtures").glob("*.npz"))}
SPECIAL = {
    "deseq_pseudocount": {"method": "deseq", "pseudocount": 1},
    "pooling": {"method": "pooling", "find_clusters": False},
    "pooling_groups": {"method": "pooling", "groupby": "group"},
}
STREAMING = ["tmm", "deseq", "deseq_pseudocount", "poscounts", "css", "clr"]
VARIANTS = [*STREAMING, "pooling", "pooling_groups"]
UMI = FIXTURES["umi"]


def factors(counts, variant, group=0, **options):
    adata = counts if isinstance(counts, ad.AnnData) else ad.AnnData(counts)
    adata.obs["group"] = group
    sw.pp.size_factors(adata, **SPECIAL.get(variant, {"method": variant}), **options)
    return adata.obs["wrench_size_factor"].to_numpy()


def assert_proportional(ours, theirs, rtol=1e-8):
    np.testing.assert_allclose(ours, theirs / np.exp(np.log(theirs).mean()), rtol=rtol)


@st.composite
def count_matrices(draw, min_genes=1, levels=(-3, 0, 6)):
    rng = np.random.default_rng(draw(st.integers(0, 2**16)))
    shape = draw(st.integers(1, 9)), draw(st.integers(min_genes, min_genes + 40))
    counts = rng.poisson(rng.lognormal(draw(st.sampled_from(levels)), 1.5, shape[1]), shape).astype(float)
    counts[:, :min_genes] += 1
    return counts


@pytest.mark.parametrize(("case", "variant"), [(c, v) for c in FIXTURES for v in VARIANTS if v in FIXTURES[c]])
def test_agrees_with_r(case, variant):
    fixture = FIXTURES[case]
    ours = factors(sp.csr_matrix(fixture["counts"]), variant, fixture["group"], allow_fractional=case == "fractional")
    assert_proportional(ours, fixture[variant])


@given(st.lists(st.integers(-4, 4) | st.floats(-9, 9), min_size=1, max_size=60), st.data())
def test_selection_agrees_with_sorting(values, data):
    rank = data.draw(st.integers(0, len(values) - 1))
    assert order_statistics(np.array(values, float), rank) == tuple([*sorted(values), np.inf][rank : rank + 2])
    assert median(np.array(values, float)) == pytest.approx(np.median(values))


@pytest.mark.parametrize("pseudocount", [1, 0.5, 1e-7])
@given(count_matrices())
def test_pseudocounts_act_as_if_added(pseudocount, counts):
    logs = np.log(counts + pseudocount)
    assert_proportional(factors(counts, "clr", pseudocount=pseudocount), np.exp(logs.mean(axis=1)))
    expected = np.exp(np.median(logs - logs.mean(axis=0), axis=1))
    assert_proportional(factors(counts, "deseq", pseudocount=pseudocount), expected)


@given(count_matrices(min_genes=10))
def test_clr_without_a_pseudocount_uses_the_genes_without_zeros(counts):
    zero_free = counts[:, counts.all(axis=0)]
    assert_proportional(factors(counts, "clr", pseudocount=0), np.exp(np.log(zero_free).mean(axis=1)))


@given(count_matrices(min_genes=10), st.sampled_from([0.25, 0.5, 0.75, 1]))
def test_css_at_a_given_quantile(counts, quantile):
    expected = [row[row <= np.quantile(row[row > 0], quantile)].sum() for row in counts]
    assert_proportional(factors(counts, "css", quantile=quantile), np.array(expected))


@given(count_matrices(min_genes=10))
def test_tmm_of_two_samples_is_the_trimmed_mean(counts):
    pair = np.vstack([counts[0], counts[-1] + counts[0] % 3])
    depth = pair.sum(axis=1, keepdims=True)
    shared = pair[:, pair.all(axis=0)]
    shares = shared / depth
    ratios, kept = np.log2(shares[1] / shares[0]), True
    for values, trim in ((ratios, 0.3), (np.log2(shares).sum(axis=0), 0.05)):
        cut = int(len(values) * trim)
        kept &= (rankdata(values) >= cut + 1) & (rankdata(values) <= len(values) - cut)
    weights = kept / ((1 - shares) / shared).sum(axis=0)
    expected = 2 ** np.average(ratios, weights=weights) if kept.any() else 1
    # Which of two samples is the reference is a tie, and may move a ratio across the edge of the trim by rounding.
    assert_proportional(factors(pair, "tmm"), depth.ravel() * [1, expected], rtol=0.03)


def test_css_records_its_quantile_and_samples_cells_for_it(monkeypatch):
    adata = sw.datasets.simulate(600, 1000, groups=1, depth=300)
    factors(adata, "css")
    from_all = adata.uns["wrench"]["groups"]["quantile"].item()
    monkeypatch.setattr(css, "CELLS_FOR_QUANTILE", 300)
    sampled = factors(adata, "css")
    from_half = adata.uns["wrench"]["groups"]["quantile"].item()
    assert from_half != from_all
    assert 0.5 < from_half == pytest.approx(from_all, abs=0.15)
    assert_proportional(sampled, factors(adata, "css", quantile=from_half))


@pytest.mark.parametrize("variant", VARIANTS)
def test_storage_gene_order_and_empty_cells_change_nothing(variant):
    counts, group = UMI["counts"], UMI["group"]
    shuffled = sp.csr_matrix(counts)[:, np.random.default_rng(0).permutation(counts.shape[1])]
    for matrix in (counts.astype(np.int64), sp.csc_array(counts.astype(np.float64)), shuffled):
        assert_proportional(factors(matrix, variant, group), UMI[variant])
    with pytest.warns(UserWarning, match="1 cell"):
        padded = factors(sp.csr_matrix(np.insert(counts, 0, 0, axis=0)), variant, np.append(9, group))
    assert padded[0] == 1
    assert_proportional(padded[1:], UMI[variant])


@pytest.mark.parametrize("variant", VARIANTS)
def test_masked_genes_take_no_part(variant):
    counts = sp.csr_matrix(np.insert(UMI["counts"], [0, 7], 1000, axis=1))
    mask = np.insert(np.ones(UMI["counts"].shape[1], bool), [0, 7], False)
    assert_proportional(factors(counts, variant, UMI["group"], mask_var=mask), UMI[variant])


@pytest.mark.parametrize("variant", STREAMING)
def test_streams_from_disk_and_dask(variant, tmp_path):
    da = pytest.importorskip("dask.array")
    ad.AnnData(sp.csr_matrix(UMI["counts"])).write_h5ad(tmp_path / "counts.h5ad")
    assert_proportional(factors(ad.read_h5ad(tmp_path / "counts.h5ad", backed="r"), variant), UMI[variant])
    assert_proportional(factors(da.from_array(UMI["counts"], chunks=((1, 0, 100, 49), 170)), variant), UMI[variant])


def test_pooling_refuses_to_stream():
    da = pytest.importorskip("dask.array")
    with pytest.raises(UnsuitableDataError, match="in memory"):
        factors(da.from_array(UMI["counts"]), "pooling")


@pytest.mark.parametrize("method", ["deseq", "clr"])
def test_refuses_when_few_genes_are_free_of_zeros(method):
    counts = np.ones((6, 60))
    counts[np.arange(57) % 6, np.arange(57)] = 0
    adata = ad.AnnData(counts)
    with pytest.raises(UnsuitableDataError, match=r"without a zero.* have 3 .*robust"):
        sw.pp.normalize(adata, method=method, pseudocount=0)
    assert adata.obs.columns.empty
    assert not adata.uns


@pytest.mark.parametrize("method", ["tmm", "poscounts", "css", "pooling"])
def test_refuses_and_names_a_cell_with_a_handful_of_genes(method):
    counts = UMI["counts"].copy()
    counts[17] = np.arange(counts.shape[1]) < 3
    with pytest.raises(UnsuitableDataError, match=r"handful of genes.*1 cell or sample \('17'\)"):
        factors(counts, method)


@pytest.mark.parametrize("method", ["tmm", "deseq", "poscounts", "css"])
@pytest.mark.parametrize("shape", [(1, 1), (1, 30), (4, 1), (4, 3)])
def test_small_tables_without_zeros_work(method, shape):
    scale = np.arange(1.0, shape[0] + 1)
    assert_proportional(factors(np.outer(scale, np.arange(1, shape[1] + 1)), method), scale)


def test_pooling_finds_clusters_that_serve_as_well_as_labels():
    adata = sw.datasets.simulate(900, 1500, groups=3, changed=0.3, depth=3000)
    errors = []
    for arguments in ({}, {"groupby": "group"}, {"find_clusters": False}):
        sw.pp.size_factors(adata, method="pooling", **arguments)
        errors.append(np.log2(adata.obs["wrench_size_factor"] / adata.obs["true_size_factor"]).std())
    assert errors[0] < 1.1 * errors[1] < 0.8 * errors[2]


def test_pooling_merges_a_small_group_with_the_most_similar():
    adata = sw.datasets.simulate(300, 800, groups=3, depth=3000)
    labels = adata.obs["group"].to_numpy(str)
    split = labels.copy()
    split[np.flatnonzero(labels == "group_1")[:20]] = "rare"
    split[np.flatnonzero(labels == "group_2")[:1]] = "single"
    np.testing.assert_allclose(factors(adata.X, "pooling_groups", split), factors(adata.X, "pooling_groups", labels))
    assert np.isfinite(factors(adata.X[:50], "pooling_groups", np.arange(50))).all()


@given(st.integers(21, 130), st.integers(1, 150), st.integers(0, 2**16))
def test_window_medians_agree_with_dense_sums(n_cells, n_genes, seed):
    counts = np.random.default_rng(seed).poisson(0.3, (n_cells, n_genes)) + np.eye(1, n_genes)
    shares, sizes = counts / counts.sum(axis=1, keepdims=True), POOL_SIZES[n_cells >= POOL_SIZES]
    profile = shares.mean(axis=0)
    used = np.flatnonzero(profile)
    ratios = np.tile(shares[:, used] / profile[used], (2, 1))
    expected = [[np.median(ratios[at : at + size].sum(axis=0)) for at in range(n_cells)] for size in sizes]
    block = Counts(sp.csr_array(counts)).block(np.arange(n_cells))
    np.testing.assert_allclose(window_medians(block, profile, used, sizes), expected, rtol=1e-10)


def test_pooling_refuses_too_few_cells_or_genes():
    with pytest.raises(UnsuitableDataError, match=r"21 cells.*there are 20"):
        factors(UMI["counts"][:20], "pooling")
    with pytest.raises(UnsuitableDataError, match="Lower `min_mean`"):
        factors(UMI["counts"], "pooling", min_mean=1e4)


def test_pooling_refuses_groups_that_share_no_genes():
    with pytest.raises(UnsuitableDataError, match="no positive factor"):
        factors(np.kron(np.eye(2), UMI["counts"]), "pooling_groups", np.repeat([0, 1], 150))


def test_pooling_replaces_a_rare_negative_factor():
    counts = UMI["counts"].copy()
    counts[::10] = 0
    counts[::10, :10] = 150
    with pytest.warns(UserWarning, match="no positive factor") as caught:
        composition = factors(counts, "pooling") / counts.sum(axis=1)
    named = int(str(caught[0].message).split("('")[1].split("'")[0])
    assert composition.min() > 0
    assert composition[named] == pytest.approx(np.median(composition), rel=0.05)


def test_pooling_refuses_many_negative_factors():
    counts = UMI["counts"].copy()
    counts[::4] = 0
    counts[::4, :10] = 150
    with pytest.raises(UnsuitableDataError, match="no positive factor"):
        factors(counts, "pooling")


@pytest.mark.parametrize(
    ("method", "option"),
    [("deseq", "pseudocount"), ("clr", "pseudocount"), ("css", "quantile"), ("pooling", "min_mean")],
)
@pytest.mark.parametrize("value", [-1, np.nan, np.inf, "1"])
def test_bad_options_are_named(method, option, value):
    with pytest.raises(ValueError, match=f"`{option}` must be"):
        factors(UMI["counts"], method, **{option: value})


def test_real_data_that_would_mislead_is_refused(real_data):
    with pytest.raises(UnsuitableDataError, match=r"have 1 \(of 32,738\)"):
        factors(real_data("pbmc3k"), "deseq")
    with pytest.raises(UnsuitableDataError, match="in 1 cell"):
        factors(real_data("soils88_ph"), "poscounts")
