import anndata as ad
import numpy as np
import pandas as pd
import pytest

import sc_wrench as sw


def cells(**obs):
    table = pd.DataFrame(obs)
    return ad.AnnData(np.zeros((len(table), 1)), obs=table.rename(index=str))


@pytest.fixture
def atlas():
    rng = np.random.default_rng(0)
    sample, kind = rng.integers(6, size=3000), rng.integers(4, size=3000)
    return cells(
        sample=pd.Categorical(sample, categories=range(7)),
        age=np.array([30, 40, np.nan, 60, 70, 80])[sample],
        site=pd.Categorical(np.array(list("aabbcc"))[sample], categories=list("cbaz")),
        lineage=np.array(["T", "T", "B", "B"])[kind],
        type=np.array(["CD4/8", "Treg", "naive", "memory"])[kind],
        umis=rng.poisson(1000, 3000),
        late=np.arange(3000) == 2500,
    )


def test_counts_are_a_cross_tabulation(atlas):
    result = sw.pp.composition(atlas, "sample", ["lineage", "type"])
    expected = pd.crosstab(atlas.obs["sample"].astype(str), atlas.obs["type"])
    np.testing.assert_array_equal(result.X, expected.loc[result.obs_names, result.var_names])
    assert result.var["lineage"].to_dict() == {"memory": "B", "naive": "B", "CD4/8": "T", "Treg": "T"}
    assert list(result.obs) == ["sample", "age", "site", "n_cells"]
    np.testing.assert_array_equal(result.obs["age"], [30, 40, np.nan, 60, 70, 80])
    np.testing.assert_array_equal(result.obs["n_cells"], result.X.sum(axis=1))
    assert list(result.obs["site"].cat.categories) == list("cba")


def test_gaps_and_recurring_names_lose_no_cell(tmp_path):
    adata = cells(
        sample=list("aaabbb"), lineage=["T", "T", "B", "NK", None, "T"], type=["naive", None, "naive", "", None, "CD8"]
    )
    with pytest.warns(UserWarning, match="1 cell with no label"):
        result = sw.pp.composition(adata, "sample", ["lineage", "type"])
    assert result.var_names.tolist() == ["B, naive", "NK", "CD8", "T, naive", "T (unspecified)", "unlabelled"]
    np.testing.assert_array_equal(result.X, [[1, 0, 0, 1, 1, 0], [0, 1, 1, 0, 0, 1]])
    result.write_h5ad(tmp_path / "result.h5ad")
    assert ad.read_h5ad(tmp_path / "result.h5ad").var["type"].isna().sum() == 3


@pytest.mark.parametrize("read", [lambda file: ad.read_h5ad(file, backed="r"), ad.experimental.read_lazy])
def test_data_on_disk(atlas, tmp_path, read):
    atlas.write_h5ad(tmp_path / "atlas.h5ad")
    result, expected = (sw.pp.composition(data, "sample", "type") for data in (read(tmp_path / "atlas.h5ad"), atlas))
    pd.testing.assert_frame_equal(result.to_df(), expected.to_df())
    assert set(result.obs) == set(expected.obs)


def test_bad_input(atlas):
    with pytest.raises(KeyError, match="'kind' is not a column"):
        sw.pp.composition(atlas, "sample", ["kind"])
    with pytest.raises(ValueError, match="has no label"):
        sw.pp.composition(atlas, "age", "type")
    with pytest.raises(ValueError, match="holds measurements"):
        sw.pp.composition(cells(sample=["a", "b"], score=[0.5, 0.2]), "sample", "score")
    with pytest.warns(UserWarning, match="coarsest to the finest"):
        sw.pp.composition(atlas, "sample", ["type", "lineage"])
