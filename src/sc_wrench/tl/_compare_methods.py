"""Several methods' factors for the same counts."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from .._anndata.record import storable
from .._anndata.run import Seed, run_method
from .._anndata.source import recorded_counts
from .._diagnostics.factors import label_columns, positive_depth
from .._diagnostics.results import Result
from .._diagnostics.trend import correlation, slope
from .._estimators import UnsuitableDataError, method_named
from .._report import info, some

if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence

    from anndata import AnnData


def compare_methods(
    adata: AnnData,
    groupby: str | Sequence[str] | None = None,
    *,
    methods: str | Sequence[str] = ("robust", "w2", "tmm", "deseq", "poscounts", "css"),
    options: Mapping[str, Mapping[str, Any]] | None = None,
    layer: str | None = None,
    mask_var: str | np.ndarray | None = None,
    allow_fractional: bool = False,
    key: str = "wrench",
    key_added: str = "wrench_compare_methods",
    rng: Seed = 0,
    n_jobs: int | None = None,
    copy: bool = False,
) -> AnnData | None:
    """Estimate size factors by several methods, and measure how each follows depth and how they agree.

    A method that refuses these counts is recorded with its reason, and the others carry on. Draw the result with
    :func:`sc_wrench.pl.compare_methods` and :func:`sc_wrench.pl.agreement`.

    Parameters
    ----------
    adata
        Cells or samples × genes or taxa, before or after :func:`~sc_wrench.pp.normalize`.
    groupby
        One or several columns of `obs`, for the methods that use groups. By default those of the stored factors.
    methods
        Values of `method` in :func:`~sc_wrench.pp.size_factors`.
    options
        The options of some of the methods, such as `{"deseq": {"pseudocount": 1}}`.
    key
        The `key_added` of the stored factors whose counts, genes and groups are the defaults here.
    layer, mask_var, allow_fractional, key_added, rng, n_jobs, copy
        As in :func:`~sc_wrench.tl.pseudocount_bias`.

    Returns
    -------
    The copy if `copy=True`, else None. Stores each method's size and composition factors in `obsm[key_added]`, and in
    `uns[key_added]` the tables `"methods"` and `"correlations"`, and the reasons for any `"refusals"`.
    See :doc:`/diagnostics`.

    Examples
    --------
    >>> import sc_wrench as sw
    >>> adata = sw.datasets.simulate(300, depth=100)
    >>> sw.tl.compare_methods(adata, "group", methods=["robust", "poscounts", "deseq"])
    >>> list(adata.uns["wrench_compare_methods"]["refusals"])
    ['deseq']
    """
    result = Result("compare_methods", key_added)
    result.check(adata, copy=copy)
    chosen = _with_options(methods, options or {})
    counts = recorded_counts(adata, layer, key, mask_var=mask_var, allow_fractional=allow_fractional, n_jobs=n_jobs)
    columns = label_columns(adata, groupby, key, found=False) or None
    estimates, refusals = {}, {}
    for name, given in chosen.items():
        try:
            factors = run_method(adata, counts, columns, name, given, rng)
        except UnsuitableDataError as error:
            refusals[name] = str(error)
            info(f"    {name!r} refused: {error}")
        else:
            estimates[name] = factors.size, factors.composition

    depth = positive_depth(counts)
    cells, logs = {"depth": depth}, {}
    for name, pair in estimates.items():
        size, composition = (np.where(depth > 0, values, np.nan) for values in pair)
        cells |= {f"{name}_size_factor": size, f"{name}_composition_factor": composition}
        logs[name] = np.log(composition)
    trends = [(np.nanstd(y) / np.log(2), slope(np.log(depth), y), correlation(np.log(depth), y)) for y in logs.values()]
    names = pd.Index(list(logs), dtype=object)
    summary = {
        "methods": pd.DataFrame(trends, names, ["log2_spread", "depth_slope", "depth_correlation"], dtype=float),
        "correlations": pd.DataFrame(
            [[correlation(a, b) for b in logs.values()] for a in logs.values()], names, names, dtype=float
        ),
        "refusals": refusals,
        "options": {name: storable(given) for name, given in chosen.items() if given},
    }
    return result.store(adata, cells, {"methods": list(chosen), "groupby": columns}, summary, copy=copy)


def _with_options(methods: str | Sequence[str], options: Mapping[str, Mapping[str, Any]]) -> dict[str, Mapping]:
    """Check every name and option before the first method spends any time."""
    names = [method_named(name).name for name in ([methods] if isinstance(methods, str) else methods)]
    given = {method_named(name).name: values for name, values in options.items()}
    if not names:
        raise ValueError("`methods` is empty. Name at least one method, such as 'robust'.")
    if unused := [name for name in given if name not in names]:
        raise ValueError(f"`options` are given for {some(unused)}, which `methods` does not list. Add it there.")
    for name, values in given.items():
        method_named(name).options(values)
    return {name: given.get(name, {}) for name in names}
