"""The shift that total-count normalization adds to every log fold change (Kumar et al. 2018, supplement, section 1)."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from .._anndata.run import Seed, run_method
from .._anndata.source import recorded_counts
from .._counts import gene_totals
from .._diagnostics.factors import DEFAULT, groups_of, label_columns
from .._diagnostics.results import Result
from .._diagnostics.trend import NORMAL_QUANTILE
from .._estimators import fit, method_named
from .._estimators.robust import between
from .._labels import Groups, position_of
from .._report import some

if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence

    from anndata import AnnData

REST = "rest"
WIDE_INTERVAL = 0.5  # in log2
GENE_COLUMNS = "counts", "counts_per_million", "log2_fold_change_total", "log2_fold_change"


def fold_change_bias(
    adata: AnnData,
    groupby: str | Sequence[str] | None = None,
    *,
    group: str | int | None = None,
    reference: str | int | None = None,
    layer: str | None = None,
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
        largest groups, of which the first in order is the reference.
    key
        The `key_added` of the stored factors whose counts, genes and groups are the defaults here.
    key_added
        The key of the result in `uns` and `varm`.
    layer, mask_var, allow_fractional, rng, n_jobs, copy
        As in :func:`~sc_wrench.tl.pseudocount_bias`.

    Returns
    -------
    The copy if `copy=True`, else None. Stores each gene's log2 fold change under both normalizations in
    `varm[key_added]`, and in `uns[key_added]` the log2 `"shift"`, its 95% interval from `"low"` to `"high"`, and a
    `"reading"`. See :doc:`/diagnostics`.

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
    counts = recorded_counts(adata, layer, key, mask_var=mask_var, allow_fractional=allow_fractional, n_jobs=n_jobs)
    columns = label_columns(adata, groupby, key)
    groups = groups_of(adata, columns)
    if not columns:
        groups = run_method(adata, counts, None, DEFAULT, {}, rng).found_groups or groups
    cells, pair = _pair(groups, group, reference)
    counts = counts.take(cells)
    sums = gene_totals(counts, pair)
    totals = sums.sum(axis=1)
    if not totals.all():
        raise ValueError(f"Group {some(pair.names[totals == 0])} has no count in the genes used. Choose another.")
    method = method_named(DEFAULT)
    factors = fit(counts, pair, method, {}, np.random.default_rng(rng))

    # Fold changes of pooled counts differ between any two normalizations by one constant, whatever the gene.
    composition = np.bincount(pair.codes, factors.size * (factors.depth > 0)) / totals
    shift = float(np.log2(composition[1] / composition[0]))
    margin = float(NORMAL_QUANTILE * between(factors.details["errors"], 0, 1) / np.log(2))
    unchanged_share = float(factors.per_group["unchanged_share"].mean())
    shares = np.where(sums.all(axis=0), sums / totals[:, None], np.nan)
    apparent = np.log2(shares[1] / shares[0])
    genes = {name: np.full(adata.n_vars, np.nan) for name in GENE_COLUMNS}
    for name, values in zip(
        genes, (sums.sum(axis=0), 1e6 * np.sqrt(shares.prod(axis=0)), apparent, apparent - shift), strict=True
    ):
        genes[name][counts.mask] = values
    summary = {"shift": shift, "low": shift - margin, "high": shift + margin}
    params = {"groupby": columns or None, "reference": pair.names[0], "group": pair.names[1]}
    support = {"n_reference": int(pair.sizes[0]), "n_group": int(pair.sizes[1]), "unchanged_share": unchanged_share}
    return result.store(adata, genes, params, {**summary, **support, "reading": _reading(summary, pair)}, copy=copy)


def _pair(groups: Groups, group: Any, reference: Any) -> tuple[np.ndarray, Groups]:
    """Return a mask of the cells to compare, and their groups with the reference first."""
    if len(groups) < 2:
        raise ValueError("All cells are in one group. Pass a `groupby` that names a column with two labels or more.")
    pooled = reference == REST and REST not in groups.names
    top, bottom = _position(groups, group), None if pooled else _position(groups, reference)
    if top is not None and top == bottom:
        raise ValueError(f"`group` and `reference` are both {group!r}. Name two different groups.")
    largest = [int(at) for at in np.argsort(-groups.sizes, kind="stable")[:3] if at not in (top, bottom)]
    if top is None and bottom is None and not pooled:
        bottom, top = sorted(largest[:2])
    top = largest[0] if top is None else top
    if pooled:
        cells, name = np.ones(len(groups.codes), bool), REST
    else:
        bottom = largest[0] if bottom is None else bottom
        cells, name = np.isin(groups.codes, (top, bottom)), groups.names[bottom]
    return cells, Groups(
        (groups.codes[cells] == top).astype(np.int64), pd.Index([name, groups.names[top]], dtype=object)
    )


def _position(groups: Groups, label: Any) -> int | None:
    return None if label is None else position_of(groups.names, label)


def _reading(interval: Mapping[str, float], pair: Groups) -> str:
    reference, group = map(repr, pair.names)
    shift, low, high = interval.values()
    if not np.isfinite(high):
        return f"{group} and {reference} share too few genes for the shift between them to be estimated."
    found = (
        f"Total-count normalization shifts every log2 fold change of {group} over {reference} by {shift:+z.2f} "
        f"(95% interval {low:+z.2f} to {high:+z.2f})"
    )
    if low <= 0 <= high and high - low > WIDE_INTERVAL:
        return f"{found}. These groups show no clear set of unchanged genes, so even the direction is uncertain."
    if low <= 0 <= high:
        return f"{found}, which cannot be told from no shift."
    direction = "higher" if shift > 0 else "lower"
    return f"{found}: an unchanged gene appears {2 ** abs(shift):.2f} times {direction} in {group}."
