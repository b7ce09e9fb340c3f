"""The shift that total-count normalization adds to every log fold change."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from .._anndata.matrices.source import recorded_counts
from .._anndata.plan import Plan, Seed
from .._anndata.stored.diagnosed_factors import groups_of, label_columns
from .._anndata.stored.results import Result, spread_over_genes
from .._diagnostics.fold_changes import compare, compare_within, reading, reading_within
from .._diagnostics.pairs import largest, named_positions, pair_of
from .._estimators import DEFAULT_METHOD
from .._labels import column_names

if TYPE_CHECKING:
    from collections.abc import Sequence

    from anndata import AnnData

MAX_LEVELS = 1000


def fold_change_bias(
    adata: AnnData,
    groupby: str | Sequence[str] | None = None,
    *,
    group: object = None,
    reference: object = None,
    by: str | Sequence[str] | None = None,
    layer: str | None = None,
    use_raw: bool = False,
    mask_var: str | np.ndarray | None = None,
    allow_fractional: bool = False,
    key: str = "wrench",
    key_added: str = "wrench_fold_change_bias",
    rng: Seed = 0,
    n_jobs: int | None = None,
    copy: bool = False,
) -> AnnData | None:
    """Estimate by how much total-count normalization shifts every log fold change between two groups.

    Genes that rise in one group take reads from all others, so after division by the total an unchanged gene seems to
    fall. The default method, run on the two groups' cells alone, measures that shift. Draw the result with
    :func:`sc_wrench.pl.fold_change_bias`.

    Parameters
    ----------
    adata
        Cells or samples × genes or taxa, before or after :func:`~sc_wrench.pp.normalize`.
    groupby
        One or several columns of `obs`. By default the groups of the stored factors, else those that the default method
        finds.
    group, reference
        The numerator and the denominator of the fold changes; `reference="rest"` pools all other cells. By default the
        largest groups, of which the first in order is the reference. A tuple names a group of several columns.
    by
        One or several columns of `obs`, such as the cell type, in each of whose levels to compare the two groups.
    key
        The `key_added` of the stored factors whose counts, genes and groups are the defaults here.
    key_added
        The key of the result in `uns` and `varm`.
    layer, use_raw, mask_var, allow_fractional, rng, n_jobs, copy
        As in :func:`~sc_wrench.tl.pseudocount_bias`.

    Returns
    -------
    The copy if `copy=True`, else None. Stores each gene's log2 fold change under both normalizations in
    `varm[key_added]`, and in `uns[key_added]` the log2 `"shift"`, its 95% interval from `"low"` to `"high"`, and a
    `"reading"`. With `by`, the table `uns[key_added]["by"]` has these for each level, and `varm` has nothing.
    See :doc:`/diagnostics`.

    Examples
    --------
    >>> import sc_wrench as sw
    >>> adata = sw.datasets.simulate(600)
    >>> sw.tl.fold_change_bias(adata, "group", group="group_1", reference="group_0")
    >>> adata.uns["wrench_fold_change_bias"]["high"] < 0
    True
    """
    result = Result("fold_change_bias", key_added, "var")
    result.check(adata, copy=copy)
    counts = recorded_counts(
        adata, layer, key, use_raw=use_raw, mask_var=mask_var, allow_fractional=allow_fractional, n_jobs=n_jobs
    )
    columns = label_columns(adata, groupby, key)
    groups, within = groups_of(adata, columns), column_names(adata.obs, by, "by")
    if within and (not columns or set(columns) <= set(within)):
        raise ValueError(
            "With `by`, pass the column of the groups to compare in each level, such as 'condition', as `groupby`."
        )
    levels = groups_of(adata, within)
    if len(levels) > MAX_LEVELS:
        raise ValueError(f"`by` gives {len(levels):,} levels, over the limit of {MAX_LEVELS:,}. Use coarser labels.")
    if not columns:
        groups = Plan(DEFAULT_METHOD, counts, None).run(adata, rng).found_groups or groups
    cells, pair = pair_of(groups, *largest(groups, *named_positions(groups, group, reference)))
    params = {"groupby": columns or None, "by": within or None, "reference": pair.names[0], "group": pair.names[1]}
    counts, generator = counts.take(cells), np.random.default_rng(rng)
    if within:
        table = compare_within(counts, pair, levels.take(cells), generator)
        if table["shift"].isna().all():
            raise ValueError("No level of `by` has counts in both groups. Leave `by` out, or use coarser labels.")
        return result.store(adata, None, params, {"by": table, "reading": reading_within(table, pair)}, copy=copy)
    summary, genes = compare(counts, pair, generator)
    if not genes:
        empty = params["reference" if summary["n_group"] else "group"]
        raise ValueError(f"Group {empty!r} has no count in the genes or taxa used. Choose another.")
    summary["reading"] = reading(summary, pair)
    return result.store(adata, spread_over_genes(genes, counts.mask), params, summary, copy=copy)
