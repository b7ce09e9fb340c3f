"""Labels as users have them: missing, numbered, or in an unlucky alphabetical order."""

import numpy as np
import pandas as pd
import pytest
from regression.problems import cohort
from sklearn.metrics import roc_auc_score

import sc_wrench as sw
from sc_wrench._anndata.columns.outcome import read_target
from sc_wrench._kinds import typed


def test_methods_are_compared_with_missing_labels_as_one_group():
    adata = sw.datasets.simulate(90, 300, depth=6000)
    adata.obs["some"] = adata.obs["group"].where(adata.obs["group"] != "group_2")
    results = [sw.tl.compare_methods(adata, by, methods=["robust", "w2"], copy=True) for by in ("some", "group")]
    np.testing.assert_allclose(*(result.obsm["wrench_compare_methods"]["w2_size_factor"] for result in results))


def test_numbered_conditions_are_not_taken_for_a_slope():
    adata = sw.datasets.simulate(12, 300, depth=50_000)
    adata.obs["arm"] = adata.obs["group"].cat.codes
    with pytest.raises(ValueError, match=r"C\(arm\)"):
        sw.tl.differential(adata, "~ arm", ("arm", 1, 0))
    numbered = sw.tl.differential(adata, "~ C(arm)", ("arm", 1, 0), copy=True)
    named = sw.tl.differential(adata, "~ group", ("group", "group_1", "group_0"), copy=True)
    np.testing.assert_allclose(*(sw.get.differential(result)["p_value"] for result in (numbered, named)))


@pytest.mark.parametrize(
    ("convert", "event"),
    [
        (np.asarray, "Case"),
        (pd.Categorical, "Case"),
        (lambda labels: pd.Categorical(labels, ["Case", "Control"], ordered=True), "Control"),
    ],
)
def test_cases_are_predicted_and_not_controls(convert, event):
    adata = cohort(80)
    adata.obs["status"] = convert(np.where(adata.obs["age"] > adata.obs["age"].median(), "Case", "Control"))
    sw.tl.relative_shift(adata, "status", penalty="ridge", n_folds=3)
    assert adata.uns["relative_shift"]["classes"][1] == event
    assert roc_auc_score(adata.obs["status"] == event, adata.obs["relative_shift_prediction"]) > 0.7


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("control", "case"),
    [
        *(("Healthy control", "Disease"), ("HC", "CD"), ("non-IBD", "IBD"), ("nonIBD", "IBD"), ("no", "Yes")),
        *(("healthy", "Unhealthy"), ("normal", "abnormal"), ("Wild-type", "KO"), ("TumorFree", "Tumor")),
        *(("unstimulated", "stimulated"), ("healthy", "Not healthy"), ("day2", "day10"), ("HIV_negative", "AIDS")),
    ],
)
def test_controls_are_recognized(control, case):
    assert read_target(typed(pd.Series([case, control], name="y")), None).classes.tolist() == [control, case]


def test_a_guess_is_named_and_the_caller_can_choose():
    labels = typed(pd.Series(["UC", "CD"], name="y"))
    with pytest.warns(UserWarning, match="probability of 'UC'.*positive="):
        read_target(labels, None)
    assert read_target(labels, "CD").values.tolist() == [0, 1]
    assert read_target(pd.Series([1, 0, 2]), 0).values.tolist() == [0, 1, 0]


def test_one_class_is_fitted_against_the_rest():
    adata = cohort(80)
    adata.obs["third"] = pd.qcut(adata.obs["age"], 3, ["young", "middle", "old"])
    sw.tl.relative_shift(adata, "third", positive="young", penalty="ridge", n_folds=3)
    assert adata.uns["relative_shift"]["classes"].tolist() == ["not young", "young"]
    assert roc_auc_score(adata.obs["third"] == "young", adata.obs["relative_shift_prediction"]) > 0.8


@pytest.mark.parametrize("dtype", ["float16", ">i4", ">f8"])
def test_labels_in_types_that_pandas_cannot_index(dtype):
    adata = sw.datasets.simulate(60, 100)
    adata.obs["arm"] = adata.obs["group"].cat.codes.to_numpy().astype(dtype)
    results = [sw.pp.size_factors(adata, by, copy=True).obs["wrench_size_factor"] for by in ("arm", "group")]
    np.testing.assert_allclose(*results)
