"""Cells, labels and storage as users have them, and what is refused."""

import anndata as ad
import dask.array as da
import numpy as np
import pandas as pd
import pytest
import scanpy as sc
import scipy.sparse as sp
from differential.studies import B_OVER_A, cells, results, study
from helpers import state
from hypothesis import given, settings
from hypothesis import strategies as st
from pandas.testing import assert_frame_equal

import sc_wrench as sw

KEY, T_CELLS = "wrench_differential", "CD4/8 T"


def by_type(adata, design="~ donor + condition", contrast=B_OVER_A, **options):
    sw.tl.differential(adata, design, contrast, **{"sample": "sample", "by": "type"} | options)
    return sw.get.differential(adata)


def test_cells_are_summed_as_scanpy_sums_them():
    adata = cells()
    table = by_type(adata)
    sums = sc.get.aggregate(adata[adata.obs["type"] == T_CELLS], ["donor", "condition"], "sum")
    sw.tl.differential(sums, "~ donor + condition", B_OVER_A, layer="sum")
    alone = sw.get.differential(sums).filter(regex="^(?!adjusted)")
    assert_frame_equal(sw.get.differential(adata, T_CELLS)[alone.columns], alone)
    assert_frame_equal(by_type(adata, sample=["donor", "condition"]), table)
    strong = table.query("adjusted_p_value < 0.01")
    assert set(strong["type"]) == {T_CELLS}
    assert set(strong["feature"]) == set(adata.var_names[:10])


@pytest.mark.parametrize("storage", ["backed", "lazy", "dask"])
def test_any_storage(storage, tmp_path):
    adata = cells()
    if storage == "dask":
        other = ad.AnnData(da.from_array(adata.X, chunks=(70, 30)), adata.obs)
    else:
        ad.AnnData(sp.csr_matrix(adata.X), adata.obs).write_h5ad(path := tmp_path / "cells.h5ad")
        other = ad.read_h5ad(path, backed="r") if storage == "backed" else ad.experimental.read_lazy(path)
    assert_frame_equal(by_type(other), by_type(adata), check_dtype=False)


def test_order_threads_and_normalize_change_nothing():
    adata = cells()
    expected = by_type(adata, n_jobs=1)
    assert_frame_equal(by_type(adata[::-1, ::-1].copy(), n_jobs=2), expected)
    sw.pp.normalize(adata)
    sc.pp.log1p(adata)
    assert_frame_equal(by_type(adata), expected)


def test_swapping_the_levels_flips_the_signs():
    adata = study((8, 8), changed=0.3)
    forth, back = results(adata), results(adata, contrast=("condition", "a", "b"))
    np.testing.assert_allclose(forth["log2_fold_change"], -back["log2_fold_change"], atol=1e-5)
    np.testing.assert_allclose(forth["p_value"], back["p_value"], rtol=1e-3)


@pytest.mark.parametrize(
    ("values", "design", "contrast"),
    [
        ([0, 1], "~ x", "x"),
        ([3, 7], "C(x)", ("x", 7, "3")),
        ([False, True], "~ x", ("x", True, False)),
        (pd.array([False, True], "boolean"), "~ x", "x"),
        (pd.array(["z $", "a/b"], "string"), "~ 0 + x", ["x", "a/b", "z $"]),
        (pd.Categorical([1, 2], [9, 2, 1]), "~ x", ("x", 2, 1)),
        (["a", "b"], "~ `my x`", ("my x", "b", "a")),
    ],
)
def test_any_kind_of_label(values, design, contrast):
    adata = study(changed=0.2)
    adata.obs["x"] = adata.obs["my x"] = pd.Series(values).repeat(6).array
    assert_frame_equal(results(adata, design, contrast), results(adata), atol=1e-6)


@pytest.mark.parametrize("suffix", ["h5ad", "zarr"])
def test_the_result_is_stored_and_follows_the_genes(suffix, tmp_path):
    adata = cells()
    adata.obs.loc[adata.obs.index[0], "type"] = "rare"
    with pytest.warns(UserWarning, match="Leaving out|Skipping"):
        table = by_type(adata)
    getattr(adata, f"write_{suffix}")(path := tmp_path / f"result.{suffix}")
    for read in (getattr(ad, f"read_{suffix}"), ad.experimental.read_lazy):
        assert_frame_equal(sw.get.differential(read(path)), table, check_dtype=False, check_categorical=False)
    assert len(sw.pl.differential(getattr(ad, f"read_{suffix}")(path), show=False)) == 2
    assert set(sw.get.differential(adata[:, ["7", "3"]])["feature"]) == {"3", "7"}
    with pytest.raises(KeyError, match="'rare' was skipped: no sample is left"):
        sw.get.differential(adata, "rare")


def test_copy_and_key():
    adata = study()
    before = state(adata)
    copy = sw.tl.differential(adata, "~ condition", B_OVER_A, key_added="de", copy=True)
    assert state(adata) == before
    assert sw.get.differential(copy, key="de")["p_value"].is_monotonic_increasing
    with pytest.raises(KeyError, match=r"Call `sw\.tl\.differential` first"):
        sw.get.differential(copy)


@pytest.mark.parametrize(
    ("dropped", "reason"),
    [("condition == 'b'", "no sample of 'b'"), ("condition == 'b' and donor != 'd0'", "one side.* no replicates")],
)
def test_a_type_with_too_few_samples_is_skipped_and_named(dropped, reason):
    adata = cells()
    expected = by_type(adata, "~ condition").query("type != @T_CELLS")
    adata = adata[~(adata.obs.eval(dropped) & (adata.obs["type"] == T_CELLS))].copy()
    with pytest.warns(UserWarning, match=f"Skipping 'CD4/8 T': {reason}"):
        np.testing.assert_allclose(by_type(adata, "~ condition")["p_value"], expected["p_value"])


def test_one_sample_against_several_warns():
    with pytest.warns(UserWarning, match="no replicates"):
        table = results(study((1, 4), changed=0.2, fold=8))
    assert table["log2_fold_change"][:80].median() == pytest.approx(3, abs=0.2)


@pytest.mark.parametrize("fault", ["without a value of 'age'", "without counts", "under 1%", "without a positive"])
def test_unusable_samples_are_left_out_and_named(fault):
    adata = study()
    adata.obs["age"] = np.arange(12.0) % 5
    options = {"design": "~ age + condition", "size_factors": "size" if "positive" in fault else None}
    expected = results(adata[1:].copy(), **options)
    if "age" in fault or "positive" in fault:
        adata.obs.loc["s0", "age" if "age" in fault else "size"] = np.nan
    else:
        adata.X[0] = np.arange(400) < ("1%" in fault)
    with pytest.warns(UserWarning, match=f"Leaving out 1 sample .*{fault}.*'s0'"):
        assert_frame_equal(results(adata, **options), expected)


@pytest.mark.filterwarnings("ignore:1 cell")
def test_stored_factors_are_summed_and_verified():
    adata = cells()
    adata.X[0] = 0
    sw.pp.size_factors(adata, method="total")
    table = by_type(adata, size_factors="wrench_size_factor")
    np.testing.assert_allclose(table["adjusted_p_value"], table["adjusted_p_value_total"])
    halves = [adata[adata.obs["condition"] == level].copy() for level in "ab"]
    for half in halves:
        sw.pp.size_factors(half, method="total")
    with pytest.raises(ValueError, match="different calls"):
        by_type(ad.concat(halves, uns_merge="same"), size_factors="wrench_size_factor")


def test_spike_ins_are_not_tested():
    adata = study()
    adata.var_names = ["ERCC-00002", *adata.var_names[1:]]
    assert_frame_equal(results(adata), results(adata[:, 1:].copy()))


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"design": "~ sample + condition"}, ValueError, "confounded"),
        ({"design": "~ donor * condition"}, ValueError, "no replicates"),
        ({"design": "~ condition", "subject": "condition"}, ValueError, "uses up all 2 subjects"),
        ({"design": "~ age + condition"}, KeyError, "'age' is not a column"),
        ({"design": "~ donor"}, KeyError, "'condition' is not in `design`"),
        ({"design": "~ condition + (1 | donor)"}, ValueError, "subject="),
        ({"design": "y ~ condition"}, ValueError, "precedes"),
        ({"design": "~ condition +"}, ValueError, "Cannot read"),
        ({"design": ["condition"]}, TypeError, "formula"),
        ({"design": "~ condition + np.log(zero)"}, ValueError, "not finite"),
        ({"design": "~ condition + unknown"}, ValueError, "No sample is left.*without a value of 'unknown'"),
        ({"design": "~ condition + zero", "contrast": "zero"}, ValueError, "does not vary"),
        ({"contrast": ("condition", "B", "a")}, KeyError, "No sample has 'B'.*'b'"),
        ({"contrast": ("condition", "a", "a")}, ValueError, "two different levels"),
        ({"contrast": ("b", "a")}, ValueError, "column, level, reference"),
        ({"contrast": "state"}, KeyError, r"'donor', 'condition'.*condition\[T.b\].*column, level, reference"),
        ({"contrast": "donor:condition"}, KeyError, "no term or coefficient"),
        ({"contrast": ("condition", ["a", "b"], "a")}, ValueError, "two different levels"),
        ({"contrast": {}}, ValueError, "1 to 200 contrasts"),
        (
            {"contrast": {"x": B_OVER_A, "y": "zero"}, "design": "~ zero + condition"},
            ValueError,
            "does not vary.*terms",
        ),
        ({"contrast": "donor", "min_change": 1}, ValueError, "one change to test"),
        ({"min_change": -1}, ValueError, "0 or more"),
        ({"rank": "genus"}, KeyError, "no rank 'genus'"),
        ({"mask_var": "Goblet"}, KeyError, "'Goblet' is not a column.*'0', '1'"),
        ({"sample": "donor"}, ValueError, r"differs between the cells.*sample=\['donor', 'condition'\]"),
        ({"min_cells": 100}, ValueError, "No sample is left.*min_cells=100"),
        ({"min_counts": 1e9}, ValueError, "no feature has enough counts"),
        ({"size_factors": "logged"}, ValueError, "negative"),
        ({"size_factors": np.ones(240)}, TypeError, "name of one column"),
    ],
)
def test_refusals_leave_the_data_alone(arguments, error, message):
    adata = cells()
    adata.obs = adata.obs.assign(zero=0.0, unknown=np.nan, logged=-1.0)
    before = state(adata)
    with pytest.raises(error, match=message):
        by_type(adata, **arguments)
    assert state(adata) == before
    assert not adata.varm


def test_cells_passed_as_samples_are_refused():
    adata = cells(per_sample=200)
    with pytest.raises(ValueError, match=r"1,200 rows look like cells.*sample="):
        by_type(adata, sample=None)


@pytest.mark.parametrize("names", [{}, {"sample": "name"}, {"subject": "name"}])
def test_a_few_hundred_cells_are_noticed(names):
    adata = cells(n_donors=6, per_sample=20)
    adata.X *= np.random.default_rng(0).integers(1, 4, (6, 80))[adata.obs["donor"].str[1].astype(int)]
    adata.obs = adata.obs[["donor"]].assign(name=adata.obs_names, ill=adata.obs["donor"] < "d3")
    with pytest.warns(UserWarning, match=r"same `obs\['donor'\]` are no independent replicates"):
        sw.tl.differential(adata, "~ ill", "ill", **names)
    del adata.obs["donor"]
    adata.obs_names = "ACGTACGTACGTAC-" + adata.obs_names
    with pytest.warns(UserWarning, match="cell barcodes"):
        sw.tl.differential(adata, "~ ill", "ill", **names)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("per_side", [1, 2])
def test_donors_that_the_design_holds_are_no_repeats(per_side):
    adata = study((10 * per_side, 10 * per_side))
    adata.obs["donor"] = np.tile(list("abcdefghij"), 2 * per_side)
    assert results(adata, "~ donor + condition")["p_value"].median() == pytest.approx(0.5, abs=0.1)


@pytest.mark.filterwarnings("error")
def test_repeated_samples_are_noticed_and_cohorts_are_not(real_data):
    daily, cancer = real_data("vandeputte2021_daily"), real_data("wirbel2019_crc")
    daily.obs["x"] = (daily.obs["day"] > 20) ^ (daily.obs["group"].cat.codes % 2 == 0)
    with pytest.warns(UserWarning, match="subject='group'"):
        sw.tl.differential(daily, "~ group + x", "x")
    sw.tl.differential(daily, "~ group + x", "x", subject="group")
    sw.tl.differential(cancer, "~ study + group", ("group", "CRC", "CTR"))


def test_logged_values_are_refused():
    adata = cells()
    sc.pp.log1p(adata)
    with pytest.raises(ValueError, match="not raw counts"):
        by_type(adata)


@pytest.mark.parametrize("kind", ["volcano", "MA"])
def test_the_plot_shows_the_table(kind):
    adata = cells()
    table = by_type(adata).query("type == @T_CELLS")
    adata.var["symbol"] = [f"_${name}$" for name in adata.var_names]
    _, ax = sw.pl.differential(adata, kind=kind, names="symbol", n_names=3, show=False)
    ax.figure.canvas.draw()
    along = int(kind == "MA")
    np.testing.assert_allclose(np.sort(ax.collections[0].get_offsets()[:, along]), np.sort(table["log2_fold_change"]))
    assert {text.get_text() for text in ax.texts} == {rf"_\${name}\$" for name in table["feature"][:3]}
    band = ax.patches[0].get_bbox().size[along]
    assert band == pytest.approx(2 * 1.96 * table["normalization_error"].iloc[0], rel=1e-3)
    assert ax.get_title("left") == T_CELLS
    assert sw.pl.differential(adata, T_CELLS, ax=ax, show=False) is ax
    with pytest.raises(KeyError, match="'NK' is no level"):
        sw.pl.differential(adata, "NK")


@pytest.mark.parametrize(
    "term",
    ["bs(age, df=3)", "np.log(age)", "scale(`my age`)", "center(age) + I(age**2)", "C(batch, contr.treatment('y'))"],
)
def test_transforms_of_covariates(term):
    adata = study((10, 10), changed=0.2)
    adata.obs = adata.obs.assign(age=np.arange(20) % 7 + 1, batch=list("xy") * 10, df=np.nan, y=np.nan)
    adata.obs["my age"] = adata.obs["age"]
    assert results(adata, f"~ {term} + condition")["log2_fold_change"][:80].median() == pytest.approx(2, abs=0.1)


@pytest.mark.filterwarnings("error::RuntimeWarning", "ignore::UserWarning")
@settings(max_examples=60)
@given(
    seed=st.integers(0, 1000),
    n_samples=st.sampled_from([4, 5, 16, 40]),
    n_features=st.sampled_from([1, 6, 60]),
    kind=st.sampled_from(["equal", "copies", "sparse", "wild", "disjoint"]),
    options=st.sampled_from([{}, {"subject": "pair"}, {"size_factors": "one"}, {"design": "~ C(pair) + condition"}]),
)
def test_any_table_gives_finite_results_or_a_reason(seed, n_samples, n_features, kind, options):
    rng, side = np.random.default_rng(seed), np.arange(n_samples) % 2
    counts = rng.poisson(
        np.exp(rng.normal({"sparse": -1}.get(kind, 4), 4 if kind == "wild" else 1, (n_samples, n_features)))
    )
    special = {
        "equal": counts[0 * side],
        "copies": counts[side],
        "disjoint": counts * (side[:, None] != np.arange(n_features) % 2),
    }
    obs = pd.DataFrame({"condition": np.where(side, "b", "a"), "pair": np.arange(n_samples) // 2, "one": 1.0})
    try:
        table = results(ad.AnnData(special.get(kind, counts), obs.rename(index=str)), **options)
    except ValueError as error:
        table = str(error)
    if isinstance(table, str):
        assert table.startswith(("Cannot test", "No sample is left"))
    else:
        assert len(table)
        assert np.isfinite(table).all(axis=None)
        assert (table["standard_error"] > 0).all()
        assert table["log2_fold_change"].abs().max() < 60
        assert kind != "equal" or table["p_value"].min() > 0.5
