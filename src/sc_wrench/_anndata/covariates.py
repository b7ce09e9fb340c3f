"""Read the measurements along which the default corrects composition."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from .._labels import column_names, numbers
from .._report import counted, some

if TYPE_CHECKING:
    from collections.abc import Sequence

    from anndata import AnnData

    from .._counts import Counts

MAX_COVARIATES = 100
FARTHEST = 30  # standard deviations; a slope fitted to a sample of the cells does not reach that far


def inputs(
    adata: AnnData, counts: Counts, *, covariates: str | Sequence[str] | None = None
) -> dict[str, pd.DataFrame | None]:
    """Turn the names of columns of `obs` into a table of finite numbers whose slopes can be told apart."""
    if not (names := column_names(adata.obs, covariates, "covariates")):
        return {"covariates": None}
    if len(names) > MAX_COVARIATES:
        raise ValueError(f"There are {len(names):,} `covariates`; the limit is {MAX_COVARIATES}. Pass fewer.")
    table = pd.DataFrame({name: _finite(adata, name) for name in names})
    if constant := [name for name in names if table[name].min() == table[name].max()]:
        raise ValueError(
            f"{some(constant)} is the same in every cell, so it has no slope. Leave it out of `covariates`."
        )
    if np.linalg.eigvalsh(table.corr())[0] < 1e-9:
        raise ValueError(
            f"Among the `covariates` {some(names)}, one follows from the others, so their slopes cannot be told apart. "
            "Leave one out."
        )
    return {"covariates": table}


def _finite(adata: AnnData, name: str) -> np.ndarray:
    try:
        values = numbers(adata.obs, name)
    except TypeError as error:
        raise TypeError(f"{error} Pass labels as `groupby`, not as `covariates`.") from None
    if (bad := ~np.isfinite(values)).any():
        raise ValueError(
            f"`obs[{name!r}]` is missing or infinite for {counted(int(bad.sum()), 'cell')} "
            f"({some(adata.obs_names[bad])}). Fill in the values, or remove such cells."
        )
    if (far := abs(values - values.mean()) > FARTHEST * values.std() + 1e-9 * abs(values)).any():
        raise ValueError(
            f"`obs[{name!r}]` is over {FARTHEST} standard deviations from its mean in "
            f"{counted(int(far.sum()), 'cell')} ({some(adata.obs_names[far])}). Correct it, or take logarithms."
        )
    return values
