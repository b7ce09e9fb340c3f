"""Each stage of the default beside a plain dense statement of it."""

import numpy as np
import pytest
import scipy.sparse as sp
from helpers import dense, factors
from scipy import stats

import sc_wrench as sw
from sc_wrench._counts import Counts
from sc_wrench._estimators.robust import _gene_weights
from sc_wrench._estimators.robust._clusters import find_clusters
from sc_wrench._estimators.robust._components import find_components
from sc_wrench._estimators.robust._design import contrasts
from sc_wrench._estimators.robust._errors import against_all, between, group_errors
from sc_wrench._estimators.robust._model import fit_model
from sc_wrench._estimators.robust._offsets import MODULE_SHARE, USUAL_OFFSET, Comparison, compare_pools, group_offsets
from sc_wrench._estimators.robust._pools import Pools, averaging
from sc_wrench._estimators.robust._sample import SAMPLE_CELLS, Sample, cell_weights, read_sample
from sc_wrench._estimators.robust._slopes import find_slopes
from sc_wrench._estimators.robust._sums import Shares
from sc_wrench._labels import Groups

N_CELLS, N_GENES = 300, 400


@pytest.fixture(scope="module")
def cells():
    return sw.datasets.simulate(N_CELLS, N_GENES, depth=3000, rng=2)


@pytest.fixture(scope="module")
def block(cells):
    return Counts(cells.X).block(np.arange(N_CELLS))


@pytest.fixture(scope="module")
def table(cells):
    return table_of(cells)


def table_of(cells):
    """Shares of the depth, the depth, and the cells' weights."""
    depth = dense(cells.X).sum(axis=1, dtype=float)
    return (dense(cells.X) / depth[:, None]).astype(np.float32), depth, cell_weights(depth) / cell_weights(depth).sum()


def sparse(table):
    shares, size, _ = table
    block = Counts(shares * size[:, None], allow_fractional=True).load().block(np.arange(len(size)))
    return Shares.of(block, np.ones(shares.shape[1], bool), np.ones(shares.shape[1], np.float32))


def components_of(table):
    return find_components(sparse(table), table[2])


@pytest.mark.parametrize("n_columns", [1, 16, 35])
def test_sparse_shares_multiply_as_dense_ones(cells, block, n_columns):
    rng = np.random.default_rng(0)
    genes, caps, size = rng.random(N_GENES) < 0.6, rng.random(N_GENES, np.float32) / 500, 1 + rng.random(N_CELLS)
    table = np.minimum(dense(cells.X), caps * block.depth[:, None] + 3)[:, genes] / size[:, None]
    shares = Shares.of(block, genes, caps)._replace(size=size)
    by_gene, by_cell = rng.random((genes.sum(), min(n_columns, 16))), rng.random((N_CELLS, n_columns))
    means = averaging(rng.integers(4, size=N_CELLS), by_cell[:, 0])
    np.testing.assert_allclose(shares.project(by_gene), table @ by_gene, rtol=1e-5)
    np.testing.assert_allclose(shares.pool(by_cell), by_cell.T @ table, rtol=1e-5)
    np.testing.assert_allclose(Pools.of(means.T, shares).shares, means @ table, rtol=1e-5)


def test_cell_weights():
    depth = np.array([1, 40, 900, 2000, 50_000.0])
    shallow = np.average(depth, weights=depth) / 3
    ambient = stats.hmean([shallow, 1000]) / 2
    np.testing.assert_allclose(cell_weights(depth), depth**5 / (depth + shallow) / (depth**4 + ambient**4), atol=1e-15)


def test_the_sample_holds_every_group_and_its_common_part_ignores_them():
    counts = Counts(sp.csr_array(np.random.default_rng(0).poisson(500, (30_000, 10))))
    groups = Groups.numbered(np.minimum(np.arange(30_000) // 30, 5))
    plain, labelled = (read_sample(counts, given, np.random.default_rng(0)) for given in (None, groups))
    np.testing.assert_array_equal(labelled.cells[: labelled.n_common], plain.cells)
    assert len(plain.cells) == SAMPLE_CELLS
    assert np.bincount(groups.codes[labelled.cells])[:5].tolist() == [30] * 5


def test_the_sample_spares_most_chunks_of_an_atlas_yet_covers_it_evenly():
    counts = Counts(sp.csr_array(np.ones((1_000_000, 1), np.float32)))
    cells = read_sample(counts, None, np.random.default_rng(0)).cells
    assert len(np.unique(cells // 1000)) < 300
    np.testing.assert_allclose(np.bincount(cells // 100_000) / len(cells), 0.1, rtol=0.05)


def test_gene_weights(cells, block, table):
    counts, (_, depth, weight) = dense(cells.X).astype(float), table
    level, own = np.exp(weight @ np.log(depth)), 1 / (1 + 4 * weight @ weight)

    def estimates(size):
        share = weight @ (counts / size[:, None])
        dispersion = np.maximum(weight @ (counts * (counts - 1) / size[:, None] ** 2) / share**2 - 1, 0)
        dispersion = own * dispersion + (1 - own) * np.median(dispersion[share >= share.mean()])
        weights = 1 / (1 + _gene_weights.DOWN_WEIGHTING * level**0.5 * share * dispersion)
        return share, dispersion, weights / (weights @ (weight @ (counts / depth[:, None])))

    plain, first_dispersion, first = estimates(depth)
    share, dispersion, strong = estimates(counts @ first)
    parts, mild = strong * share / (strong @ share), 1 / (1 + first_dispersion)
    variance = parts**2 @ dispersion + _gene_weights.GENE_CORRELATION * parts @ dispersion
    doubt = variance / _gene_weights.USUAL_BIAS**2
    capped = np.minimum(counts, _gene_weights.CAP * (1 + doubt) * np.outer(depth, plain) + 3)
    totals = capped @ (strong + (_gene_weights.MILDER * doubt) ** 2 * mild / (mild @ plain))
    found = _gene_weights.weigh_genes(block, N_GENES, weight)
    np.testing.assert_allclose(found.totals, totals * level / np.exp(weight @ np.log(totals)), rtol=1e-6)
    assert found.trust == pytest.approx(1 / (1 + doubt**3))


@pytest.mark.parametrize(("swing_of_others", "follows_the_total"), [(0.1, False), (1.5, True)])
def test_a_dominant_taxon_is_set_aside_only_if_the_others_are_steady(swing_of_others, follows_the_total):
    rng = np.random.default_rng(0)
    abundance = rng.lognormal(0, swing_of_others, (200, 30))
    abundance[:, 0] = abundance.sum(axis=1).mean() * rng.lognormal(0, 1, 200)
    counts = rng.multinomial(5000, abundance / abundance.sum(axis=1, keepdims=True))
    moved = np.log(factors(counts)).std() / np.log(counts[:, 1:].sum(axis=1)).std()
    assert moved == pytest.approx(0 if follows_the_total else 1, abs=0.15)


def test_components_are_those_of_a_weighted_svd(table):
    shares, size, weight = table
    mean = weight @ shares
    sampling = mean * (weight @ (1 / size))
    spread = np.sqrt(np.maximum(weight @ (shares - mean) ** 2, sampling) + sampling)
    left, values, _ = np.linalg.svd((shares - mean) / spread * np.sqrt(weight)[:, None], full_matrices=False)
    components = components_of(table)
    np.testing.assert_allclose(components.eigenvalues[:2], values[:2] ** 2, rtol=1e-3)
    np.testing.assert_allclose(abs(components.scores[:, :2]), abs(left[:, :2]) / np.sqrt(weight)[:, None], atol=0.01)
    np.testing.assert_allclose((shares - mean) @ components.projection, components.scores, atol=1e-3)
    assert components.signal[1] > 0.99 > 0.1 > components.signal[2]  # three groups span two components
    assert np.median(components.dispersion) == pytest.approx(0.4**2, rel=0.25)


def test_clusters_give_the_posterior_of_a_normal_mixture(cells, table):
    components, size = components_of(table), table[1]
    clusters = find_clusters(components, *table[1:])
    membership, expected = clusters.posterior(components.scores, size)
    assert len(set(zip(membership.argmax(axis=1), cells.obs["group"], strict=True))) == len(clusters.centres) == 3
    scores = components.scores[0] * 0.1  # between the clusters
    noise = clusters.gene_noise + clusters.read_noise / 20
    belief = clusters.frequencies * stats.norm.pdf(scores, clusters.centres, np.sqrt(clusters.within + noise)).prod(
        axis=1
    )
    belief /= belief.sum()
    means = (clusters.centres * noise + scores * clusters.within) / (noise + clusters.within)
    membership, expected = clusters.posterior(scores[None], np.array([20.0]))
    np.testing.assert_allclose(membership[0], belief)
    np.testing.assert_allclose(expected[0], belief @ means, atol=1e-12)


def test_the_slopes_follow_the_genes_that_did_not_change():
    cells = sw.datasets.simulate(N_CELLS, 2000, depth=10_000)
    table = table_of(cells)
    components, truth = components_of(table), cells.obs["true_size_factor"].to_numpy() / table[1]
    expected = (table[2] * truth / (table[2] @ truth)) @ components.scores
    np.testing.assert_allclose(
        find_slopes(components, sparse(table), table[2], np.ones(2000))[0][:2],
        expected[:2],
        atol=0.2 * abs(expected).max(),
    )


def pools_with(shifts, n_genes=600, seed=0):
    """Pools of 100 cells and 100,000 reads, in each of which a fifth of the genes have risen."""
    rng = np.random.default_rng(seed)
    shares = rng.lognormal(0, 1, n_genes) / n_genes * np.where(rng.random((len(shifts), n_genes)) < 0.2, 3, 1)
    counts = rng.poisson(shares * np.exp(shifts)[:, None] * 1e5)
    return Pools((counts / 1e5).astype(np.float32), *np.outer([1e5, 100, 1], np.ones(len(shifts))))


def test_offsets_are_the_least_squares_fit_to_all_pairs(table):
    true, components = np.array([0.2, -0.3, -0.4, 0.5]), components_of(table)
    pools, (first, second) = pools_with(true, N_GENES), np.triu_indices(4, 1)
    shifts = [
        compare_pools(pools, *pair, components.dispersion, 1 + np.log(6)) for pair in zip(first, second, strict=True)
    ]
    _, applied, _, variance, _ = np.transpose(shifts)
    variance += MODULE_SHARE * np.median(components.dispersion) * 2 / 100
    rows = np.vstack([(np.eye(4)[first] - np.eye(4)[second]) / np.sqrt(variance)[:, None], np.eye(4) / USUAL_OFFSET])
    expected = np.linalg.lstsq(rows, np.append(applied / np.sqrt(variance), np.zeros(4)))[0]
    found = group_offsets(pools, np.zeros((4, len(components.signal))), components).offset
    np.testing.assert_allclose(found, expected, atol=1e-6)
    np.testing.assert_allclose(found, true - true.mean(), atol=0.03)


def test_a_cells_factor_is_a_few_weighted_sums_of_its_own_counts(cells, block):
    model = fit_model(Sample(np.arange(N_CELLS), block, N_CELLS), N_GENES).model._replace(trust=0.7)
    counts = dense(cells.X).astype(float)
    counts[0, counts.sum(axis=0).argmin()] = 5000
    depth = counts.sum(axis=1)
    sums = np.minimum(counts, np.outer(depth, model.caps) + 3) @ model.weights
    membership, scores = model.clusters.posterior(sums[:, 1:] / sums[:, :1] - model.origin, sums[:, 0])
    expected = depth**0.3 * (sums[:, 0] * (1 + scores @ model.slopes)) ** 0.7 * np.exp(membership @ model.offsets)
    np.testing.assert_allclose(model.place(Counts(counts).load().block(np.arange(N_CELLS))).size, expected, rtol=1e-5)


def test_contrasts_give_the_slopes_of_a_regression():
    values, y = np.split(np.random.default_rng(0).normal(size=(30, 3)), [2], axis=1)
    expected = np.linalg.lstsq(np.column_stack([values, np.ones(30)]), y)[0][:2]
    np.testing.assert_allclose(contrasts(values, Groups.one(30), np.ones(30, bool)).T @ y, expected)


def test_without_doubt_the_interval_of_a_difference_is_students():
    values, codes = np.array([0.1, 0.3, 0.2, -0.4, -0.2, -0.3]), np.repeat([0, 1], 3)
    sure = Comparison(np.zeros(2), np.zeros(2), np.ones(2), np.zeros((2, 1)), np.ones((2, 1), bool))
    low, high = stats.ttest_ind(values[:3], values[3:]).confidence_interval()
    error = between(group_errors(values, codes, sure, np.ones(1)), 0, 1)
    assert stats.norm.ppf(0.975) * error == pytest.approx((high - low) / 2)


def test_errors_against_all_cells_follow_from_the_covariance():
    errors, n_cells = np.random.default_rng(0).random((4, 3)), np.array([5, 1, 30, 9])
    covariance = np.diag(errors[:, 0] ** 2) + errors[:, 1:] @ errors[:, 1:].T
    centring = np.eye(4) - n_cells / n_cells.sum()
    np.testing.assert_allclose(against_all(errors, n_cells) ** 2, np.diag(centring @ covariance @ centring.T))
