"""The check that new data fit a stored model."""

import numpy as np
import pandas as pd
import pytest

from sc_wrench._anndata.stored import new_data

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
RANKS = ["phylum", "class", "order", "family", "genus"]


@pytest.fixture
def shares():
    abundance = np.random.default_rng(0).lognormal(0, 2, 2000)
    return abundance / abundance.sum()


@pytest.mark.parametrize("spread", [0.2, 2])
@pytest.mark.parametrize("padded", [0, 0.1, 0.7])
def test_padding_is_told_from_absence(shares, padded, spread):
    rng = np.random.default_rng(1)
    padding = rng.random(len(shares)) < padded
    totals = rng.poisson(1e6 * shares * rng.lognormal(0, spread, len(shares))) * ~padding
    assert shares[new_data.unmeasured(shares, totals)].sum() == pytest.approx(shares[padding].sum(), abs=0.005)


@pytest.mark.parametrize("reads", [500, 1e7])
def test_names_that_mean_something_else(shares, reads):
    rng = np.random.default_rng(1)
    totals = rng.poisson(reads * shares * rng.lognormal(0, 0.7, len(shares)))
    for unit in (1, 1 / totals.sum()):
        new_data.check_meaning(shares, totals * unit, 50, "the fit")
        with pytest.raises(ValueError, match="names mean something else"):
            new_data.check_meaning(shares, rng.permutation(totals) * unit, 50, "the fit")


def test_a_bloom_is_not_refused(shares):
    totals = np.where(shares < np.quantile(shares, 0.1), 50_000, np.round(1e6 * shares))
    with pytest.warns(UserWarning, match="were rare there"):
        new_data.check_meaning(shares, totals, 50, "the fit")


def test_a_revised_taxonomy_is_no_renumbering(real_data):
    ranks = real_data("scd14_hiv").var[RANKS].astype(object)
    assert not new_data.lineages_disagree(ranks, ranks[::-1].replace({"Firmicutes": "Bacillota"}))
    assert not new_data.lineages_disagree(ranks, "x__" + ranks.dropna())
    assert new_data.lineages_disagree(ranks, ranks.sample(frac=1, random_state=0).set_axis(ranks.index))


def test_covariates_in_another_unit():
    years, rows = np.array([25, 60, 95, np.nan]), pd.Index(list("abcd"))
    new_data.check_covariate("age", years, 60, 10, rows, "the fit")
    for values in (12 * years, np.array([60, 60, 999, 60])):
        with pytest.raises(ValueError, match="same unit"):
            new_data.check_covariate("age", values, 60, 10, rows, "the fit")
    with pytest.warns(UserWarning, match="same unit"):
        new_data.check_covariate("age", years, 720, 120, rows, "the fit")
