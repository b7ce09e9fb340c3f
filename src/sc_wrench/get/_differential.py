"""The result of `tl.differential` as one table."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from .._anndata.matrices.source import check_anndata
from .._anndata.stored import record
from .._labels import in_memory
from .._report import some

if TYPE_CHECKING:
    from collections.abc import Sequence

    from anndata import AnnData


def differential(
    adata: AnnData, group: str | int | Sequence[Any] | None = None, *, key: str = "wrench_differential"
) -> pd.DataFrame:
    """Return a row for each tested feature and level of `by`, with the smallest p-values first within each level.

    Parameters
    ----------
    adata
        An AnnData after :func:`sc_wrench.tl.differential`.
    group
        One or several levels of `by`. By default all that were tested.
    key
        The `key_added` of that call.

    Returns
    -------
    The columns `feature`, the `by` column if there was one, `log2_fold_change`, `standard_error`,
    `normalization_error` (the normalization's part in the standard error), `low` and `high` (the 95% interval),
    `p_value`, `adjusted_p_value` and `mean_abundance` (in normalized counts). `log2_fold_change_total` and
    `adjusted_p_value_total` are what library size alone would give.

    Examples
    --------
    >>> import sc_wrench as sw
    >>> adata = sw.datasets.simulate(12, 500, groups=2, depth=50_000)
    >>> sw.tl.differential(adata, "~ group", ("group", "group_1", "group_0"))
    >>> called = sw.get.differential(adata).query("adjusted_p_value < 0.1")
    """
    check_anndata(adata)
    if key not in adata.varm or record.tool_of(adata.uns.get(key)) != "differential" or "groups" not in adata.uns[key]:
        raise record.missing(key, "differential")
    stored, groups = in_memory(adata.varm[key]), in_memory(adata.uns[key]["groups"])
    chosen, by = _chosen(groups, group), adata.uns[key]["params"].get("by")
    parts = []
    for name in chosen:
        prefix = f"{groups.index.get_loc(name)}_"
        part = pd.DataFrame({c.removeprefix(prefix): stored[c].to_numpy() for c in stored if c.startswith(prefix)})
        part.insert(0, "feature", np.asarray(adata.var_names))
        part.insert(3, "normalization_error", groups.loc[name, "normalization_error"])
        parts.append(part.dropna(subset="p_value").sort_values("p_value", kind="stable"))
    table = pd.concat(parts, ignore_index=True)
    if by is not None:
        levels = pd.Categorical.from_codes(np.repeat(range(len(chosen)), [len(part) for part in parts]), chosen)
        table.insert(1, f"{by}_level" if by in table else by, levels)
    return table


def _chosen(groups: pd.DataFrame, group: Any) -> list[str]:
    tested = list(groups.index[groups["n_features"] > 0])
    names = tested if group is None else list(dict.fromkeys(map(str, np.ravel(np.asarray(group, dtype=object)))))
    for name in names or [""]:
        if name not in tested:
            cause = f"was skipped: {groups.loc[name, 'skipped']}" if name in groups.index else "is no level of `by`"
            raise KeyError(f"{name!r} {cause}. There are results for {some(tested, 20)}.")
    return names
