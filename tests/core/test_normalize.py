"""Where results go, and that no call loses raw counts."""

import io
import itertools

import numpy as np
import pytest
import scanpy as sc
from helpers import dense, factors, state

import sc_wrench as sw
from sc_wrench import _report


def test_the_stored_factors_fit_together(adata):
    counts = adata.X
    assert sw.pp.normalize(adata, "group") is None
    obs = adata.obs
    assert adata.layers["counts"] is counts
    np.testing.assert_array_equal(obs["wrench_depth"], dense(counts).sum(axis=1))
    assert np.log(obs[["wrench_size_factor", "wrench_composition_factor"]]).mean().abs().max() < 1e-12
    assert np.ptp(np.log(obs["wrench_depth"] * obs["wrench_composition_factor"] / obs["wrench_size_factor"])) < 1e-12
    assert "wrench_group" not in obs


def test_a_groups_factor_is_the_geometric_mean_over_its_cells_with_counts(adata):
    adata.X = dense(adata.X)
    adata.X[:30] = 0
    with pytest.warns(UserWarning, match="30 cells"):
        sw.pp.size_factors(adata, "group")
    logs = np.log(adata.obs["wrench_composition_factor"][30:]).groupby(adata.obs["group"], observed=True).mean()
    np.testing.assert_allclose(adata.uns["wrench"]["groups"]["composition_factor"], np.exp(logs))


def test_copy_and_key_added(adata):
    before = state(adata)
    result = sw.pp.normalize(adata, key_added="mine", copy=True)
    assert state(adata) == before
    assert "mine_size_factor" in result.obs
    with pytest.raises(ValueError, match="already normalized"):
        sw.pp.normalize(result, allow_fractional=True)


def test_a_layer_is_replaced_and_can_be_redone(adata):
    counts = dense(adata.X)
    adata.layers["L"] = adata.X.copy()
    for layer in ("L", "L_counts"):
        sw.pp.normalize(adata, layer=layer)
        np.testing.assert_allclose(dense(adata.layers["L"]), counts / factors(counts)[:, None], rtol=1e-6)
        np.testing.assert_array_equal(dense(adata.layers["L_counts"]), counts)
        np.testing.assert_array_equal(dense(adata.X), counts)


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("first", ["ours", "scanpy", "scaled", "nothing"])
def test_the_counts_layer_is_the_way_to_redo(adata, first):
    expected = dense(adata.X) / factors(adata.X)[:, None]
    adata.X = dense(adata.X)
    adata.layers["counts"] = adata.X.copy()
    if first != "nothing":
        sw.pp.normalize(adata, method="total") if first == "ours" else sc.pp.normalize_total(adata)
        sc.pp.log1p(adata)
    if first == "scaled":
        sc.pp.scale(adata)
    sw.pp.normalize(adata, layer="counts")
    np.testing.assert_allclose(adata.X, expected, rtol=1e-6)
    assert "log1p" not in adata.uns


def test_counts_put_back_by_hand_can_be_normalized_again(adata):
    sw.pp.normalize(adata)
    expected = dense(adata.X)
    for restore in (lambda: adata.layers["counts"].copy(), lambda: adata.layers.pop("counts")):
        adata.X = restore()
        sw.pp.normalize(adata)
        np.testing.assert_array_equal(dense(adata.X), expected)


def test_out_layer_replaces_only_our_own(adata):
    counts = adata.X
    for name, method in (("a", "total"), ("b", "robust"), ("a", "robust")):
        sw.pp.normalize(adata, out_layer=name, method=method)
    assert adata.X is counts
    np.testing.assert_array_equal(dense(adata.layers["a"]), dense(adata.layers["b"]))
    adata.layers["theirs"] = counts / 3
    with pytest.raises(ValueError, match="not written by"):
        sw.pp.normalize(adata, out_layer="theirs")


@pytest.mark.parametrize("arguments", [{}, {"layer": "counts"}])
@pytest.mark.parametrize("whole", [True, False])
def test_corrected_counts_beside_raw_ones_are_never_overwritten(adata, arguments, whole):
    adata.layers["counts"] = adata.X
    corrected = dense(adata.X) * np.linspace(0.5, 1, adata.n_vars)
    adata.X = np.round(corrected) if whole else corrected
    before = state(adata)
    with pytest.raises(ValueError, match="out_layer"):
        sw.pp.normalize(adata, allow_fractional=True, **arguments)
    assert state(adata) == before


@pytest.mark.parametrize("whole", [True, False])
def test_corrected_counts_put_over_our_result_are_never_overwritten(adata, whole):
    sw.pp.normalize(adata)
    corrected = dense(adata.layers["counts"]) * np.linspace(0.5, 1, adata.n_vars)
    adata.X = np.round(corrected) if whole else corrected
    with pytest.raises(ValueError, match="nowhere else"):
        sw.pp.normalize(adata, layer="counts")


@pytest.mark.parametrize("convert", [lambda matrix: matrix, dense])
def test_shared_buffers_still_hold_the_counts(adata, convert):
    counts = dense(adata.X)
    adata.X = convert(adata.X)
    adata.layers["counts"], adata.raw = adata.X, adata
    sw.pp.normalize(adata)
    sc.pp.log1p(adata)
    np.testing.assert_array_equal(dense(adata.layers["counts"]), counts)
    np.testing.assert_array_equal(dense(adata.raw.X), counts)


def test_a_view_is_treated_as_a_copy(adata):
    sw.pp.size_factors(adata)
    before, view = state(adata), adata[10:]
    expected = sw.pp.normalize(view.copy(), copy=True)
    with pytest.warns(UserWarning, match="view"):
        sw.pp.normalize(view)
    assert state(view) == state(expected)
    assert state(adata) == before


def test_a_new_run_removes_the_columns_of_the_last(adata):
    sw.pp.size_factors(adata)
    sw.pp.size_factors(adata, "group", method="w2")
    assert "wrench_group" not in adata.obs
    assert adata.var.columns.str.startswith("wrench").any()
    sw.pp.size_factors(adata, method="total")
    assert not adata.var.columns.str.startswith("wrench").any()


@pytest.mark.parametrize(("verbosity", "logged"), [(1, False), (2, True)])
def test_logs_at_scanpys_verbosity(adata, verbosity, logged):
    log, before = io.StringIO(), (sc.settings.logfile, sc.settings.verbosity)
    sc.settings.logfile, sc.settings.verbosity = log, verbosity
    try:
        sw.pp.size_factors(adata)
    finally:
        sc.settings.logfile, sc.settings.verbosity = before
    assert ("composition factors from" in log.getvalue()) == logged


@pytest.mark.parametrize("slow", [True, False])
def test_only_slow_runs_show_progress(monkeypatch, capsys, slow):
    adata = sw.datasets.simulate(3000)
    monkeypatch.setattr(_report, "QUIET_SECONDS", 0 if slow else 1e6)
    monkeypatch.setitem(_report.BAR, "delay", 0)
    sw.pp.size_factors(adata)
    assert ("Reading counts" in capsys.readouterr().err) == slow


def test_no_sequence_of_calls_loses_the_counts(adata):
    calls = [{}, {"layer": "counts"}, {"out_layer": "counts"}, {"layer": "counts", "out_layer": "N"}, {"layer": "N"}]
    counts, normalized, ran = dense(adata.X), dense(adata.X) / factors(adata.X, method="total")[:, None], set()
    for sequence in itertools.product(calls, repeat=3):
        fresh = adata.copy()
        for arguments in sequence:
            try:
                sw.pp.normalize(fresh, method="total", allow_fractional=True, **arguments)
            except ValueError:
                continue
            ran.add(calls.index(arguments))
            result = fresh.layers[arguments["out_layer"]] if "out_layer" in arguments else fresh.X
            np.testing.assert_allclose(dense(result), normalized, rtol=1e-6, err_msg=str(sequence))
        assert any(np.array_equal(dense(matrix), counts) for matrix in (fresh.X, *fresh.layers.values())), sequence
    assert ran == {0, 1, 2, 3}  # the layer "N" only ever holds a result
