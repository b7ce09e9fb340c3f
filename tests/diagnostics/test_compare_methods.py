import dask.array as da
import numpy as np
import pandas as pd
import pytest
from scipy.stats import gmean, linregress, pearsonr

import sc_wrench as sw

KEY = "wrench_compare_methods"


def test_factors_are_those_of_size_factors(adata):
    options = {"deseq": {"pseudocount": 1}}
    sw.tl.compare_methods(adata, "group", methods=["robust", "W2", "deseq", "spike_in"], options=options)
    logs = {}
    for method, row in adata.uns[KEY]["methods"].iterrows():
        alone = sw.pp.size_factors(adata, "group", method=method, copy=True, **options.get(method, {})).obs
        for factor in ("size_factor", "composition_factor"):
            np.testing.assert_allclose(adata.obsm[KEY][f"{method}_{factor}"], alone[f"wrench_{factor}"])
        logs[method] = np.log2(alone["wrench_composition_factor"])
        fit = linregress(np.log2(alone["wrench_depth"]), logs[method])
        np.testing.assert_allclose(row.iloc[:3], [np.std(logs[method]), fit.slope, fit.rvalue])
        means = alone.groupby("group", observed=True)["wrench_composition_factor"].agg(gmean)
        np.testing.assert_allclose(adata.uns[KEY]["groups"][method], means)
    assert list(logs) == ["robust", "w2", "deseq", "spike_in"]
    assert adata.uns[KEY]["correlations"].loc["w2", "deseq"] == pytest.approx(pearsonr(logs["w2"], logs["deseq"])[0])


@pytest.mark.parametrize("methods", [["deseq", "spike_in", "total"], ["deseq", "spike_in"]])
def test_refusals_are_recorded_and_shown(methods, tmp_path):
    adata = sw.datasets.simulate(100, depth=50)
    sw.tl.compare_methods(adata, methods=methods)
    assert list(adata.uns[KEY]["refusals"]) == methods[:2]
    assert adata.uns[KEY]["methods"].index.tolist() == methods[2:]
    assert "Found no spike-ins" in sw.pl.compare_methods(adata, show=False)[1].texts[0].get_text()
    with pytest.raises(ValueError, match="'deseq' gave no factors"):
        sw.pl.agreement(adata, "deseq", against="true_size_factor")
    adata.write_h5ad(tmp_path / "a.h5ad")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"methods": ["robust", "scran"]}, "no method 'scran'"),
        ({"methods": []}, "is empty"),
        ({"methods": "total", "options": {"clr": {"pseudocount": 1}}}, "does not list"),
        ({"options": {"tmm": {"pseudocount": 1}}}, "does not take"),
    ],
)
def test_bad_methods(adata, arguments, message):
    with pytest.raises((ValueError, TypeError), match=message):
        sw.tl.compare_methods(adata, **arguments)


def test_agreement_with_a_measurement(adata):
    sw.tl.compare_methods(adata, methods="poscounts")
    adata.obs["load"] = (1e6 / adata.obs["true_composition_factor"]).where(np.arange(adata.n_obs) >= 10)
    upper, lower = sw.pl.agreement(adata, against="load", invert=True, show=False)
    x, y = adata.obs["true_composition_factor"][10:], adata.obsm[KEY]["poscounts_composition_factor"][10:]
    ratio = (y / gmean(y)) / (x / gmean(x))
    assert upper.texts[0].get_text() == f"r = {pearsonr(np.log(x), np.log(y))[0]:.2f}\nn = 230"
    np.testing.assert_allclose(np.sort(lower.collections[0].get_offsets()[:, 1].data), np.sort(ratio))
    assert lower.lines[-1].get_ydata()[0] == pytest.approx(np.exp(1.96 * np.log(ratio).std()), rel=1e-4)


def test_agreement_of_columns_needs_no_comparison(adata):
    adata.obs["measured"] = np.r_[0, adata.obs["true_size_factor"][1:] * 7]
    with pytest.warns(UserWarning, match="not a positive number in 1 of its rows"):
        upper, _ = sw.pl.agreement(adata, "true_size_factor", against="measured", show=False)
    assert upper.texts[0].get_text() == "r = 1.00\nn = 239"


def test_agreement_says_what_is_missing(adata):
    sw.tl.compare_methods(adata, methods="poscounts")
    with pytest.raises(ValueError, match="two sets of factors"):
        sw.pl.agreement(adata)
    with pytest.raises(KeyError, match="'tmm' is neither"):
        sw.pl.agreement(adata, against="tmm")


def test_halving_tells_which_methods_take_depth_for_composition():
    adata = sw.datasets.simulate(300, 3000, depth=800)
    sw.tl.compare_methods(adata, "group")
    shift = adata.uns[KEY]["methods"]["halving_shift"]
    assert shift[["robust", "pooling"]].abs().max() < 0.05
    assert shift["poscounts"] == pytest.approx(1, abs=0.1)  # its median ratio is that of a count of 1, at any depth
    warning, rest = adata.uns[KEY]["reading"].split("Do not use them here")
    assert "'w2'" in warning
    assert rest.index("'robust' (±") < rest.index("'pooling' (±")


@pytest.mark.parametrize("name", ["baron2016_mouse1", "zheng2017_pbmc_facs", "kang2018_harmony", "pbmc3k"])
def test_w2_is_advised_against_on_droplets(real_data, name):
    adata = real_data(name)
    sw.tl.compare_methods(adata, methods=["robust", "w2"])
    assert "for 'w2': on these counts" in adata.uns[KEY]["reading"]
    assert "noise: 'robust'" in adata.uns[KEY]["reading"]


def test_the_last_panel_shows_the_groups(adata):
    sw.tl.compare_methods(adata, "group", methods=["robust", "tmm"])
    panel = sw.pl.compare_methods(adata, show=False)[0].figure.axes[2]
    names = {tick.get_position()[1]: tick.get_text() for tick in panel.get_yticklabels()}
    for method, marks in zip(["robust", "tmm"], panel.collections, strict=True):
        drawn = {names[row]: factor for factor, row in marks.get_offsets()}
        assert drawn == pytest.approx(adata.uns[KEY]["groups"][method].to_dict())


def test_shared_passes_change_no_result(adata):
    adata.X = adata.X.toarray()
    adata.X[::7] = 0
    adata.obs["many"] = (np.arange(adata.n_obs) % 11).astype(str)
    methods = ["robust", "w0", "w2", "tmm", "deseq", "poscounts", "css", "clr", "total", "hurdle_median"]
    expected = sw.tl.compare_methods(adata, "many", methods=methods, copy=True)
    adata.X = da.from_array(adata.X, chunks=(50, -1))
    sw.tl.compare_methods(adata, "many", methods=methods)
    pd.testing.assert_frame_equal(adata.obsm[KEY], expected.obsm[KEY], rtol=1e-6)
    assert adata.uns[KEY]["reading"] == expected.uns[KEY]["reading"]


def test_w2_follows_flow_cytometry_in_the_ocean(real_data):
    adata = real_data("tara_oceans")
    sw.tl.compare_methods(adata, "layer_code", methods="w2")
    upper, _ = sw.pl.agreement(adata, against="fc_bacteria_per_ml", invert=True, show=False)
    assert upper.texts[0].get_text() == "r = 0.60\nn = 125"


def test_the_reading_says_why_a_method_was_not_halved():
    adata = sw.datasets.simulate(60, 40, groups=1, depth=250, depth_spread=0, n_spike_ins=8)
    adata.X = np.random.default_rng(0).poisson(1, adata.shape) + 1
    sw.tl.compare_methods(adata, methods=["total", "deseq", "spike_in"])
    reading = adata.uns["wrench_compare_methods"]["reading"]
    assert "With half the reads, the counts are too sparse for 'deseq'." in reading
    assert "Halving does not apply to 'spike_in'" in reading
