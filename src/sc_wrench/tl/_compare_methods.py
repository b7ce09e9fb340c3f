"""Several methods' factors for the same counts."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from copy import deepcopy
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from .._anndata.matrices.source import recorded_counts
from .._anndata.plan import READERS, Plan, Seed
from .._anndata.stored.diagnosed_factors import groups_of, label_columns
from .._anndata.stored.record import storable
from .._anndata.stored.results import Result
from .._counts import Counts
from .._counts._shared import share_passes
from .._diagnostics.cells import positive_depth
from .._diagnostics.methods import cells_to_halve, halving_shifts, reading, tables
from .._estimators import DEFAULT_METHOD, Factors, MethodName, UnsuitableDataError, method_named
from .._report import info, some


def compare_methods(
    adata: AnnData,
    groupby: str | Sequence[str] | None = None,
    *,
    methods: MethodName | Sequence[MethodName] = ("robust", "pooling", "w2", "tmm", "deseq", "poscounts", "css"),
    options: Mapping[str, Mapping[str, Any]] | None = None,
    layer: str | None = None,
    use_raw: bool = False,
    mask_var: str | np.ndarray | None = None,
    allow_fractional: bool = False,
    key: str = "wrench",
    key_added: str = "wrench_compare_methods",
    rng: Seed = 0,
    n_jobs: int | None = None,
    copy: bool = False,
) -> AnnData | None:
    """Estimate size factors by several methods, and test each on these counts.

    Each method is also run on some cells beside copies with half their reads. If the copies get other composition
    factors, the method mistakes depth for composition here. A method that refuses these counts is recorded
    with its reason, and the others carry on. Draw the result with
    :func:`sc_wrench.pl.compare_methods` and :func:`sc_wrench.pl.agreement`.

    Parameters
    ----------
    adata
        Cells or samples × genes or taxa, before or after :func:`~sc_wrench.pp.normalize`.
    groupby
        One or several columns of `obs`, for the methods that use groups. By default those of the stored factors.
        Cells without a label form one group.
    methods : str | Sequence[str]
        Values of `method` in :func:`~sc_wrench.pp.size_factors`.
    options
        The options of some of the methods, such as `{"deseq": {"pseudocount": 1}}`: see :ref:`method-options`.
    key
        The `key_added` of the stored factors whose counts, genes and groups are the defaults here.
    layer, use_raw, mask_var, allow_fractional, key_added, rng, n_jobs, copy
        As in :func:`~sc_wrench.tl.pseudocount_bias`.

    Returns
    -------
    The copy if `copy=True`, else None. Stores each method's size and composition factors in `obsm[key_added]`, and in
    `uns[key_added]` the tables `"methods"`, `"groups"` and `"correlations"`, any `"refusals"`, and a `"reading"`.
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
    counts = recorded_counts(
        adata, layer, key, use_raw=use_raw, mask_var=mask_var, allow_fractional=allow_fractional, n_jobs=n_jobs
    )
    columns = label_columns(adata, groupby, key, found=False) or None
    groups, generator = groups_of(adata, columns or ()), np.random.default_rng(rng)
    halved = cells_to_halve(counts.n_cells, deepcopy(generator))

    def attempt(name: str, counts: Counts) -> Factors | str:
        method = replace(method_named(name), admits_missing_labels=True)  # all get the same groups
        try:
            return Plan(method, counts, columns, chosen[name]).run(adata, deepcopy(generator))
        except UnsuitableDataError as error:
            return str(error)

    steps: list[Callable[[Counts], Any]] = [positive_depth, lambda counts: counts.take(halved).load()]
    steps += [partial(attempt, name) for name in chosen]
    depth, sample, *outcomes = share_passes(counts, steps)
    refusals = {name: why for name, why in zip(chosen, outcomes, strict=True) if isinstance(why, str)}
    estimates = {name: factors for name, factors in zip(chosen, outcomes, strict=True) if name not in refusals}
    for name, why in refusals.items():
        info(f"    {name!r} refused: {why}")

    # Copies of cells have no annotations, and a method that cannot do without them refuses.
    repeatable = {name: {k: v for k, v in chosen[name].items() if k not in READERS} for name in estimates}
    halving = halving_shifts(sample, groups.take(halved) if columns else None, repeatable, generator)
    if DEFAULT_METHOD.name in estimates:
        groups = estimates[DEFAULT_METHOD.name].found_groups or groups
    cells = {"depth": depth, "group": pd.Categorical.from_codes(groups.codes, groups.names)}
    for name, factors in estimates.items():
        cells[f"{name}_size_factor"] = np.where(depth > 0, factors.size, np.nan)
        cells[f"{name}_composition_factor"] = np.where(depth > 0, factors.composition, np.nan)
    found = tables({name: factors.composition for name, factors in estimates.items()}, depth, groups, halving)
    summary = {
        **found,
        "refusals": refusals,
        "options": {name: storable(given) for name, given in chosen.items() if given},
        "reading": reading(found["methods"], found["groups"], list(refusals)),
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
