import dask.array as da
import numpy as np
import pytest
from anndata import AnnData, read_h5ad

import sc_wrench as sw

KEY = "wrench_fold_change_bias"


def test_the_shift_is_that_of_the_unchanged_genes():
    adata = sw.datasets.simulate(400, 1000, groups=2)
    sw.tl.fold_change_bias(adata, "group")
    result, genes = adata.uns[KEY], adata.varm[KEY]
    truth = adata.varm["true_log2_fold_change"]["group_1"]
    assert result["shift"] == pytest.approx(-np.log2(adata.var["true_proportion"] @ 2**truth), abs=0.03)
    assert result["low"] < result["shift"] < result["high"] < -0.2
    assert abs((genes["log2_fold_change"] - truth).median()) < 0.03
    assert "lower in 'group_1'" in result["reading"]


def test_fold_changes_are_those_of_pooled_counts(adata):
    sw.tl.fold_change_bias(adata, "group", group="group_2", reference="rest")
    counts, inside = adata.X[:, :400].toarray().astype(float), (adata.obs["group"] == "group_2").to_numpy()
    top, bottom = (counts[cells].sum(axis=0) / counts[cells].sum() for cells in (inside, ~inside))
    seen = (top > 0) & (bottom > 0)
    stored = adata.varm[KEY]["log2_fold_change_total"].to_numpy()
    np.testing.assert_allclose(stored[:400][seen], np.log2(top[seen] / bottom[seen]))
    assert np.isnan(stored).sum() == 12 + (~seen).sum()


def test_swapping_the_groups_turns_the_sign_and_others_do_not_matter(adata):
    forth = sw.tl.fold_change_bias(adata, "group", group="group_2", reference="group_1", copy=True).uns[KEY]
    two = adata[adata.obs["group"] != "group_0"].copy()
    sw.tl.fold_change_bias(two, "group", group="group_1")
    assert two.uns[KEY]["shift"] == pytest.approx(-forth["shift"], abs=(forth["high"] - forth["low"]) / 20)


def test_the_interval_covers_the_truth():
    covered = []
    for seed in range(40):
        adata = sw.datasets.simulate(60, 600, groups=2, rng=seed)
        sw.tl.fold_change_bias(adata, "group")
        sums = adata.obs.assign(depth=adata.X.toarray().sum(axis=1)).groupby("group", observed=True).sum()
        truth = np.log2(sums["true_size_factor"] / sums["depth"]).diff().iloc[1]
        covered.append(adata.uns[KEY]["low"] < truth < adata.uns[KEY]["high"])
    assert np.mean(covered) >= 0.85


@pytest.mark.parametrize(
    ("arguments", "pair"),
    [
        ({}, ("1", "0")),
        ({"group": 2}, ("2", "0")),
        ({"reference": 0}, ("1", "0")),
        ({"reference": "1"}, ("0", "1")),
        ({"reference": "rest"}, ("0", "rest")),
    ],
)
def test_the_largest_groups_are_the_default(adata, arguments, pair):
    adata.obs["number"] = adata.obs["group"].cat.codes
    sw.tl.fold_change_bias(adata, "number", **arguments)
    assert (adata.uns[KEY]["params"]["group"], adata.uns[KEY]["params"]["reference"]) == pair


@pytest.mark.parametrize(
    ("groupby", "arguments", "message"),
    [
        ("group", {"group": "T cell"}, "no group 'T cell'"),
        ("group", {"group": "group_1", "reference": "group_1"}, "two different groups"),
        ("same", {}, "only one group"),
        ("group", {"by": "group"}, "as `groupby`"),
        ("group", {"by": "again"}, "No level of `by`"),
        ("group", {"by": "typo"}, "not a column"),
    ],
)
def test_bad_groups(adata, groupby, arguments, message):
    adata.obs["same"], adata.obs["again"] = "a", adata.obs["group"]
    with pytest.raises((KeyError, ValueError), match=message):
        sw.tl.fold_change_bias(adata, groupby, **arguments)


def test_groups_that_share_no_genes_get_no_interval():
    counts = np.kron(np.eye(2), np.random.default_rng(0).poisson(20, (10, 50)))
    adata = AnnData(counts, obs={"side": np.repeat(["a", "b"], 10)})
    with pytest.warns(UserWarning, match="share no genes"):
        sw.tl.fold_change_bias(adata, "side")
    assert (adata.uns[KEY]["low"], adata.uns[KEY]["high"]) == (-np.inf, np.inf)
    assert "too few genes" in adata.uns[KEY]["reading"]


@pytest.mark.parametrize("lazy", [False, True])
def test_each_level_has_the_shift_that_it_has_alone(adata, lazy, tmp_path):
    adata.obs["type"] = np.repeat(["CD4/8", "_$x^$"], 120)
    adata.obs.loc[adata.obs_names[adata.obs["group"] == "group_0"][:9], "type"] = "one-sided"
    pair = {"group": "group_1", "reference": "group_0"}
    alone = {name: adata[adata.obs["type"] == name].copy() for name in ("CD4/8", "_$x^$")}
    counts = adata.X
    sw.tl.fold_change_bias(adata, "group")
    adata.X = da.from_array(counts, chunks=(50, -1), asarray=False) if lazy else counts
    sw.tl.fold_change_bias(adata, "group", by="type", **pair)
    table = adata.uns[KEY]["by"]
    for name, part in alone.items():
        sw.tl.fold_change_bias(part, "group", **pair)
        np.testing.assert_allclose(table.loc[name], [part.uns[KEY][column] for column in table], rtol=1e-5)
    assert table.loc["one-sided", ["n_reference", "n_group"]].tolist() == [9, 0]
    assert "cannot be compared in 'one-sided'" in adata.uns[KEY]["reading"]
    assert KEY not in adata.varm
    adata.X = counts
    adata.write_h5ad(tmp_path / "a.h5ad")
    ax = sw.pl.fold_change_bias(read_h5ad(tmp_path / "a.h5ad"), show=False)
    ax.figure.draw_without_rendering()
    ends = [segment[:, 0] for lines in ax.collections[::2] for segment in lines.get_segments()]
    np.testing.assert_allclose(np.sort(ends, axis=0), np.sort(table[["low", "high"]].dropna(), axis=0))


def test_a_tuple_names_a_group_of_several_columns(adata):
    adata.obs["day"] = np.random.default_rng(0).choice([1, 2], adata.n_obs)
    sw.tl.fold_change_bias(adata, ["group", "day"], group=("group_2", 1), reference=("group_2", 2))
    assert adata.uns[KEY]["n_group"] == len(adata.obs.query("group == 'group_2' and day == 1"))


def test_unequal_depth_is_mentioned(adata):
    assert "as deep" not in sw.tl.fold_change_bias(adata, "group", copy=True).uns[KEY]["reading"]
    adata.X = adata.X.toarray()
    rows = (adata.obs["group"] == "group_1").to_numpy()
    adata.X[rows] = np.random.default_rng(0).binomial(adata.X[rows].astype(int), 0.3)
    sw.tl.fold_change_bias(adata, "group")
    assert adata.uns[KEY]["depth_ratio"] == pytest.approx(0.3, rel=0.2)
    assert "as deep" in adata.uns[KEY]["reading"]


def test_no_shift_is_stated_where_every_gene_changes():
    adata = sw.datasets.simulate(400, 300, groups=2, changed=1, up=0.5, log2_fold_change=2, log2_fold_change_sd=2)
    adata.obs["type"] = np.repeat(["a", "b"], 200)
    for by in ("type", None):
        sw.tl.fold_change_bias(adata, "group", by=by)
        assert adata.uns[KEY]["reading"].startswith("No set of features stands out")


def test_the_genes_named_change_sign():
    adata = sw.datasets.simulate(400, 500, groups=2)
    sw.tl.fold_change_bias(adata, "group")
    named = adata.varm[KEY].loc[[text.get_text() for text in sw.pl.fold_change_bias(adata, show=False).texts]]
    assert len(named) == 8
    assert (named["log2_fold_change"] * named["log2_fold_change_total"] < 0).all()


def test_the_worked_example_of_theorem_1_3():
    """Kumar et al. 2018, supplement, section 1: five genes, and a new one that takes 5% of the control's total."""
    q, novel = np.array([0.25, 0.25, 0.1, 0.1, 0.3]), 0.05
    solution = 1 - novel / ((len(q) - 1) * q)
    system = np.outer(1 / (1 - q), q) * (1 - np.eye(len(q)))
    np.testing.assert_allclose(solution, np.linalg.solve(system, 1 - novel / (1 - q)))
    np.testing.assert_allclose(solution, [0.95, 0.95, 0.88, 0.88, 0.96], atol=0.0051)

    def apparent_change(unchanged, others):
        changes = np.where(np.arange(len(q)) == unchanged, 1, others)
        counts = np.rint(1.2e6 * np.array([[*q, 0], [*(q * changes), novel]]))
        adata = AnnData(counts, obs={"side": ["control", "treated"]})
        sw.tl.fold_change_bias(adata, "side")
        return adata.varm[KEY]["log2_fold_change_total"].iloc[unchanged]

    for gene in range(len(q)):
        assert apparent_change(gene, solution) == pytest.approx(0, abs=1e-12)
        assert apparent_change(gene, 1) == pytest.approx(-np.log2(1 + novel))  # Lemma 1.1
