"""Columns of `obs` that set the scale themselves: measured loads, and size factors from elsewhere."""

from __future__ import annotations

from typing import Any

import numpy as np
from anndata import AnnData

from ..._counts import Counts
from ..._labels import numbers
from ..._report import listed


def check_column_name(name: Any, argument: str) -> None:
    """Refuse values in place of their column's name."""
    if not isinstance(name, str):
        raise TypeError(f"`{argument}` takes the name of one column of `adata.obs`. Store the values there.")


def positive(adata: AnnData, counts: Counts, name: str) -> np.ndarray:
    """Read a positive number for each cell. One without counts may lack it, and then gets 1."""
    values = numbers(adata.obs, name)
    usable = np.isfinite(values) & (values > 0)
    if (bad := ~usable & (counts.read_depth() > 0)).any():
        raise ValueError(
            f"`obs[{name!r}]` is not a positive number in {listed(adata.obs_names[bad])}. Fill in the values, or "
            "remove those rows. Logarithms must be undone."
        )
    return np.where(usable, values, 1.0)


def read_load(adata: AnnData, counts: Counts, load: str) -> np.ndarray:
    """Read the measured loads."""
    check_column_name(load, "load")
    return positive(adata, counts, load)
