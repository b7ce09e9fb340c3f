"""Thinning, done at random or summed term by term."""

import numpy as np
import scipy.sparse as sp


def thinned(counts, kept, seed=0):
    counts = sp.csr_matrix(counts, copy=True)
    counts.data = np.random.default_rng(seed).binomial(counts.data.astype(int), kept.repeat(np.diff(counts.indptr)))
    counts.eliminate_zeros()
    return counts


def expected_logs(counts, kept):
    k, exact = np.arange(1, counts.max() + 1.0), np.minimum(kept, 2)[:, None]
    tables = np.cumsum((1 - (1 - exact) ** k) / k, axis=1) + np.log(kept[:, None] / exact)
    return np.take_along_axis(np.pad(tables, ((0, 0), (1, 0))), counts.astype(int), axis=1)
