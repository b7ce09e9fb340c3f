"""The simulator at the edges of its arguments. A seed's counts are fixed, since published figures rest on them."""

import zlib

import numpy as np
import pytest

import sc_wrench as sw


@pytest.mark.parametrize(("n_genes", "depth", "checksum"), [(65, 900, 476753393), (3000, 40, 1311876485)])
def test_a_seed_gives_the_counts_that_it_always_gave(n_genes, depth, checksum):
    counts = sw.datasets.simulate(40, n_genes, depth=depth, n_spike_ins=3).X
    assert counts.has_canonical_format
    assert zlib.crc32(counts.toarray().astype("<i4")) == checksum


@pytest.mark.parametrize(
    "arguments",
    [
        {"n_cells": 1e3},
        {"n_genes": 2e3},
        {"groups": 2.0},
        {"groups": ["a"]},
        {"groups": [1, np.inf]},
        {"n_spike_ins": 2.0},
        {"depth_spread": np.nan},
        {"log2_fold_change": np.inf},
    ],
)
def test_the_error_names_the_argument(arguments):
    with pytest.raises(ValueError, match=f"`{next(iter(arguments))}`"):
        sw.datasets.simulate(**arguments)


def test_noise_that_rounds_every_abundance_to_zero():
    adata = sw.datasets.simulate(200, 2, noise=50, depth=10, depth_spread=0)
    assert (adata.X.sum(axis=1) == 10).all()
    assert np.isfinite(adata.obs["true_size_factor"]).all()
