import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from scipy.stats import gmean, linregress

import sc_wrench as sw

KEY = "wrench_spike_in_trend"


def spike_counts(adata):
    return adata.X[:, adata.var["is_spike"].to_numpy()].toarray().astype(float)


def spike_in_factors(adata, **options):
    sw.pp.size_factors(adata, method="spike_in", **options)
    return adata.obs["wrench_size_factor"].to_numpy()


def test_factors_are_proportional_to_totals_and_recover_the_truth(adata):
    totals = spike_counts(adata).sum(axis=1)
    np.testing.assert_allclose(spike_in_factors(adata), totals / gmean(totals))
    error = np.log2(adata.obs["wrench_size_factor"] / adata.obs["true_size_factor"])
    assert error.groupby(adata.obs["group"], observed=True).mean().abs().max() < 0.06


@pytest.mark.parametrize("source", ["mask", "var", "obs", "dense", "sparse", "frame", "lower case"])
def test_every_source_gives_the_same_result(adata, source, tmp_path):
    expected = adata.copy()
    sw.tl.spike_in_trend(expected, "group")
    spikes, mask = spike_counts(adata), adata.var["is_spike"].to_numpy()
    if source == "lower case":
        adata.var_names, given = adata.var_names.str.lower().str.replace("-", "."), None
    elif source in ("mask", "var"):
        adata.var_names, given = adata.var_names.str.replace("ERCC-", "spike"), mask if source == "mask" else "is_spike"
    else:
        adata, given = adata[:, ~mask].copy(), "spikes"
        if source == "obs":
            adata.obs[given] = pd.array(spikes.sum(axis=1), dtype="Int64")
        else:
            frame = pd.DataFrame(spikes, index=adata.obs_names).add_prefix("spike")
            adata.obsm[given] = {"dense": spikes, "sparse": sp.csr_matrix(spikes), "frame": frame}[source]
    sw.tl.spike_in_trend(adata, "group", spike_ins=given)
    pd.testing.assert_frame_equal(adata.obsm[KEY], expected.obsm[KEY])
    np.testing.assert_allclose(spike_in_factors(adata, spike_ins=given), spike_in_factors(expected))
    adata.write_h5ad(tmp_path / "a.h5ad")


def test_known_amounts_are_divided_out(adata):
    expected = spike_in_factors(adata)
    adata.obs["added"] = np.resize([1, 2, 5], adata.n_obs) * 1e8
    adata.obs["spikes"] = spike_counts(adata).sum(axis=1) * adata.obs["added"] / 1e8
    np.testing.assert_allclose(spike_in_factors(adata, spike_ins="spikes", amounts="added"), expected)
    sw.tl.spike_in_trend(adata, spike_ins="spikes", amounts="added")
    cells = adata.obsm[KEY]
    per_unit = cells["spike_in_share"] * cells["depth"]
    np.testing.assert_allclose(per_unit / gmean(per_unit), expected)


def test_slopes_are_least_squares_on_depth_with_spike_ins(adata):
    sw.tl.spike_in_trend(adata, "group")
    depth = adata.X.toarray().sum(axis=1, dtype=float)
    x, y = np.log(depth), np.log(spike_counts(adata).sum(axis=1) / depth)
    assert adata.uns[KEY]["overall"]["slope"] == pytest.approx(linregress(x, y).slope)
    for name, fit in adata.uns[KEY]["groups"].iterrows():
        cells = (adata.obs["group"] == name).to_numpy()
        assert fit["slope"] == pytest.approx(linregress(x[cells], y[cells]).slope)


@pytest.mark.parametrize(
    ("power", "words"), [(1, "in proportion"), (0.5, "only in part"), (0, "hardly rise"), (1.6, "unequal amounts")]
)
def test_the_reading_follows_the_slope(power, words):
    adata = sw.datasets.simulate(200, 200, groups=1, depth=30_000)
    adata.obs["spikes"] = np.random.default_rng(0).poisson(100 * (adata.X.toarray().sum(axis=1) / 30_000) ** power)
    sw.tl.spike_in_trend(adata, spike_ins="spikes")
    assert words in adata.uns[KEY]["reading"]
    assert adata.uns[KEY]["overall"]["slope"] == pytest.approx(power - 1, abs=0.06)


def test_spike_in_factors_are_not_compared_with_themselves(adata):
    sw.pp.normalize(adata, method="spike_in")
    sw.tl.spike_in_trend(adata)
    assert adata.uns[KEY]["params"]["method"] == "robust"


def test_cells_with_no_or_few_spike_ins_are_named(adata):
    adata.obs["spikes"] = np.r_[0, 3, np.full(adata.n_obs - 2, 50)]
    with pytest.raises(ValueError, match=r"no spike-in count in 1 cell or sample \('cell_0'\)"):
        spike_in_factors(adata, spike_ins="spikes")
    with pytest.warns(UserWarning, match=r"fewer than 10 .* \('cell_1'\)"):
        spike_in_factors(adata[1:].copy(), spike_ins="spikes")
    with pytest.warns(UserWarning, match=r"no spike-in count in 1 of the libraries \('cell_0'\)"):
        sw.tl.spike_in_trend(adata, spike_ins="spikes")
    assert adata.uns[KEY]["overall"]["n_cells"] == adata.n_obs - 1


@pytest.mark.parametrize("call", [sw.tl.spike_in_trend, spike_in_factors])
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "no gene has an ERCC id"),
        ({"spike_ins": np.zeros(412, bool)}, "marks no gene"),
        ({"spike_ins": "absent"}, "is in none of"),
        ({"spike_ins": "twice"}, "ambiguous"),
        ({"spike_ins": "percent"}, "not shares or logarithms"),
        ({"spike_ins": "nothing"}, "no count in any cell"),
        ({"spike_ins": "group"}, "must hold numbers"),
        ({"spike_ins": "is_spike", "amounts": "nothing"}, "no positive amount"),
    ],
)
def test_bad_spike_ins_are_refused(adata, call, options, message):
    adata.var_names = adata.var_names.str.replace("ERCC-0000", "ERCC").str.replace("-", "")
    adata.obs["twice"], adata.var["twice"], adata.obs["percent"], adata.obs["nothing"] = 5, True, 2.5, 0
    with pytest.raises((ValueError, KeyError, TypeError), match=message):
        call(adata, **options)
    assert not adata.uns
    assert not adata.obsm


@pytest.mark.parametrize(
    ("name", "slope"), [("cellbench_rnamix_celseq2", -0.90), ("cimseq_sorted_multiplets_reads", -0.06)]
)
def test_real_slopes(real_data, name, slope):
    adata = real_data(name)
    sw.tl.spike_in_trend(adata)
    assert adata.uns[KEY]["overall"]["slope"] == pytest.approx(slope, abs=0.005)
