from itertools import pairwise

import matplotlib.pyplot as plt
import numpy as np
import pytest
from matplotlib.colors import to_hex

import sc_wrench as sw
from sc_wrench.pl._points import MAX_POINTS, cloud

PANELS = {
    "size_factors": 3,
    "pseudocount_bias": 8,
    "spike_in_trend": 3,
    "compare_methods": 2,
    "agreement": 2,
    "fold_change_bias": 1,
}


@pytest.fixture(scope="module")
def diagnosed():
    adata = sw.datasets.simulate(200, 300, groups=2, n_spike_ins=10)
    adata.obs["group"] = adata.obs["group"].cat.rename_categories(["_$\\nothing$", "CD4/8"])
    sw.pp.normalize(adata, "group")
    sw.tl.compare_methods(adata, methods=["robust", "poscounts"])
    for tool in (sw.tl.pseudocount_bias, sw.tl.spike_in_trend, sw.tl.fold_change_bias):
        tool(adata)
    return adata


@pytest.mark.parametrize("plot", PANELS)
def test_a_missing_result_names_the_call_to_make(adata, plot):
    first = {"size_factors": "pp.size_factors", "agreement": "tl.compare_methods"}.get(plot, f"tl.{plot}")
    with pytest.raises(KeyError, match=f"Call `sw.{first}"):
        getattr(sw.pl, plot)(adata)
    assert not plt.get_fignums()


@pytest.mark.parametrize("plot", PANELS)
def test_labels_render_and_axes_can_be_given(diagnosed, plot, monkeypatch):
    draw = getattr(sw.pl, plot)
    axes = np.ravel(draw(diagnosed, show=False))
    axes[0].figure.draw_without_rendering()
    assert all("(" in ax.get_xlabel() for ax in axes)
    figure, given = plt.subplots(PANELS[plot])
    assert list(np.ravel(draw(diagnosed, ax=given, show=False))) == list(np.ravel(given))
    assert not figure.texts
    with pytest.raises(ValueError, match="panels"):
        draw(diagnosed, ax=[figure.axes[0]] * 9)
    shown = []
    monkeypatch.setattr(plt, "show", lambda: shown.append(True))
    assert draw(diagnosed, show=True) is None
    assert shown


def test_groups_get_their_intervals_and_scanpys_colours(diagnosed):
    adata = diagnosed.copy()
    adata.uns["group_colors"] = ["#ff0000", "#00ff00"]
    adata.obs["n_genes_by_counts"] = detected = (adata.layers["counts"].toarray() > 0).sum(axis=1)
    by_group, by_depth, by_detection = sw.pl.size_factors(adata, show=False)
    names = {tick.get_position()[1]: tick.get_text().replace("\\$", "$") for tick in by_group.get_yticklabels()}
    for (low, row), (high, _) in by_group.collections[1].get_segments():
        factor, error = adata.uns["wrench"]["groups"].loc[names[row], ["composition_factor", "standard_error"]]
        assert np.log([low, high]) == pytest.approx(np.log(factor) + np.array([-1.96, 1.96]) * error, abs=1e-4)
    colors = dict(zip(adata.obs["wrench_composition_factor"], adata.obs["group"].cat.codes, strict=True))
    points = by_depth.collections[0]
    for (_, factor), color in zip(points.get_offsets(), points.get_facecolors(), strict=True):
        assert to_hex(color) == adata.uns["group_colors"][colors[factor]]
    np.testing.assert_allclose(np.sort(by_detection.collections[0].get_offsets()[:, 0].data), np.sort(detected))


def test_groups_that_were_not_estimated_get_no_interval(diagnosed):
    adata = diagnosed.copy()
    adata.obs["other"] = adata.obs["group"].to_numpy()[np.random.default_rng(0).permutation(adata.n_obs)]
    assert "no interval" in sw.pl.size_factors(adata, "other", show=False)[0].get_title("right")


def test_few_samples_are_named_with_their_log_ratios():
    adata = sw.datasets.simulate(6, 500, groups=2, depth=100_000)
    sw.pp.size_factors(adata, "group")
    logs = np.log2(adata.X.toarray().clip(0.5) / adata.obs[["wrench_size_factor"]].to_numpy())
    logs = logs[:, np.median(adata.X.toarray(), axis=0) >= 10]
    factor = adata.obs["wrench_composition_factor"]
    for expected in (np.median(logs - np.median(logs, axis=0), axis=1), np.log2(factor / factor.median())):
        panel = sw.pl.size_factors(adata[::-1], show=False)[2]
        names = {tick.get_position()[1]: tick.get_text() for tick in panel.get_yticklabels()}
        drawn = {names[row]: value for value, row in panel.collections[-1].get_offsets()}
        assert drawn == pytest.approx(dict(zip(adata.obs_names, expected, strict=True)), abs=1e-6)
        adata.uns["wrench"].pop("log_ratios", None)


@pytest.mark.parametrize("n_groups", [18, 60, 200])
def test_labels_of_many_groups_do_not_overlap(n_groups):
    adata = sw.datasets.simulate(200, 100, groups=n_groups, n_spike_ins=10)
    sw.pp.size_factors(adata, "group", method="poscounts")
    sw.tl.spike_in_trend(adata)
    for plot in (sw.pl.size_factors, sw.pl.spike_in_trend):
        rows = plot(adata, show=False)[0]
        rows.figure.draw_without_rendering()
        boxes = [tick.get_window_extent() for tick in rows.get_yticklabels()]
        assert len(boxes) >= min(n_groups, 60)
        assert not any(a.overlaps(b) for a, b in pairwise(boxes))


def test_a_large_cloud_is_thinned_but_keeps_its_outliers():
    x, y = np.random.default_rng(0).normal(size=(2, 200_000))
    x[123], y[456] = 30, -30
    cloud(ax := plt.subplot(), x, y, "k")
    points = ax.collections[0].get_offsets()
    assert len(points) < 1.2 * MAX_POINTS
    assert (points[:, 0].max(), points[:, 1].min()) == (30, -30)


def test_the_ma_plot_has_both_baselines(diagnosed):
    ax = sw.pl.fold_change_bias(diagnosed, show=False)
    assert [line.get_ydata()[0] for line in ax.lines] == [0, diagnosed.uns["wrench_fold_change_bias"]["shift"]]
