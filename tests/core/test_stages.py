"""Each stage of the default beside a plain dense statement of its equation in docs/robust.md."""

import re
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse as sp
from helpers import dense
from scipy import optimize, stats

import sc_wrench as sw
from sc_wrench._counts import Counts
from sc_wrench._estimators.robust import _constants, _sums
from sc_wrench._estimators.robust._axes import find_axes
from sc_wrench._estimators.robust._centre import densest, find_centre, majority_spread
from sc_wrench._estimators.robust._design import contrasts
from sc_wrench._estimators.robust._errors import against_all, between, group_errors
from sc_wrench._estimators.robust._kinds import find_kinds
from sc_wrench._estimators.robust._model import fit_model
from sc_wrench._estimators.robust._offsets import Comparison, group_offsets
from sc_wrench._estimators.robust._pools import Pools
from sc_wrench._estimators.robust._sample import Sample, cell_weights, read_sample
from sc_wrench._estimators.robust._shares import Shares
from sc_wrench._estimators.robust._shift import SHIFTS, WIDTHS, find_shifts
from sc_wrench._estimators.robust._steady import steady_depth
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
    return Shares.of(block, np.ones(shares.shape[1], bool), np.ones(shares.shape[1], np.float32), size, 1)


def axes_of(table):
    return find_axes(sparse(table), table[2])


@pytest.mark.parametrize("n_columns", [1, 32, 70])
def test_sparse_shares_multiply_as_dense_ones(cells, block, n_columns, monkeypatch):
    monkeypatch.setattr(_sums, "ENTRIES_PER_RUN", 10_000)
    rng = np.random.default_rng(0)
    genes, caps, size = rng.random(N_GENES) < 0.6, rng.random(N_GENES, np.float32) / 500, 1 + rng.random(N_CELLS)
    table = np.minimum(dense(cells.X), caps * block.depth[:, None] + 3)[:, genes] / size[:, None]
    shares, codes = Shares.of(block, genes, caps, size, 2), rng.integers(4, size=N_CELLS)
    by_gene, by_cell = rng.random((genes.sum(), n_columns)), rng.random((N_CELLS, n_columns))
    weight = by_cell[:, 0]
    np.testing.assert_allclose(shares.project(by_gene), table @ by_gene, rtol=1e-5)
    np.testing.assert_allclose(shares.pool(by_cell), by_cell.T @ table, rtol=1e-5)
    np.testing.assert_allclose(shares.pool_groups(codes, weight), np.eye(4)[codes].T * weight @ table, rtol=1e-5)
    np.testing.assert_allclose(shares.moments(weight), [weight @ table, weight @ table**2], rtol=1e-5)


def test_cell_weights():
    depth = np.array([1, 40, 900, 2000, 50_000.0])
    shallow = np.average(depth, weights=depth) / 3
    ambient = stats.hmean([shallow, 1000]) / 2
    np.testing.assert_allclose(cell_weights(depth), depth**5 / (depth + shallow) / (depth**4 + ambient**4), atol=1e-15)


def test_the_sample_holds_every_group_and_its_common_part_ignores_them():
    counts = Counts(sw.datasets.simulate(30_000, 250, depth=1e5).X)
    groups = Groups.numbered(np.minimum(np.arange(30_000) // 30, 5))
    plain, labelled = (read_sample(counts, given, np.random.default_rng(0)) for given in (None, groups))
    np.testing.assert_array_equal(labelled.cells[: labelled.n_common], plain.cells)
    assert len(plain.cells) == _constants.SAMPLE_CELLS
    assert np.bincount(groups.codes[labelled.cells])[:5].tolist() == [30] * 5


def test_the_sample_spares_most_chunks_of_an_atlas_yet_covers_it_evenly():
    counts = Counts(sp.csr_array(np.ones((1_000_000, 1), np.float32)))
    cells = read_sample(counts, None, np.random.default_rng(0)).cells
    assert len(np.unique(cells // 1000)) < 300
    np.testing.assert_allclose(np.bincount(cells // 100_000) / len(cells), 0.1, rtol=0.05)


def test_steady_depth(cells, block, table):
    counts, (_, size, weight) = dense(cells.X).astype(float), table
    level, trust = np.exp(weight @ np.log(size)), 1 / (1 + 4 * weight @ weight)
    for _ in range(3):
        shares = weight @ (counts / size[:, None])
        dispersion = np.maximum(weight @ (counts * (counts - 1) / size[:, None] ** 2) / shares**2 - 1, 0)
        dispersion = trust * dispersion + (1 - trust) * np.median(dispersion[np.argsort(-shares)[:201]])
        muted = 1 / (1 + 12 * level**0.5 * shares * dispersion)
        left = np.linalg.norm(muted * shares * dispersion**0.5) / (muted @ shares)
        size = counts @ muted ** (1 / (1 + (left / 0.12) ** 4))
        size *= level / np.exp(weight @ np.log(size))
    np.testing.assert_allclose(steady_depth(block, N_GENES, weight).size, size)


@pytest.mark.parametrize(("swing_of_others", "follows_the_total"), [(0.1, False), (1.5, True)])
def test_a_dominant_taxon_is_muted_only_if_the_others_are_steady(swing_of_others, follows_the_total):
    rng = np.random.default_rng(0)
    abundance = rng.lognormal(0, swing_of_others, (200, 30))
    abundance[:, 0] = abundance.sum(axis=1).mean() * rng.lognormal(0, 1, 200)
    counts = rng.multinomial(5000, abundance / abundance.sum(axis=1, keepdims=True))
    size = steady_depth(Counts(sp.csr_array(counts)).block(np.arange(200)), 30, np.full(200, 1 / 200)).size
    moved = np.log(size).std() / np.log(counts[:, 1:].sum(axis=1)).std()
    assert moved == pytest.approx(0 if follows_the_total else 1, abs=0.15)


def test_axes_are_the_weighted_principal_components(table):
    shares, size, weight = table
    mean = weight @ shares
    sampling = mean * (weight @ (1 / size))
    spread = np.sqrt(np.maximum(weight @ (shares - mean) ** 2, sampling) + sampling)
    left, values, _ = np.linalg.svd((shares - mean) / spread * np.sqrt(weight)[:, None], full_matrices=False)
    axes = axes_of(table)
    np.testing.assert_allclose(axes.strength[:2], values[:2] ** 2, rtol=1e-3)
    np.testing.assert_allclose(abs(axes.scores[:, :2]), abs(left[:, :2]) / np.sqrt(weight)[:, None], atol=0.01)
    np.testing.assert_allclose((shares - mean) @ axes.projection, axes.scores, atol=1e-3)
    assert axes.reality[1] > 0.99 > 0.1 > axes.reality[2]  # three groups span two axes
    assert np.median(axes.dispersion) == pytest.approx(0.4**2, rel=0.25)


def test_kinds_give_the_posterior_of_a_normal_mixture(cells, table):
    axes, size = axes_of(table), table[1]
    kinds = find_kinds(axes, *table[1:])
    membership, expected = kinds.place(axes.scores, size)
    assert len(set(zip(membership.argmax(axis=1), cells.obs["group"], strict=True))) == len(kinds.centres) == 3
    scores = axes.scores[0] * 0.1  # between the kinds
    noise = kinds.gene_noise + kinds.read_noise / 20
    belief = kinds.frequencies * stats.norm.pdf(scores, kinds.centres, np.sqrt(kinds.within + noise)).prod(axis=1)
    belief /= belief.sum()
    means = (kinds.centres * noise + scores * kinds.within) / (noise + kinds.within)
    membership, expected = kinds.place(scores[None], np.array([20.0]))
    np.testing.assert_allclose(membership[0], belief)
    np.testing.assert_allclose(expected[0], belief @ means, atol=1e-12)


def test_the_densest_spot_minimizes_its_objective():
    rng = np.random.default_rng(0)
    points = rng.normal(0.3, 0.03, (500, 2)) + (rng.random((500, 2)) < 0.3) * rng.normal(0.7, 0.2, (500, 2))
    prior, distances = np.full(500, 1 / 500), np.geomspace(1e-7, 20, 5000)
    slope = (0.2 + 1 / (1 + (distances / (3 * 0.002)) ** 4)) / (distances + 0.005)
    loss = np.cumsum(slope * np.gradient(distances))

    def objective(centre):
        return prior @ np.interp(np.square(points - centre).sum(axis=1), distances, loss)

    best = optimize.minimize(objective, np.median(points, axis=0), method="Nelder-Mead").x
    np.testing.assert_allclose(densest(points, prior, np.full(500, 0.002)) @ points, best, atol=1e-3)


def test_majority_spread_solves_its_equation():
    squares = np.random.default_rng(0).normal(size=(300, 1)) ** 2
    root = optimize.brentq(lambda spread: np.mean(squares / (squares + spread)) - 0.6, 1e-6, 10)
    assert majority_spread(squares, np.full(300, 1 / 300))[0] == pytest.approx(root, rel=0.01)


def test_the_centre_follows_the_genes_that_did_not_change():
    cells = sw.datasets.simulate(N_CELLS, 2000, depth=10_000)
    table = table_of(cells)
    axes, truth = axes_of(table), cells.obs["true_size_factor"].to_numpy() / table[1]
    expected = (table[2] * truth / (table[2] @ truth)) @ axes.scores
    np.testing.assert_allclose(
        find_centre(axes, sparse(table), table[2]).slopes[:2], expected[:2], atol=0.2 * abs(expected).max()
    )


def pools_with(shifts, n_genes=600, seed=0):
    """Pools of 100 cells and 100,000 reads, in each of which a fifth of the genes have risen."""
    rng = np.random.default_rng(seed)
    shares = rng.lognormal(0, 1, n_genes) / n_genes * np.where(rng.random((len(shifts), n_genes)) < 0.2, 3, 1)
    counts = rng.poisson(shares * np.exp(shifts)[:, None] * 1e5)
    return Pools((counts / 1e5).astype(np.float32), np.full(len(shifts), 1e-5), np.full(len(shifts), 0.01))


def test_the_shift_is_the_posterior_mean_without_binning():
    pools = pools_with(np.array([0.3, 0]))
    a, b = pools.shares.astype(float) * 1e5
    ratios, weight = np.log((a + 0.5) / (b + 0.5)), (a + b) ** 2 / ((a + b) ** 2 + 128**2)
    weight /= weight.sum()
    worth, noise = 1 / (weight @ weight + 1 / 64), weight @ (1 / (a + 0.5) + 1 / (b + 0.5))
    gaps, support, estimates = ratios[:, None] - SHIFTS, [], []
    for width in WIDTHS:
        doubt = max(width**2 - noise, 0) ** 2
        prior = np.log(np.gradient(SHIFTS)) + stats.t.logpdf(SHIFTS / np.sqrt(0.04 + doubt), 3)
        for change in _constants.CHANGES:
            above, below = (stats.t.pdf(gaps, 6, sign * change, np.hypot(width, 0.4 * change)) for sign in (1, -1))
            for up, down in [(u, d) for u in (0.02, 0.15, 0.4) for d in (0.02, 0.15, 0.4) if u + d < 0.6]:
                density = (1 - up - down) * stats.t.pdf(gaps, 6, 0, width) + up * above + down * below + 1e-3
                support.append(worth * weight @ np.log(density) + prior)
                estimates.append(SHIFTS * 0.04 / (0.04 + doubt))
    belief = np.exp(support - np.max(support))
    mean = np.average(estimates, weights=belief)
    found = find_shifts(pools, np.array([0]), np.array([1]), np.zeros(600))
    assert found.mean[0] == pytest.approx(mean, abs=0.002)
    assert found.mean[0] == pytest.approx(0.3, abs=0.02)
    assert found.variance[0] == pytest.approx(np.average((estimates - mean) ** 2, weights=belief), rel=0.25)
    assert found.unchanged[0] == pytest.approx(0.68, abs=0.08)


def test_offsets_are_the_least_squares_fit_to_all_pairs(table):
    true, axes = np.array([0.2, -0.3, 0.1, 0.0]) + np.array([0, 0, -0.5, 0.5]), axes_of(table)
    pools, (first, second) = pools_with(true, N_GENES), np.triu_indices(4, 1)
    shifts = find_shifts(pools, first, second, axes.dispersion)
    rows = np.vstack([(np.eye(4)[first] - np.eye(4)[second]) / np.sqrt(shifts.variance)[:, None], np.eye(4) / 0.4])
    expected = np.linalg.lstsq(rows, np.append(shifts.mean / np.sqrt(shifts.variance), np.zeros(4)))[0]
    found = group_offsets(pools, np.zeros((4, len(axes.strength))), axes).offset
    np.testing.assert_allclose(found, expected, atol=0.002)
    np.testing.assert_allclose(found, true - true.mean(), atol=0.03)


def test_a_cells_factor_is_a_few_weighted_sums_of_its_own_counts(cells, block):
    model, counts = fit_model(Sample(np.arange(N_CELLS), block, N_CELLS), N_GENES).model, dense(cells.X).astype(float)
    counts[0, counts.sum(axis=0).argmin()] = 5000
    depth = counts.sum(axis=1, keepdims=True)
    cap = model.caps * depth + 3
    steady = np.minimum(counts, cap + 0.02 * depth) @ model.weights[:, 0]
    scores = np.minimum(counts, cap) @ model.weights[:, 1:] / steady[:, None] - model.origin
    membership, scores = model.kinds.place(scores, steady)
    expected = steady * (1 + scores @ model.slopes) * np.exp(membership @ model.offsets)
    np.testing.assert_allclose(model.place(Counts(counts).load().block(np.arange(N_CELLS))).size, expected, rtol=1e-5)


def test_contrasts_give_the_slopes_of_a_regression():
    values, y = np.split(np.random.default_rng(0).normal(size=(30, 3)), [2], axis=1)
    expected = np.linalg.lstsq(np.column_stack([values, np.ones(30)]), y)[0][:2]
    np.testing.assert_allclose(contrasts(values, Groups.one(30), np.ones(30, bool)).T @ y, expected)


def test_without_doubt_the_interval_of_a_difference_is_students():
    values, codes = np.array([0.1, 0.3, 0.2, -0.4, -0.2, -0.3]), np.repeat([0, 1], 3)
    sure = Comparison(np.zeros(2), np.zeros(2), np.ones(2), np.zeros((2, 1)), np.ones((2, 1), bool))
    low, high = stats.ttest_ind(values[:3], values[3:]).confidence_interval()
    error = between(group_errors(values, codes, sure, np.ones((1, 1))), 0, 1)
    assert stats.norm.ppf(0.975) * error == pytest.approx((high - low) / 2)


def test_errors_against_all_cells_follow_from_the_covariance():
    errors, n_cells = np.random.default_rng(0).random((4, 3)), np.array([5, 1, 30, 9])
    covariance = np.diag(errors[:, 0] ** 2) + errors[:, 1:] @ errors[:, 1:].T
    centring = np.eye(4) - n_cells / n_cells.sum()
    np.testing.assert_allclose(against_all(errors, n_cells) ** 2, np.diag(centring @ covariance @ centring.T))


def test_the_manual_gives_every_constant():
    manual = (Path(__file__).parents[2] / "docs" / "robust.md").read_text("utf-8")
    documented = dict(re.findall(r"^\| `([A-Z_]+)` \| ([^|]+) \|", manual, re.MULTILINE))
    actual = {name: value for name, value in vars(_constants).items() if name.isupper()}
    assert documented == {
        name: ", ".join(map(str, np.ravel(np.array(value, object)))) for name, value in actual.items()
    }
