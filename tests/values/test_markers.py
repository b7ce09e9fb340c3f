"""`tl.markers`, against statistics of counts that were really thinned."""

import anndata as ad
import dask.array as da
import numpy as np
import pandas as pd
import pytest
import scanpy as sc
import scipy.sparse as sp
from helpers import dense, state
from scipy import stats
from values.thinned import expected_logs, thinned

import sc_wrench as sw
from sc_wrench._markers._compare import _two_sided

pytestmark = pytest.mark.filterwarnings("error::UserWarning", "ignore:Writing zarr v2")
KEY, FIELDS = "wrench_markers", ["scores", "pvals", "pvals_adj", "logfoldchanges", "auc"]


@pytest.fixture
def adata():
    return sw.datasets.simulate(300, 300, groups=3, depth=2000, rng=2)


def table(adata, group):
    result = adata.uns[KEY]
    ranked = pd.DataFrame({name: result[name][group] for name in FIELDS}, index=result["names"][group])
    return ranked.assign(pts=result["pts"][group], pts_rest=result["pts_rest"][group]).loc[result["pts"].index]


def markers(adata, group="group_1", groupby="group", **options):
    return table(sw.tl.markers(adata, groupby, copy=True, **options), group)


@pytest.mark.parametrize("reference", ["rest", "group_2"])
@pytest.mark.parametrize("scale", [1, 200])
def test_statistics_are_those_of_thinned_counts(reference, scale):
    adata = sw.datasets.simulate(300, 100, groups=3, depth=500 * scale, rng=2)
    counts = dense(adata.X)
    depth = counts.sum(axis=1)
    sw.pp.size_factors(adata, method="total")
    found, kept = markers(adata, reference=reference, common_depth=float(depth.min())), depth.min() / depth
    own = (adata.obs["group"] == "group_1").to_numpy()
    theirs = ~own if reference == "rest" else (adata.obs["group"] == reference).to_numpy()

    draws = np.stack([dense(thinned(counts, kept, seed)) for seed in range(30)], axis=1)
    a, b = (draws[cells].reshape(-1, adata.n_vars) for cells in (own, theirs))
    assert np.ptp(found["auc"]) > 0.4
    errors = abs(found["auc"] - stats.mannwhitneyu(a, b, method="asymptotic").statistic / len(a) / len(b))
    assert errors.quantile(0.95) < 0.02
    assert errors.max() < (0.03 if scale == 1 else 0.1)  # high counts are ranked as if they had one mode
    np.testing.assert_allclose(found[["pts", "pts_rest"]].T, [(a > 0).mean(axis=0), (b > 0).mean(axis=0)], atol=0.03)

    rates = [(counts * kept[:, None])[cells].mean(axis=0) for cells in (own, theirs)]
    common = np.minimum(*rates) > 0.5
    np.testing.assert_allclose(found["logfoldchanges"][common], np.log2(rates[0][common] / rates[1][common]), atol=0.02)

    logs = expected_logs(counts, kept)
    shrunk = found["scores"] / stats.ttest_ind(logs[own], logs[theirs], equal_var=False).statistic
    assert 0.9 < shrunk.median() < shrunk.max() < 1.001
    seen = counts[own | theirs].any(axis=0)
    np.testing.assert_allclose(found["pvals_adj"][seen], stats.false_discovery_control(found["pvals"][seen]), 1e-4)


@pytest.mark.parametrize(("freedom", "tolerance"), [(1, 1e-9), (2, 0.2), (5, 0.01), (30, 0.001), (1e5, 1e-6)])
def test_p_values_are_students(freedom, tolerance):
    t = np.linspace(-12, 12, 49)
    np.testing.assert_allclose([_two_sided(x, float(freedom)) for x in t], 2 * stats.t.sf(abs(t), freedom), tolerance)


@pytest.mark.parametrize(("share", "fold"), [(0.5, 3), (0.5, 10), (0.05, 10)])
def test_depth_alone_gives_no_markers(real_data, share, fold):
    adata = real_data("zheng2017_pbmc_facs")
    adata = adata[adata.obs["cell_type"] == "T cell"].copy()
    shallow = np.random.default_rng(0).random(adata.n_obs) < share
    adata.X, adata.obs["half"] = thinned(adata.X, np.where(shallow, 1 / fold, 1)), np.where(shallow, "shallow", "deep")
    found = markers(adata, "shallow", "half")
    assert (found["pvals_adj"] < 0.05).sum() <= 5
    expressed = found[found["pts"] + found["pts_rest"] > 0.1]
    assert expressed["logfoldchanges"].median() == pytest.approx(0, abs=0.1)
    assert expressed["auc"].mean() == pytest.approx(0.5, abs=0.005)
    assert expressed["pts"].sum() == pytest.approx(expressed["pts_rest"].sum(), rel=0.05)


def test_known_markers_whichever_type_is_shallow(real_data):
    adata, changes = real_data("baron2016_mouse1"), []
    counts = adata.X
    for shallow in ("alpha", "beta"):
        adata.X = thinned(counts, np.where(adata.obs["cell_type"] == shallow, 0.2, 1))
        sw.tl.markers(adata, "cell_type")
        for label, gene in {"alpha": "Gcg", "beta": "Ins1", "delta": "Sst", "endothelial": "Pecam1"}.items():
            assert gene in adata.uns[KEY]["names"][label][:10]
        changes.append(markers(adata, "alpha", "cell_type", reference="beta")["logfoldchanges"])
    common = counts.mean(axis=0).A1 > 1
    assert (changes[0] - changes[1])[common].median() == pytest.approx(0, abs=0.1)


def test_composition_does_not_move_unchanged_genes():
    rng = np.random.default_rng(0)
    rates = np.tile(rng.lognormal(0, 1, 500), (300, 1))
    rates[:100, :25] *= 20
    adata = ad.AnnData(rng.poisson(rates / rates.sum(axis=1, keepdims=True) * 1500))
    adata.obs["group"] = np.repeat(["rich", "plain"], [100, 200])
    found = markers(adata, "rich")
    assert found["logfoldchanges"][25:].median() == pytest.approx(0, abs=0.05)
    assert found["logfoldchanges"][:25].median() == pytest.approx(np.log2(20), abs=0.1)


def test_a_small_group_without_the_few_rich_cells_is_not_called():
    rng = np.random.default_rng(0)
    rates = np.where(rng.random((2000, 300)) < 0.03, 30, 0.02)
    adata = ad.AnnData(rng.poisson(np.column_stack([rates, np.full((2000, 20), 500)])))
    adata.obs["group"] = np.repeat(["small", "large"], [40, 1960])
    sw.pp.size_factors(adata, method="total")
    assert markers(adata, "small")["pvals_adj"].min() > 0.05


@pytest.mark.parametrize("form", ["normalized", "csc", "dense", "dask", "backed", "some groups", "no label", "empty"])
def test_other_forms_give_the_same(adata, form, tmp_path):
    sw.pp.size_factors(adata)
    expected, options = markers(adata), {}
    if form == "normalized":
        sw.pp.normalize(adata, log=True)
    elif form == "backed":
        adata.write_h5ad(tmp_path / "a.h5ad")
        adata = ad.read_h5ad(tmp_path / "a.h5ad", backed="r")
    elif form == "some groups":
        options = {"groups": ["group_1"]}
    elif form == "no label":
        adata.obs["group"] = adata.obs["group"].cat.remove_categories("group_2")
    elif form == "empty":
        adata.obs["size"] = adata.obs["wrench_size_factor"]
        adata = ad.concat([adata, ad.AnnData(adata.X[:5] * 0, adata.obs[:5].rename(index="x{}".format), adata.var)])
        options = {"size_factors": "size"}
    else:
        forms = {"csc": sp.csc_matrix, "dense": dense, "dask": lambda counts: da.from_array(dense(counts), (64, -1))}
        adata.X = forms[form](adata.X)
    sw.tl.markers(adata, "group", **options)
    np.testing.assert_allclose(table(adata, "group_1"), expected, rtol=1e-4, atol=1e-6)
    assert len(adata.uns[KEY]["names"].dtype.names) == {"some groups": 1, "no label": 2}.get(form, 3)


def test_selecting_genes_changes_no_statistic_of_those_left(adata):
    sw.pp.normalize(adata, log=True)
    expected = markers(adata, common_depth=500).drop(columns="pvals_adj")
    found = markers(adata[:, ::5].copy(), common_depth=500).drop(columns="pvals_adj")
    np.testing.assert_allclose(found, expected[::5], rtol=1e-5)


def test_fractions_next_to_whole_counts_change_little(adata):
    expected = markers(adata, size_factors="true_size_factor")
    adata.X = adata.X.astype(float) * (1 - 1e-7)
    found = markers(adata, size_factors="true_size_factor", allow_fractional=True)
    np.testing.assert_allclose(found, expected, rtol=1e-3, atol=1e-3)


def test_the_factors_that_normalize_was_given_are_used(adata):
    adata.obs["size"] = adata.obs["true_size_factor"] * np.where(adata.obs["group"] == "group_1", 2, 1)
    expected = markers(adata, size_factors="true_size_factor")["logfoldchanges"]
    sw.pp.normalize(adata, size_factors="size", log=True)
    assert (markers(adata)["logfoldchanges"] - expected).median() == pytest.approx(-1, abs=0.05)


def test_factors_of_other_counts_are_left_aside(adata):
    sw.pp.size_factors(adata)
    adata.X = thinned(adata.X, np.where(adata.obs["group"] == "group_1", 0.3, 1))
    with pytest.warns(UserWarning, match="other counts"):
        found = markers(adata)
    assert found.equals(markers(ad.AnnData(adata.X, adata.obs[["group"]], adata.var)))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("suffix", ["h5ad", "zarr"])
def test_scanpy_reads_it_after_saving(adata, suffix, tmp_path):
    labels = ["CD4+ T", "_low $", "0"]
    adata.obs["group"] = adata.obs["group"].cat.rename_categories(labels)
    sw.pp.normalize(adata, log=True)
    sw.tl.markers(adata, "group")
    expected = table(adata, labels[0]).sort_values("scores", ascending=False)
    getattr(adata, f"write_{suffix}")(tmp_path / f"a.{suffix}")
    adata = getattr(ad, f"read_{suffix}")(tmp_path / f"a.{suffix}")
    found = sc.get.rank_genes_groups_df(adata, labels[0], key=KEY)
    assert found["names"][:20].tolist() == expected.index[:20].tolist()
    np.testing.assert_array_equal(found["pct_nz_group"][:20], expected["pts"][:20])
    sc.tl.filter_rank_genes_groups(adata, key=KEY)
    options = {"n_genes": 2, "values_to_plot": "logfoldchanges", "dendrogram": False, "return_fig": True}
    assert sc.pl.rank_genes_groups_dotplot(adata, key=KEY, **options).dot_color_df.shape == (3, 6)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("suffix", ["h5ad", "zarr"])
def test_a_label_with_a_slash_can_be_saved(adata, suffix, tmp_path):
    expected = markers(adata)
    adata.obs["group"] = adata.obs["group"].cat.rename_categories({"group_1": "CD4/CD8"})
    sw.tl.markers(adata, "group")
    getattr(adata, f"write_{suffix}")(tmp_path / f"a.{suffix}")
    adata = getattr(ad, f"read_{suffix}")(tmp_path / f"a.{suffix}")
    names = sc.get.rank_genes_groups_df(adata, "CD4/CD8", key=KEY)["names"]
    np.testing.assert_array_equal(adata.uns[KEY]["pct_nz_group"]["CD4/CD8"], expected["pts"][names])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"groupby": "one"}, "only one group"),
        ({"groupby": "lone"}, "'alone' or the reference lacks"),
        ({"groupby": ["group", "one"]}, "one column"),
        ({"groups": ["T"]}, "no group 'T'"),
        ({"groups": "group_0", "reference": "group_0"}, "no group but"),
        ({"common_depth": 1e9}, "half of the common depth"),
        ({"layer": "logs"}, "not raw counts"),
    ],
)
def test_refusals(adata, arguments, message):
    adata.obs["one"], adata.obs["lone"] = "all", ["alone", *adata.obs["group"][1:]]
    adata.layers["logs"] = adata.X.log1p()
    before = state(adata)
    with pytest.raises((ValueError, KeyError, TypeError), match=message):
        sw.tl.markers(adata, **{"groupby": "group"} | arguments)
    assert state(adata) == before
