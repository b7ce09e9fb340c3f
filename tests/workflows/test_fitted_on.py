from pathlib import Path

import anndata as ad
import numpy as np
import pytest
import scipy.sparse as sp
from beyond_memory.storages import chunked
from helpers import dense, state

import sc_wrench as sw

COLUMNS = ["wrench_size_factor", "wrench_composition_factor", "wrench_depth"]


@pytest.fixture(scope="module")
def counts():
    adata = sw.datasets.simulate(600, 400, groups=3, depth=3000, n_spike_ins=10, rng=3)
    adata.obs["age"] = np.random.default_rng(0).normal(adata.obs["group"].cat.codes)
    return adata


@pytest.fixture(scope="module")
def atlas(counts):
    return sw.pp.normalize(counts, "group", covariates="age", target_sum=1e4, copy=True)


def gap(query, atlas):
    return np.abs(np.log2(query.obs[COLUMNS[0]] / atlas.obs[COLUMNS[0]][query.obs_names])).to_numpy()


@pytest.mark.parametrize("cells", [slice(1), slice(None, 150, 2)])
def test_cells_get_what_they_had_in_the_atlas(counts, atlas, cells):
    extra = counts[cells, :5].copy()
    extra.var_names = "extra_" + extra.var_names
    query = ad.concat([extra, counts[cells, ::-1]], axis=1, merge="same")
    sw.pp.normalize(query, fitted_on=atlas[500:, :10], target_sum=1e4)
    np.testing.assert_allclose(query.obs[COLUMNS], atlas.obs[COLUMNS][cells], rtol=1e-5)
    np.testing.assert_allclose(dense(query[:, atlas.var_names].X), dense(atlas[cells].X), rtol=1e-5)


def test_without_labels_and_some_genes(counts, atlas):
    query = counts[counts.obs["group"] == "group_1", np.arange(counts.n_vars) % 10 > 0].copy()
    query.obs = query.obs[[]]
    sw.pp.size_factors(query, fitted_on=atlas)
    assert np.median(gap(query, atlas)) < 0.03


def test_missing_genes_are_expected_from_the_others(counts, atlas):
    shares = dense(counts.X) / dense(counts.X).sum(axis=1, keepdims=True)
    own = (counts.obs["group"] == "group_1").to_numpy()
    markers = np.argsort(shares[~own].mean(axis=0) - shares[own].mean(axis=0))[:15]
    query = sw.pp.size_factors(counts[own, ~np.isin(np.arange(counts.n_vars), markers)], fitted_on=atlas, copy=True)
    assert np.median(gap(query, atlas)) < 0.05


def test_a_missing_label_is_guessed():
    query = sw.datasets.simulate(600, 1000, groups=24, depth=5000, rng=3)
    atlas = sw.pp.size_factors(query, "group", copy=True)
    del query.obs["group"]
    sw.pp.size_factors(query, fitted_on=atlas)
    assert gap(query, atlas).mean() < 0.1 * np.abs(atlas.uns["wrench"]["model"]["label_offsets"]).mean()


def test_a_missing_covariate_is_guessed(counts):
    query = counts.copy()
    query.obs["stage"] = stage = query.obs["group"].cat.codes.to_numpy(float)
    atlas = sw.pp.size_factors(query, covariates="stage", copy=True)
    terms = (stage - stage.mean()) * atlas.uns["wrench"]["model"]["covariate_slopes"] / np.log(2)
    del query.obs["stage"]
    sw.pp.size_factors(query, fitted_on=atlas)
    assert gap(query, atlas).mean() < 0.1 * np.abs(terms).mean()


def test_real_cells_without_labels(real_data):
    counts = real_data("kang2018_harmony")
    atlas = sw.pp.size_factors(counts[::2], "group", copy=True)
    labelled = sw.pp.size_factors(counts[1::2], fitted_on=atlas, copy=True)
    del counts.obs["group"]
    assert np.mean(gap(sw.pp.size_factors(counts[1::2], fitted_on=atlas, copy=True), labelled) < 0.03) > 0.9


@pytest.mark.filterwarnings("ignore:Variable names")
def test_repeated_names(counts):
    atlas = counts.copy()
    atlas.var_names = ["twice", "twice", *atlas.var_names[2:]]
    sw.pp.size_factors(atlas)
    assert gap(sw.pp.size_factors(atlas[:9], fitted_on=atlas, copy=True), atlas).max() < 1e-5
    assert gap(sw.pp.size_factors(atlas[:9, ::-1], fitted_on=atlas, copy=True), atlas).max() < 0.03


def test_one_pass_over_lazy_counts(counts, atlas):
    reads = []
    lazy = chunked(counts, sp.csr_matrix)
    lazy.obs["age"] = counts.obs["age"].to_numpy()
    lazy.X = lazy.X.map_blocks(lambda chunk: reads.append(1) or chunk, meta=lazy.X._meta)
    sw.pp.size_factors(lazy, fitted_on=atlas)
    assert len(reads) == np.count_nonzero(lazy.X.chunks[0])
    assert gap(lazy, atlas).max() < 1e-5


@pytest.mark.parametrize(
    ("storage", "labelled"), [("backed", False), ("zarr", True), ("lazy h5ad", True), ("lazy zarr", False)]
)
def test_the_model_survives_files(counts, storage, labelled, tmp_path):
    labels = {"groupby": "group", "covariates": "age"} if labelled else {}
    atlas = sw.pp.size_factors(counts, **labels, copy=True)
    bare = ad.AnnData(obs=atlas.obs, var=atlas.var, uns=atlas.uns)
    path = tmp_path / ("a.zarr" if "zarr" in storage else "a.h5ad")
    (bare.write_zarr if "zarr" in storage else atlas.write_h5ad)(path)
    if "lazy" in storage:
        pytest.importorskip("xarray")
        opened = ad.experimental.read_lazy(path)
    else:
        opened = ad.read_zarr(path) if storage == "zarr" else ad.read_h5ad(path, backed="r")
    query = sw.pp.size_factors(counts[:20], fitted_on=opened, copy=True)
    assert gap(query, atlas).max() < 1e-5
    query.write_h5ad(tmp_path / "query.h5ad")


@pytest.mark.parametrize("uns_merge", [None, "same", "unique", "first", "only"])
def test_concatenated_models_are_refused_and_can_be_refitted(counts, uns_merge):
    parts = [sw.pp.size_factors(part, by, copy=True) for part, by in ((counts[::2], "group"), (counts[1::2, 9:], None))]
    joined = ad.concat(parts, uns_merge=uns_merge)
    with pytest.raises(ValueError, match=r"concat|Concatenate"):
        sw.pp.size_factors(counts[:5].copy(), fitted_on=joined)
    sw.pp.size_factors(joined)
    assert gap(sw.pp.size_factors(counts[:5], fitted_on=joined, copy=True), joined).max() < 1e-5


def test_new_cells_can_join_their_atlas(counts):
    atlas = sw.pp.size_factors(counts[::2], "group", copy=True)
    query = sw.pp.size_factors(counts[1::2], fitted_on=atlas, copy=True)
    sw.pl.size_factors(query, show=False)
    joined = ad.concat([atlas, query], merge="same", uns_merge="first")
    sw.pp.normalize(joined)
    np.testing.assert_array_equal(joined.obs[COLUMNS[0]][query.obs_names], query.obs[COLUMNS[0]])


def test_errors(counts, atlas):
    query = counts[:20].copy()
    before = state(query)
    for arguments, message in (
        ({"fitted_on": counts}, "no model under"),
        ({"fitted_on": "atlas.h5ad"}, "takes an AnnData"),
        ({"fitted_on": sw.pp.size_factors(counts, method="total", copy=True)}, "'total', but no model"),
        ({"fitted_on": ad.read_h5ad(Path(__file__).parents[1] / "stored" / "0.1.0.h5ad")}, "must be refitted"),
        ({"fitted_on": atlas, "method": "tmm"}, "Leave out 'method'"),
        ({"fitted_on": atlas, "mask_var": np.arange(query.n_vars) < 40}, "Too few genes"),
    ):
        with pytest.raises((ValueError, TypeError), match=message):
            sw.pp.normalize(query, **arguments)
    assert state(query) == before
    query.var_names = "other_" + query.var_names
    with pytest.raises(ValueError, match="Too few genes in common: the counts have 0 of"):
        sw.pp.size_factors(query, fitted_on=atlas)


@pytest.mark.parametrize("names", [["leiden"], ["leiden", "batch"]])
def test_clusters_that_were_numbered_separately_are_left_aside(names):
    query = sw.datasets.simulate(600, 1000, groups=24, depth=5000, rng=3)
    codes = query.obs["group"].cat.codes
    query.obs["leiden"], query.obs["batch"] = codes.astype(str), "first"
    atlas = sw.pp.size_factors(query, names, copy=True)
    assert gap(sw.pp.size_factors(query, fitted_on=atlas, copy=True), atlas).max() < 1e-5
    query.obs["leiden"] = codes.where(codes < 6, 29 - codes).astype(str)
    insisted = sw.pp.size_factors(query, names, fitted_on=atlas, copy=True)
    with pytest.warns(UserWarning, match="numbered separately"):
        sw.pp.size_factors(query, fitted_on=atlas)
    assert gap(query, atlas).mean() < 0.1 * gap(insisted, atlas).mean()


def test_numbered_labels_that_counts_do_not_show_are_kept(counts, recwarn):
    query = counts.copy()
    query.obs["donor"] = np.minimum(np.arange(query.n_obs) % 20, 4)
    atlas = sw.pp.size_factors(query, ["group", "donor"], copy=True)
    assert gap(sw.pp.size_factors(query, fitted_on=atlas, copy=True), atlas).max() < 1e-5
    assert not recwarn


def test_groups_of_new_cells_are_compared_in_the_atlas(counts, atlas):
    with pytest.raises(ValueError, match="`fitted_on`"):
        sw.get.composition_ratio(sw.pp.size_factors(counts, fitted_on=atlas, copy=True), "group_0", "group_1")


def test_numbers_are_the_same_labels_as_floats():
    query = sw.datasets.simulate(600, 1000, groups=24, depth=500, rng=3)
    query.obs["cluster"] = query.obs["group"].cat.codes
    atlas = sw.pp.size_factors(query, "cluster", copy=True)
    query.obs["cluster"] = query.obs["cluster"].astype(float)
    assert gap(sw.pp.size_factors(query, fitted_on=atlas, copy=True), atlas).max() < 1e-5


def test_a_covariate_in_another_unit_is_refused(counts, atlas):
    query = counts[:20].copy()
    query.obs["age"] = 365 * (query.obs["age"] + 5)
    with pytest.raises(ValueError, match=r"obs\['age'\].*same unit"):
        sw.pp.normalize(query, fitted_on=atlas)


def composition(adata):
    return np.log2(adata.obs["wrench_composition_factor"])


@pytest.fixture(scope="module")
def conditions():
    """Cells of which those of the second half have a tenth of their genes five times up."""
    rng = np.random.default_rng(0)
    means = np.tile(rng.lognormal(1, 1, 600), (400, 1))
    means[200:, :60] *= 5
    adata = ad.AnnData(sp.csr_matrix(rng.poisson(means * rng.lognormal(0, 0.3, (400, 1)))))
    adata.obs["state"] = np.repeat(["rest", "active"], 200)
    return adata, np.log2(means[0].sum() / means[-1].sum())


@pytest.mark.filterwarnings("error::UserWarning")
def test_a_new_condition_gets_its_shift(conditions):
    adata, truth = conditions
    atlas = sw.pp.size_factors(adata[:100].copy(), "state", copy=True)
    alone = sw.pp.size_factors(ad.AnnData(adata.X[200:]), fitted_on=atlas, copy=True)
    assert composition(alone).mean() == pytest.approx(truth, abs=0.04)
    mixed = sw.pp.size_factors(adata, fitted_on=atlas, copy=True)
    assert gap(mixed[:100], atlas).max() < 1e-5
    assert composition(mixed)[100:200].mean() == pytest.approx(0, abs=0.02)
    assert composition(mixed)[200:].mean() == pytest.approx(truth, abs=0.04)
    atlas.uns["wrench"]["format"] = 2
    with pytest.warns(UserWarning, match="Fit them together"):
        sw.pp.size_factors(alone, fitted_on=atlas)
    assert abs(composition(alone).mean() - truth) > 0.1


def test_real_stimulated_cells_on_an_atlas_of_controls(real_data):
    counts = real_data("kang2018_harmony")
    stimulated = (counts.obs["group"] == "stim").to_numpy()
    together = composition(sw.pp.size_factors(counts, "group", copy=True))
    atlas = sw.pp.size_factors(counts[~stimulated], copy=True)
    query = sw.pp.size_factors(counts[stimulated], fitted_on=atlas, copy=True)
    assert composition(query).mean() == pytest.approx(
        together[stimulated].mean() - together[~stimulated].mean(), abs=0.1
    )


def test_genes_that_an_outer_join_padded(counts, atlas):
    lottery = np.random.default_rng(0).random(counts.n_vars)
    most, few = (ad.concat([counts[:0], counts[:200, lottery < share]], join="outer") for share in (0.7, 0.2))
    with pytest.warns(UserWarning, match="taken as not measured"):
        sw.pp.size_factors(most, fitted_on=atlas)
    assert np.median(gap(most, atlas)) < 0.05
    with pytest.raises(ValueError, match=r"Too few genes.*outer"):
        sw.pp.size_factors(few, fitted_on=atlas)
    mixed = ad.concat([counts[:200], counts[200:, lottery < 0.6]], join="outer")
    mixed.obs_names = "new_" + mixed.obs_names
    with pytest.warns(UserWarning, match="The last cells"):
        sw.pp.size_factors(mixed, fitted_on=atlas)


def test_names_that_mean_something_else(counts, atlas):
    query = counts[:100].copy()  # with the names and depths that they have in the atlas
    query.var_names = [*np.random.default_rng(0).permutation(query.var_names[:400]), *query.var_names[400:]]
    with pytest.raises(ValueError, match="names mean something else"):
        sw.pp.size_factors(query, fitted_on=atlas)


def test_real_mouse_pancreas_is_not_human_blood(real_data):
    mouse = real_data("baron2016_mouse1")
    mouse.var_names = mouse.var_names.str.upper()
    atlas = sw.pp.size_factors(real_data("pbmc3k")[:500], copy=True)
    with pytest.warns(UserWarning, match="another species"):
        sw.pp.size_factors(mouse, fitted_on=atlas)


def test_stored_factors_inherit_the_atlas_scale(counts, atlas):
    query = sw.pp.size_factors(counts[:20], fitted_on=atlas, copy=True)
    np.testing.assert_allclose(dense(sw.pp.normalize(query, copy=True).X), dense(atlas[:20].X), rtol=1e-5)
    query.X = query.X * 2
    with pytest.raises(ValueError, match="`fitted_on=` again"):
        sw.pp.normalize(query)
