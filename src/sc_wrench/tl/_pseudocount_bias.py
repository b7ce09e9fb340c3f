"""What pseudocounts do to mean log expression, and to CLR and DESeq factors."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from .._anndata.matrices.source import recorded_counts
from .._anndata.stored import record
from .._anndata.stored.diagnosed_factors import judged_factors
from .._anndata.stored.results import Result, spread_over_genes
from .._anndata.stored.target import check_target
from .._common_depth import choose_common_depth
from .._diagnostics import log1p
from .._diagnostics.cells import positive_depth
from .._diagnostics.pairs import named_positions, pair_of
from .._diagnostics.pseudocounts import RIVALS, column_name, compare, reading

if TYPE_CHECKING:
    from collections.abc import Sequence

    from anndata import AnnData

    from .._anndata.plan import Seed

MAX_PSEUDOCOUNTS = 6


def pseudocount_bias(
    adata: AnnData,
    pseudocounts: float | Sequence[float] = (1.0, 1e-7),
    *,
    groupby: str | Sequence[str] | None = None,
    group: object = None,
    reference: object = None,
    target_sum: float | None = None,
    layer: str | None = None,
    use_raw: bool = False,
    mask_var: str | np.ndarray | None = None,
    allow_fractional: bool = False,
    key: str = "wrench",
    key_added: str = "wrench_pseudocount_bias",
    rng: Seed = 0,
    n_jobs: int | None = None,
    copy: bool = False,
) -> AnnData | None:
    """Show what a pseudocount does to these counts: that of `log1p`, and those of CLR and DESeq.

    After any normalization, `log1p` gives shallow cells lower means than deep ones. With `groupby`, this measures the
    false difference between two groups for every gene, and what `normalize(log=True)` leaves of it. CLR and DESeq
    factors with a pseudocount follow depth and zeros, not composition; that is always measured. Draw the result with
    :func:`sc_wrench.pl.pseudocount_bias`.

    Parameters
    ----------
    adata
        Cells or samples × genes or taxa, before or after :func:`~sc_wrench.pp.normalize`.
    pseudocounts
        Up to six positive numbers, each added in turn to every count for CLR and DESeq.
    groupby
        One or several columns of `obs`, between whose groups to measure the bias of `log1p`.
    group, reference
        The two groups; a tuple names one of several columns. By default those whose size factors differ most surely.
    target_sum
        The scale at which `log1p` is taken. By default that of :func:`~sc_wrench.pp.normalize`, as it was called.
    layer
        The layer that holds raw counts. By default they are found where `normalize` left them, else in `X`.
    use_raw
        Read the counts from `.raw`, over the genes that the AnnData itself has.
    mask_var, allow_fractional, rng, n_jobs, copy
        As in :func:`~sc_wrench.pp.size_factors`. The first two default to what the stored factors used.
    key
        The `key_added` of the size factors to compare with. If none are stored for these counts, the default method's
        are estimated for the comparison only.
    key_added
        The key of the result in `uns` and `obsm`.

    Returns
    -------
    The copy if `copy=True`, else None. Stores each cell's factors in `obsm[key_added]`, and in `uns[key_added]` the
    table `"methods"` of correlations and a `"reading"`. With `groupby`, also each gene's false difference in
    `varm[key_added]`, and its summary in `uns[key_added]["log1p"]`. See :doc:`/diagnostics`.

    Examples
    --------
    >>> import sc_wrench as sw
    >>> adata = sw.datasets.simulate(300)
    >>> sw.tl.pseudocount_bias(adata)
    >>> adata.uns["wrench_pseudocount_bias"]["methods"].index.tolist()
    ['robust', 'clr_1', 'deseq_1', 'clr_1e-07', 'deseq_1e-07']
    >>> sw.tl.pseudocount_bias(adata, groupby="group", target_sum=1e4)
    """
    result = Result("pseudocount_bias", key_added)
    result.check(adata, copy=copy)
    added = _read_pseudocounts(pseudocounts)
    if groupby is not None:
        Result(result.tool, key_added, "var").check(adata, copy=copy)
    elif not (group is reference is target_sum is None):
        raise ValueError("`group`, `reference` and `target_sum` are about log1p's bias between groups. Pass `groupby`.")
    check_target(target_sum, "target_sum")
    counts = recorded_counts(
        adata, layer, key, use_raw=use_raw, mask_var=mask_var, allow_fractional=allow_fractional, n_jobs=n_jobs
    )
    judged = judged_factors(adata, counts, groupby, layer=layer, use_raw=use_raw, key=key, rng=rng, unless=RIVALS)
    depth = positive_depth(counts)
    cells, methods = compare(counts, depth, judged.method, judged.size, added)
    params: dict[str, Any] = {"pseudocounts": added, "method": judged.method}
    if groupby is None:
        advice = f"{reading(methods, added)} Pass groupby to measure the bias of log1p, which this does not show."
        return result.store(adata, cells, params, {"methods": methods, "reading": advice}, copy=copy)

    filled = np.flatnonzero(depth > 0)
    groups = judged.groups.take(filled)
    by_group = log1p.depth_by_group(judged.size[filled], depth[filled], groups)
    chosen, pair = pair_of(groups, *log1p.most_unequal(by_group, *named_positions(groups, group, reference)))
    rows = filled[chosen]
    target_sum = target_sum or judged.target_sum
    size, typical = judged.size, judged.typical_depth
    common = record.under(adata, key).get("common_depth") or choose_common_depth(depth[filled], size[filled] * typical)
    genes, bias = log1p.measure(counts.take(rows), size[rows], pair, target_sum, typical, common)
    labels = pd.Categorical.from_codes(judged.groups.codes, judged.groups.names)
    params |= {"groupby": judged.groupby, "reference": pair.names[0], "group": pair.names[1]}
    summary = {
        "methods": methods,
        "log1p": bias | {"groups": by_group},
        "reading": log1p.reading(bias, pair, len(groups)),
        "methods_reading": reading(methods, added),
    }
    columns = cells | {"size_factor": np.where(depth > 0, judged.size, np.nan), "group": labels}
    return result.store(adata, columns, params, summary, copy=copy, genes=spread_over_genes(genes, counts.mask))


def _read_pseudocounts(given: Any) -> list[float]:
    values = np.ravel(given).tolist()
    if not 0 < len(values) <= MAX_PSEUDOCOUNTS or not all(
        isinstance(v, int | float) and 0 < v < math.inf for v in values
    ):
        hint = " A column of labels goes to `groupby=`." if isinstance(given, str) else ""
        raise ValueError(f"`pseudocounts` must be 1 to {MAX_PSEUDOCOUNTS} positive numbers; got {given!r}.{hint}")
    return list({column_name("", value): float(value) for value in values}.values())
