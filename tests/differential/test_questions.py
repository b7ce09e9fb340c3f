"""Any difference, averaged and named contrasts, a least change, ranks and cell types."""

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from differential.studies import B_OVER_A, cells, results, study
from pandas.testing import assert_frame_equal
from scipy import stats

import sc_wrench as sw

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def doses(n_features=600, **options):
    """Four doses in two strains, three times. The first tenth of the features double with each dose."""
    dose = np.arange(24) % 4
    extra = np.log(2) * np.outer(dose, np.arange(n_features) < n_features / 10) + options.pop("extra", 0)
    adata = study((12, 12), n_features, level=200, extra=extra, **options)
    adata.obs["dose"], adata.obs["level"] = dose, pd.Categorical.from_codes(dose, ["0", "1", "10", "$x/y"])
    return adata


def test_any_difference_is_the_f_test():
    adata = doses()
    table = results(adata, "~ level", "level", size_factors="size")
    logs = np.log(adata.X + 0.5) - np.log(adata.obs[["size"]].to_numpy())
    groups = [logs[adata.obs["dose"] == dose] for dose in range(4)]
    between = 6 * np.var([group.mean(axis=0) for group in groups], axis=0, ddof=1)
    assert stats.spearmanr(between, table["statistic"]).statistic > 0.95
    assert (table["adjusted_p_value"][:60] < 0.01).all()
    assert 0.025 < np.mean(table["p_value"][60:] < 0.05) < 0.075
    assert table["log2_fold_change"][:60].median() == pytest.approx(3, abs=0.15)


@pytest.mark.parametrize(
    ("design", "contrast"),
    [("~ 0 + level", "level"), ("~ C(dose)", "dose"), ("C(dose, contr.sum)", "C(dose)"), ("bs(dose, df=3)",) * 2],
)
def test_any_difference_does_not_depend_on_the_coding(design, contrast):
    adata = doses()
    assert_frame_equal(results(adata, design, contrast), results(adata, "~ level", "level"), rtol=1e-3)


def test_an_interaction_is_told_from_main_effects():
    only_in_b = np.outer((np.arange(24) % 4 == 2) & (np.arange(24) >= 12), np.arange(600) >= 540)
    table = results(doses(changed=0.2, extra=2 * only_in_b), "~ condition * C(dose)", "C(dose):condition")
    assert np.mean(table["adjusted_p_value"][540:] < 0.1) > 0.95
    assert np.mean(table["p_value"][:120] < 0.05) < 0.1


@pytest.mark.parametrize("subjects", [np.arange(48) // 4, np.arange(48) % 12], ids=["within", "between"])
def test_any_difference_with_subjects(subjects):
    rng, level = np.random.default_rng(1), np.arange(48) % 4
    extra = rng.normal(0, 0.4, (12, 1500))[subjects] + np.outer(level == 1, np.arange(1500) < 150) * 2
    adata = study((24, 24), 1500, level=200, extra=extra)
    adata.obs = adata.obs.assign(level=level.astype(str), mouse=subjects)
    table = results(adata, "~ level", "level", subject="mouse")
    assert np.mean(table["adjusted_p_value"][:150] < 0.1) > 0.95
    assert 0.025 < np.mean(table["p_value"][150:] < 0.05) < 0.075


def test_a_column_of_two_labels_gives_their_signed_change():
    adata = study(changed=0.2)
    assert_frame_equal(results(adata, contrast="condition"), results(adata))


def test_named_contrasts_equal_single_ones_and_survive_storage(tmp_path):
    adata, contrasts = doses(), {"low": ("level", 1, "0"), "$a/b": ("level", ["1", "10"], "0"), "_any": "level"}
    contrasts["rest"] = "level", "$x/y", "rest"
    sw.tl.differential(adata, "~ condition + level", contrasts)
    adata.write_h5ad(tmp_path / "result.h5ad")
    adata = ad.read_h5ad(tmp_path / "result.h5ad")
    table = sw.get.differential(adata)
    assert table["contrast"].cat.categories.tolist() == list(contrasts)
    for (name, contrast), truth in zip(contrasts.items(), (1, 1.5, 3, 2), strict=True):
        own = sw.get.differential(adata, contrast=name).drop(columns="contrast")
        assert_frame_equal(
            own, sw.get.differential(sw.tl.differential(adata, "~ condition + level", contrast, copy=True))
        )
        assert own["log2_fold_change"][own["feature"].isin(adata.var_names[:60])].mean() == pytest.approx(
            truth, abs=0.1
        )
    with pytest.raises(KeyError, match=r"'high' is no name of a contrast.*'low'"):
        sw.get.differential(adata, contrast="high")


def test_a_least_change_is_part_of_the_null_hypothesis():
    change = np.repeat([1, 2, 0], [500, 100, 2400]) * np.log(2)
    adata = study((8, 8), 3000, level=500, extra=np.outer(np.repeat([0, 1], 8), change))
    table, plain = results(adata, min_change=1, size_factors="size"), results(adata, size_factors="size")
    assert 0.025 < np.mean(table["p_value"][:500] < 0.05) < 0.075
    assert (table["adjusted_p_value"][500:600] < 0.1).mean() > 0.95
    assert (table["p_value"][600:] > 0.5).all()
    assert_frame_equal(table[["log2_fold_change", "low", "high"]], plain[["log2_fold_change", "low", "high"]])
    errors = table[["shrunken_log2_fold_change", "log2_fold_change"]].sub(change / np.log(2), axis=0).abs().mean()
    assert errors.iloc[0] < 0.7 * errors.iloc[1]


def survey():
    adata = study(n_features=40, changed=0.1)
    genus = np.array([*["uncultured"] * 8, *np.repeat(list("ABCDEFG"), 4), None, None, None, None])
    family = np.array([*["F1"] * 4, *["F2"] * 34, None, None])
    adata.var = adata.var.assign(Genus=genus, Kingdom="Bacteria", Family=family)
    return adata


@pytest.mark.parametrize("form", ["columns", "prefixed", "plain", "names"])
def test_ranks_sum_whole_lineages_and_drop_no_read(form):
    adata = survey()
    names = [
        "Bacteria, F1, uncultured",
        "Bacteria, F2, uncultured",
        *"ABCDEFG",
        "F2 (unspecified)",
        "Bacteria (unspecified)",
    ]
    sums = ad.AnnData(np.add.reduceat(adata.X, [*range(0, 40, 4), 38], axis=1), adata.obs, pd.DataFrame(index=names))
    var = adata.var.fillna("")
    if form == "plain":
        adata.var = ("Bacteria;P;C;O;" + var["Family"] + ";" + var["Genus"] + ";sp").to_frame("Taxon")
    elif form != "columns":
        adata.var = ("k__Bacteria|f__" + var["Family"] + "|g__" + var["Genus"] + "|s__" + var.index).to_frame(
            "taxonomy"
        )
    if form == "names":
        adata.var = pd.DataFrame(index=adata.var["taxonomy"].to_numpy())
    tables = [
        sw.get.differential(sw.tl.differential(table, "~ condition", B_OVER_A, copy=True, **options))
        for table, options in ((adata, {"rank": "genus"}), (sums, {}))
    ]
    assert_frame_equal(*(table.iloc[:, int(form != "columns") :] for table in tables), atol=1e-6)
    with pytest.raises(KeyError, match=r"no rank 'clade'.*'family', 'genus'"):
        sw.tl.differential(adata, "~ condition", B_OVER_A, rank="clade")


def cell_types(n_types, seed=0):
    """The first type is six times as common in "b"."""
    rng, tables = np.random.default_rng(seed), []
    for sample in range(10):
        shares = np.exp(rng.normal(0, 0.25, n_types)) * np.append(6 ** (sample % 2), np.ones(n_types - 1))
        labels = rng.choice(n_types, 1500, p=shares / shares.sum())
        tables.append(
            pd.DataFrame({"type": [f"t{label}" for label in labels], "sample": sample, "condition": "ab"[sample % 2]})
        )
    return ad.AnnData(obs=pd.concat(tables, ignore_index=True).rename(index=str).assign(noise=rng.random(15_000)))


@pytest.mark.parametrize(("n_types", "reference"), [(3, None), (4, None), (8, None), (2, "t1"), (4, ["t3"])])
def test_one_cell_type_that_grows_is_told_from_the_others(n_types, reference):
    adata = cell_types(n_types)
    types = sw.get.cell_counts(adata, "type", sample="sample")
    np.testing.assert_array_equal(types.X, pd.crosstab(adata.obs["sample"], adata.obs["type"]))
    assert list(types.obs) == ["sample", "condition", "n_cells"]
    table = results(types, mask_var=reference)
    assert table["adjusted_p_value"].iloc[0] < 0.1
    assert table["adjusted_p_value"].iloc[1:].min() > 0.05
    assert (table["adjusted_p_value_total"] < 0.1)[1:].any()
    assert table["low"].iloc[0] < np.log2(6) < table["high"].iloc[0]


def test_cells_are_counted_in_a_mudata():
    mudata = pytest.importorskip("mudata")
    adata = cells()
    both = mudata.MuData({"rna": ad.AnnData(adata.X, adata.obs[[]])})
    both.obs = both.obs.join(adata.obs)
    assert_frame_equal(
        sw.pp.composition(both, "sample", "type").to_df(), sw.get.cell_counts(adata, "type", sample="sample").to_df()
    )
