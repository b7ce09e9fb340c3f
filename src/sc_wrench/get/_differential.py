"""The result of `tl.differential` as one table."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import pandas as pd

from .._anndata.stored.comparisons import Comparisons

if TYPE_CHECKING:
    from collections.abc import Sequence

    from anndata import AnnData


def differential(
    adata: AnnData,
    group: str | int | Sequence[Any] | None = None,
    *,
    contrast: str | Sequence[str] | None = None,
    key: str = "wrench_differential",
) -> pd.DataFrame:
    """Return a row for each contrast, level of `by` and tested feature, with the smallest p-values first in each.

    Parameters
    ----------
    adata
        An AnnData after :func:`sc_wrench.tl.differential`.
    group
        One or several levels of `by`. By default all that were tested.
    contrast
        One or several names of a dict of contrasts. By default all.
    key
        The `key_added` of that call.

    Returns
    -------
    A table with these columns. Changes are in log2.

    - `feature`, then `contrast` and the `by` column if there were any.
    - `log2_fold_change`, its `standard_error`, the `normalization_error` within that, and the 95% interval from `low`
      to `high`. A test of any difference gives the range of the fitted effect, without an error.
    - `p_value`, for a change in abundance or in presence, and `adjusted_p_value`, the false discovery rate over all
      levels of `by` for that contrast.
    - `statistic`, the p-value as a signed z score, and `shrunken_log2_fold_change`, both for ranking.
    - `share_present` and `share_present_reference`: the share of samples on each side that would show the feature at
      a common depth. For any difference, those of the highest and the lowest group.
    - `mean_abundance`, in normalized counts.
    - `log2_fold_change_total` and `adjusted_p_value_total`, which library size alone would give.

    Examples
    --------
    >>> import sc_wrench as sw
    >>> adata = sw.datasets.simulate(12, 500, groups=2, depth=50_000)
    >>> sw.tl.differential(adata, "~ group", ("group", "group_1", "group_0"))
    >>> called = sw.get.differential(adata).query("adjusted_p_value < 0.1")
    """
    stored = Comparisons.read(adata, key)
    rows = stored.chosen(group, contrast)
    parts = [stored.table(name) for name in rows.index]
    table = pd.concat(parts, ignore_index=True)
    labels = {"level": stored.params.get("by"), "contrast": "contrast" if rows["contrast"].any() else None}
    for source, name in labels.items():
        if name is not None:
            values = pd.Categorical(rows[source], rows[source].unique()).repeat([len(part) for part in parts])
            is_taken = name in table or (source, name) == ("level", labels["contrast"])
            table.insert(1, f"{name}_level" if is_taken else name, values)
    return table
