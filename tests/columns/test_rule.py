"""One rule for columns: what they hold, their levels, and what is missing."""

from decimal import Decimal

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import sc_wrench as sw
from sc_wrench._anndata.columns.formula import evaluate, parse, variables
from sc_wrench._kinds import typed
from sc_wrench._labels import numbers, read_groups

N = 24
AGE = np.random.default_rng(0).integers(20, 80, N)
DATES = pd.Timestamp("2020-01-01") + pd.to_timedelta(AGE, "D")


def design(formula, **columns):
    return evaluate(parse(formula), pd.DataFrame({"arm": ["a", "b"] * (N // 2), "age": AGE, **columns}))


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.lists(st.text("dD 012", max_size=4), min_size=2, max_size=8))
def test_text_reads_as_anndata_stores_it(labels):
    adata = ad.AnnData(obs=pd.DataFrame({"x": labels * 2}, index=map(str, range(2 * len(labels)))))
    before = typed(adata.obs["x"])
    adata.strings_to_categoricals()
    assert list(before.cat.categories) == [level for level in adata.obs["x"].cat.categories if level.strip()]
    pd.testing.assert_series_equal(typed(adata.obs["x"]), before)
    pd.testing.assert_series_equal(typed(before), before)


def test_the_reference_is_the_earlier_day():
    assert list(design("~ x", x=["day10", "day2"] * 12).matrix) == ["Intercept", "x[T.day10]"]
    assert list(read_groups(pd.DataFrame({"x": ["day10", "day2"]}), "x").names) == ["day2", "day10"]


@pytest.mark.parametrize("gap", [None, np.nan, pd.NA, "", "nan"])
@pytest.mark.parametrize("values", [["a", "b"], [1, 2], [0.5, Decimal(2)], [True, False]])
def test_gaps_are_missing_whatever_is_beside_them(values, gap):
    assert typed(pd.Series([*values, gap], dtype=object)).isna().tolist() == [False, False, True]


@pytest.mark.parametrize("dtype", [object, "string", "category"])
@pytest.mark.parametrize("other", ["wt", "WT ", " WT", "W T", "WT\xa0"])
def test_one_level_in_two_spellings(other, dtype):
    strain = pd.Series(["WT", other, "Snf2"] * 8, dtype=dtype)
    for formula in ("~ x", "~ C(x)"):
        with pytest.raises(ValueError, match="case or blanks"):
            design(formula, x=strain)
    with pytest.warns(UserWarning, match="case or blanks"):
        read_groups(strain.to_frame("x"), "x")


@pytest.mark.parametrize("name", ["donor", "PatientID", "mouse_no", "x"])
@pytest.mark.parametrize("dtype", [int, float, object, "Int64"])
def test_numbered_donors(name, dtype):
    with pytest.warns(UserWarning, match=rf"C\({name}\)"):
        design(f"~ {name} + arm", **{name: pd.Series(np.repeat(np.arange(30, 54, 2), 2)).astype(dtype)})


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("formula", "name", "values", "width"),
    [
        ("~ x", "x", AGE, 2),
        ("~ x", "x", AGE.astype(object), 2),
        ("~ dose", "dose", [0, 10, 100] * 8, 2),
        ("~ donor_age", "donor_age", np.repeat(AGE[:12], 2), 2),
        ("~ batch", "batch", [1, 2] * 12, 2),
        ("~ I(donor)", "donor", [1, 2, 3] * 8, 2),
        ("~ C(donor)", "donor", [1, 2, 3] * 8, 3),
        ("~ x", "x", np.repeat(np.arange(101, 113), 2).astype(str), 12),
        ("~ x", "x", ["2020-01-01", "2020-02-01", "2020-03-01"] * 8, 3),
        ("~ C(x)", "x", DATES[:3].repeat(8), 3),
        ("~ x", "x", ["AA", "Aa", "aa"] * 8, 3),
        ("~ x", "x", ["NA", "EU", "None"] * 8, 3),
    ],
)
def test_sound_columns_raise_no_warning(formula, name, values, width):
    assert design(formula, **{name: values}).matrix.shape == (N, width)


@pytest.mark.parametrize("dtype", [object, "category"])
@pytest.mark.parametrize(
    "text", [AGE.astype(str), [f"{age},5" for age in AGE], ["unknown", *map(str, AGE[1:])], DATES.strftime("%d/%m/%Y")]
)
def test_measurements_as_text_are_not_fitted_level_by_level(text, dtype):
    with pytest.raises(ValueError, match="look like numbers or dates"):
        design("~ x", x=pd.Series(text, dtype=dtype))


@pytest.mark.parametrize("times", [DATES, DATES.date, DATES - DATES[0], DATES.to_period("D"), DATES.tz_localize("UTC")])
def test_times_are_refused_alike(times):
    adata = sw.datasets.simulate(N, 50)
    adata.obs["x"] = times
    with pytest.raises(TypeError, match="holds times"):
        design("~ x", x=times)
    adata.obs.loc[adata.obs_names[0], "x"] = pd.NaT
    assert typed(adata.obs["x"]).isna().sum() == 1
    for dtype in (adata.obs["x"].dtype, "category"):
        adata.obs["x"] = adata.obs["x"].astype(dtype)
        with pytest.raises(TypeError, match="holds times"):
            sw.pp.size_factors(adata, covariates="x")


@pytest.mark.parametrize("dtype", [bool, object, "boolean", "category"])
def test_booleans_are_alike_in_every_dtype(dtype):
    flags = pd.Series(AGE > 50).astype(dtype)
    fitted = design("~ age + b", b=flags)
    assert fitted.position("b") == fitted.position("b[T.True]") == 2
    np.testing.assert_array_equal(fitted.matrix.iloc[:, 2], AGE > 50)
    np.testing.assert_array_equal(numbers(flags.to_frame("b"), "b"), AGE > 50)


@pytest.mark.parametrize(
    ("formula", "advice"),
    [
        ("~ I(age^2)", r"I\(age\*\*2\)"),
        ("~ age + age^2", r"I\(age\*\*2\)"),
        ("~ arm + (age)**3", r"I\(age\*\*3\)"),
        ("~ age*age", r"I\(age\*\*2\)"),
        ("~ C(orig.ident)", "`orig.ident`"),
        ("~ factor(arm)", r"C\(column\)"),
        ("~ as.factor(arm)", r"C\(column\)"),
        ("~ arm + (1 | donor)", "subject="),
        ("~ sorted(age)", "cannot evaluate"),
        ("~ I([x for x in age])", "cannot evaluate"),
        ("~ I(age.cumsum())", "cannot evaluate"),
        ("~ np.random.permutation(age)", "cannot evaluate"),
    ],
)
def test_formulas_that_would_be_misread_say_what_to_write(formula, advice):
    with pytest.raises(ValueError, match=advice):
        parse(formula)


@pytest.mark.parametrize("formula", ["~ {}", "{} ~ arm", "~ scale({})"])
def test_a_formula_runs_no_code(formula, capsys):
    with pytest.raises(ValueError, match="cannot evaluate"):
        design(formula.format("print('ran').count(1)"))
    assert not capsys.readouterr().out


def test_variables_are_found_inside_transforms():
    formula = (
        "~ bs(a, df=3) + scale(log(`b c`)) + C(center, contr.sum):Q('d e') + orig.ident + I(f > 2 * np.pi) + `g|h`"
    )
    assert variables(parse(formula), ["center", "df"]) == ["a", "b c", "center", "d e", "f", "g|h", "orig.ident"]


@pytest.mark.parametrize(
    "term", ["bs(age, df=4)", "cr(age, df=3)", "poly(age, 2)", "scale(age)", "center(`a b`)", "sqrt(Q('a b'))", "1"]
)
def test_altered_samples_keep_the_knots_and_scales(term):
    fitted = design(f"~ (arm + {term})^2" if term != "1" else "~ 1", **{"a b": AGE / 2})
    np.testing.assert_allclose(fitted.on(fitted.data.iloc[[3, 3, 5]]), fitted.matrix.iloc[[3, 3, 5]], atol=1e-12)


def test_a_repeated_column_is_named():
    adata = sw.datasets.simulate(8, 50)
    adata.obs = pd.concat([adata.obs, adata.obs[["group"]]], axis=1)
    with pytest.raises(ValueError, match="2 columns named 'group'"):
        sw.tl.differential(adata, "~ group", ("group", "group_1", "group_0"))
