"""Read the measurements along which the default corrects composition."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pandas as pd
from anndata import AnnData

from ..._counts import Counts
from ..._labels import column_names, numbers
from ..._report import listed

MAX_COVARIATES = 100
MAX_DEVIATIONS = 30  # standard deviations; a slope fitted to a sample of the cells does not reach that far


def read_covariates(adata: AnnData, counts: Counts, covariates: str | Sequence[str] | None) -> pd.DataFrame | None:
    """Turn the names of columns of `obs` into a table of finite numbers."""
    if not (names := column_names(adata.obs, covariates, "covariates")):
        return None
    if len(names) > MAX_COVARIATES:
        raise ValueError(f"There are {len(names):,} `covariates`; the limit is {MAX_COVARIATES}. Pass fewer.")
    return pd.DataFrame({name: _finite(adata, name) for name in names})


def _finite(adata: AnnData, name: str) -> np.ndarray:
    try:
        values = numbers(adata.obs, name)
    except TypeError as error:
        raise TypeError(f"{error} Pass labels as `groupby`, not as `covariates`.") from None
    if (bad := ~np.isfinite(values)).any():
        raise ValueError(
            f"`obs[{name!r}]` is missing or infinite for {listed(adata.obs_names[bad])}. Fill in the values, or "
            "remove those rows."
        )
    if (far := abs(values - values.mean()) > MAX_DEVIATIONS * values.std() + 1e-9 * abs(values)).any():
        raise ValueError(
            f"`obs[{name!r}]` is over {MAX_DEVIATIONS} standard deviations from its mean in "
            f"{listed(adata.obs_names[far])}. Correct it, or take logarithms."
        )
    return values
