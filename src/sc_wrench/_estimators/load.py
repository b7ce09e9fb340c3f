"""Size factors from a measured load, such as cells per gram by flow cytometry or qPCR (Vandeputte et al. 2017)."""

from __future__ import annotations

import numpy as np

from .._counts import Counts
from .._labels import Groups
from ._estimate import Estimate, UnsuitableDataError


def estimate(
    counts: Counts, groups: Groups | None, rng: np.random.Generator, *, load: np.ndarray | None = None
) -> Estimate:
    """Take the reads that each sample yields for a unit of load."""
    if load is None:
        raise UnsuitableDataError("Method 'load' needs `load=`, the column of `adata.obs` with the measured loads.")
    return Estimate(counts.read_depth() / load)
