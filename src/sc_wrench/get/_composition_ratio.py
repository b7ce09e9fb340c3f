"""How two groups' composition factors compare."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from .._anndata.matrices.source import check_anndata
from .._anndata.stored.factors import stored_factors
from .._diagnostics.trend import NORMAL_QUANTILE
from .._estimators.robust import between
from .._labels import in_memory, position_of

if TYPE_CHECKING:
    from anndata import AnnData


def composition_ratio(adata: AnnData, group: object, reference: object, *, key: str = "wrench") -> pd.Series:
    """Tell whether composition differs between two of the groups that the default method was given, or found.

    Parameters
    ----------
    adata
        The result of :func:`~sc_wrench.pp.size_factors` or :func:`~sc_wrench.pp.normalize`.
    group, reference
        Two rows of `uns[key]["groups"]`.
    key
        The `key_added` of that call.

    Returns
    -------
    The `ratio` of the group's composition factor to the reference's, the `standard_error` of its natural logarithm, and
    its 95% interval from `low` to `high`.

    Examples
    --------
    >>> import sc_wrench as sw
    >>> adata = sw.datasets.simulate(600)
    >>> sw.pp.size_factors(adata, "group")
    >>> bool(sw.get.composition_ratio(adata, "group_1", "group_0")["high"] < 1)
    True
    """
    check_anndata(adata)
    entry = stored_factors(adata, key).record
    if entry["params"].get("fitted_on"):
        raise ValueError(
            f"The factors under {key!r} come from `fitted_on`, and have no errors of differences. Compare the groups "
            "in that AnnData, or call `sw.pp.size_factors` on these counts with `groupby`."
        )
    if "errors" not in entry:
        raise ValueError(
            f"The factors under {key!r} are from another method than 'robust', or from release 0.1, and have no errors "
            "of differences. Call `sw.pp.size_factors` again."
        )
    table = in_memory(entry["groups"])
    top, bottom = (position_of(table.index, label) for label in (group, reference))
    ratio = table["composition_factor"].iloc[top] / table["composition_factor"].iloc[bottom]
    error = between(np.asarray(entry["errors"]), top, bottom) if top != bottom else 0.0
    margin = np.exp(NORMAL_QUANTILE * error)
    return pd.Series({"ratio": ratio, "standard_error": error, "low": ratio / margin, "high": ratio * margin})
