"""What the user chose to set the scale is never dropped, and what is no size factor is not taken for one."""

import numpy as np
import pytest
from helpers import dense
from pandas.testing import assert_frame_equal

import sc_wrench as sw

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


@pytest.fixture
def samples():
    """Half of the samples have their first 30 genes twenty times up, and every third is shallow."""
    samples = sw.datasets.simulate(12, 200, groups=1, depth=50_000, n_spike_ins=10, rng=1)
    samples.obs["group"] = np.repeat(["a", "b"], 6)
    counts = dense(samples.X).astype(np.int64)
    counts[6:, :30] *= 20
    counts[::3] //= 4
    samples.X = counts
    samples.obs["measured"] = np.repeat([4.0, 1.0], 6) * np.linspace(1, 1.2, 12)
    return samples


def changes(adata, contrast=("group", "b", "a"), **options):
    tested = sw.tl.differential(adata, f"~ {contrast[0]}", contrast, copy=True, **options)
    return sw.get.differential(tested).set_index("feature")


def median(table):
    return table["log2_fold_change"].median()


@pytest.mark.parametrize("options", [{"method": "load", "load": "measured"}, {"method": "spike_in"}])
def test_measured_factors_are_used_or_refused(samples, options):
    relative = changes(samples)
    sw.pp.normalize(samples, **options)
    assert_frame_equal(changes(samples), changes(samples, size_factors="wrench_size_factor"))
    assert median(changes(samples, mask_var="wrench_used")) == pytest.approx(median(relative), abs=0.1)
    samples.layers["counts"][0, 0] += 1
    with pytest.raises(ValueError, match="other counts"):
        changes(samples)


def test_stored_factors_outlive_a_selection_of_genes(samples):
    truth = changes(samples)["log2_fold_change"]
    sw.pp.size_factors(samples, "group")
    assert_frame_equal(changes(samples[:, 40:195]), changes(samples[:, 40:195], size_factors="wrench_size_factor"))
    found = changes(samples[:, :35])["log2_fold_change"]
    assert (found - truth).abs().median() < 0.15


def test_the_loss_of_a_few_reads_changes_nothing(samples):
    fresh = changes(samples[:, :190])
    sw.pp.size_factors(samples, method="total")
    assert_frame_equal(changes(samples[:, :190]), fresh)


def test_library_sizes_from_before_a_filter(samples):
    fresh = changes(samples[:, 30:])
    sw.pp.size_factors(samples, method="total")
    for name in ("wrench_size_factor", "wrench_depth"):
        with pytest.warns(UserWarning, match=r"reads that are gone.* \d\d% "):
            changes(samples[:, 30:], size_factors=name)
    with pytest.warns(UserWarning, match="size_factors='wrench_size_factor'"):
        assert_frame_equal(changes(samples[:, 30:]), fresh)


def test_stored_control_genes_set_the_scale_for_all(samples):
    samples.var["control"] = np.arange(samples.n_vars) < 30
    expected = changes(samples, mask_var="control")
    sw.pp.size_factors(samples, mask_var="control")
    assert_frame_equal(changes(samples), expected)
    assert median(changes(samples[:, 30:])) == pytest.approx(-np.log2(20), abs=0.3)
    del samples.var["wrench_used"]
    assert median(changes(samples)) == pytest.approx(-np.log2(20), abs=0.3)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("wrench_composition_factor", "size_factors='wrench_size_factor'"),
        ("wrench_run", "size_factors='wrench_size_factor'"),
        ("copied", "size_factors='wrench_size_factor'"),
        ("large", "method='load'"),
        ("measured", "method='load'"),
    ],
)
def test_what_is_no_size_factor_is_refused(samples, name, message):
    sw.pp.size_factors(samples, "group")
    sw.pp.size_factors(samples, method="load", load="measured", key_added="absolute")
    samples.obs["copied"], samples.obs["large"] = (
        3 * samples.obs["wrench_composition_factor"],
        1e11 * samples.obs["measured"],
    )
    with pytest.raises(ValueError, match=message):
        changes(samples, size_factors=name)


def test_what_ignores_depth_is_pointed_out(samples):
    depth = samples.X.sum(axis=1)
    samples.obs = samples.obs.assign(
        cfu=samples.obs["measured"], flat=np.linspace(1, 1.1, 12), depth_per_load=depth / samples.obs["measured"]
    )
    for name in ("cfu", "flat"):
        with pytest.warns(UserWarning, match="method='load'"):
            changes(samples, size_factors=name)
    changes(samples, size_factors="depth_per_load")


@pytest.mark.parametrize("source", [{"use_raw": True}, {"layer": "counts"}])
def test_corrected_counts_are_not_passed_over(samples, source):
    samples.raw, samples.layers["counts"] = samples.copy(), samples.X.copy()
    sw.pp.size_factors(samples, **source)
    expected = changes(samples)
    samples.X[:, 0] = 0
    for tool in (changes, sw.tl.compare_methods, sw.tl.spike_in_trend):
        with pytest.raises(ValueError, match=r"adata\.X` holds other counts"):
            tool(samples)
    assert_frame_equal(changes(samples, **source), expected)


def test_a_real_infection(real_data):
    adata = real_data("phage_saureus_kongari2024")
    adata = adata[adata.obs["minutes"].isin([0, 40])].copy()
    adata.obs["group"] = np.where(adata.obs["minutes"] > 0, "b", "a")
    truth = changes(adata, mask_var="unchanged")["log2_fold_change"]
    logs = np.log1p(dense(adata.X) / dense(adata.X).sum(axis=1, keepdims=True) * 1e6)
    variable = np.argsort(-logs.var(axis=0))[:300]
    found = changes(sw.pp.size_factors(adata, copy=True)[:, variable])["log2_fold_change"]
    assert (found - truth).abs().median() < 0.3
    assert changes(sw.pp.size_factors(adata, mask_var="unchanged", copy=True))["log2_fold_change"].equals(truth)


def test_a_real_load(real_data):
    adata, contrast = real_data("vandeputte2017_genus"), ("health_status", "CD", "Healthy")
    with pytest.raises(ValueError, match="method='load'"):
        changes(adata, contrast, size_factors="cells_per_g_frozen")
    sw.pp.size_factors(adata, method="load", load="cells_per_g_frozen")
    assert median(changes(adata, contrast)) < -1.5
