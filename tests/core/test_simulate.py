import numpy as np
import pytest
from helpers import dense
from scipy import stats

import sc_wrench as sw


def test_without_noise_the_reads_are_multinomial():
    adata = sw.datasets.simulate(400, 50, groups=2, noise=0, depth=20_000, depth_spread=0, n_spike_ins=5)
    counts = dense(adata.X)
    assert (counts.sum(axis=1) == 20_000).all()
    for name, change in adata.varm["true_log2_fold_change"].items():
        abundance = (adata.var["true_proportion"] * 2**change).to_numpy()
        observed = counts[adata.obs["group"] == name].sum(axis=0, dtype=np.float64)
        assert stats.chisquare(observed, observed.sum() * abundance / abundance.sum()).pvalue > 1e-3


def test_true_factors_undo_the_bias_and_noise_has_the_stated_size():
    adata = sw.datasets.simulate(600, groups=2, proportions=np.ones(100), depth=1e5, noise=0.3, n_spike_ins=3)
    ratios = dense(adata.X) / adata.obs["true_size_factor"].to_numpy()[:, None]
    ratios /= 2 ** adata.varm["true_log2_fold_change"].to_numpy().T[adata.obs["group"].cat.codes]
    genes, spikes = ratios[:, :100], ratios[:, 100:].sum(axis=1)
    assert genes[::2].mean() == pytest.approx(genes[1::2].mean(), rel=0.01)
    assert genes.std() / genes.mean() == pytest.approx(0.3, rel=0.05)
    assert spikes.std() / spikes.mean() < 0.03


def test_the_seed_decides():
    first, again, other = (dense(sw.datasets.simulate(30, 40, rng=seed).X) for seed in (1, 1, 2))
    np.testing.assert_array_equal(first, again)
    assert (first != other).any()


@pytest.mark.parametrize(
    "arguments",
    [{"n_cells": 0}, {"groups": 0}, {"changed": 2}, {"noise": -1}, {"proportions": [0]}, {"n_cells": 10**9}],
)
def test_impossible_requests_are_refused(arguments):
    with pytest.raises(ValueError, match=r"must|cannot|fewer"):
        sw.datasets.simulate(**arguments)
