"""Divide by size factors, estimated or given."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import Any

import numpy as np
from anndata import AnnData

from .._anndata.matrices import slots
from .._anndata.matrices.destination import Destination, choose
from .._anndata.matrices.source import check_writable
from .._anndata.mudata import is_mudata, on_each_modality
from .._anndata.plan import Seed
from .._anndata.stored import record
from .._anndata.stored.applied_factors import (
    Given,
    column_factors,
    settings_to_repeat,
    waiting_factors,
    warn_of_dropped_choice,
)
from .._anndata.stored.target import Target
from .._counts import Room, divide_rows, is_lazy, make_room
from .._estimators import DEFAULT_METHOD, MethodName
from .._report import info, some
from .._threads import meanwhile
from ._request import Request


def normalize(
    adata: AnnData,
    groupby: str | Sequence[str] | None = None,
    *,
    log: bool = False,
    covariates: str | Sequence[str] | None = None,
    method: MethodName | None = None,
    fitted_on: AnnData | None = None,
    size_factors: str | None = None,
    layer: str | None = None,
    use_raw: bool = False,
    mask_var: str | np.ndarray | None = None,
    allow_fractional: bool = False,
    target_sum: float | None = None,
    common_depth: float | None = None,
    out_layer: str | None = None,
    key_added: str = "wrench",
    rng: Seed = 0,
    n_jobs: int | None = None,
    copy: bool = False,
    **options: Any,
) -> AnnData | None:
    """Correct each cell for depth and for composition, and with `log=True` take logarithms that are fair to depth.

    Use it in place of :func:`scanpy.pp.normalize_total` and, with `log=True`, of :func:`scanpy.pp.log1p` too. The raw
    counts are always kept: by default the result goes to `X` and they move to `layers["counts"]`. Zero stays zero and
    sparse stays sparse. On Dask input the result is lazy.

    If :func:`~sc_wrench.pp.size_factors` has stored factors for these counts, and no argument here says how to
    estimate, those are applied. If the counts have changed, they are estimated again in the same way. Pass
    `method="robust"` to estimate afresh. Antibodies and other modalities are normalized by factors of their own, in an
    AnnData or a MuData.

    Parameters
    ----------
    adata, groupby, covariates, method, fitted_on, mask_var, allow_fractional, key_added, rng, n_jobs, copy, **options
        As in :func:`~sc_wrench.pp.size_factors`. Every gene is normalized, whatever `mask_var` is. With `fitted_on`,
        the atlas's `target_sum` or `common_depth` holds unless another is given.
    log
        Give each count the natural logarithm that it is expected to have at a depth common to all cells. Unlike that
        of `log1p`, its mean is the same in shallow and deep cells. See :doc:`/depth-methods`. Otherwise the counts are
        divided by the size factors.
    size_factors
        A positive column of `obs` to divide by as it is, such as scran's factors or cell area. Nothing is estimated,
        and no column is written. Call once for each layer that shares the factors.
    layer
        The layer that holds raw counts, if `X` does not. The result replaces it, and the counts move to
        `layers["<layer>_counts"]`. With `layer="counts"`, the way to normalize again, the result goes to `X`. A
        second matrix of counts in one AnnData needs a `key_added` of its own, or `size_factors`.
    use_raw
        Read the counts from `.raw`. For the genes that `X` has, the result goes to `X` and the counts to
        `layers["counts"]` too, or to `layers["raw_counts"]` if that holds others.
    target_sum
        Without `log`, multiply the result by the one constant at which a cell with a composition factor of 1 sums to
        this over the genes used. By default such a cell sums to the geometric mean of the depths. For CellTypist use
        :func:`scanpy.pp.normalize_total`, since it needs every cell to sum to 10,000: see :doc:`/single-cells`.
    common_depth
        With `log`, the number of counts that every cell is brought to. By default a little under that of the
        shallowest cells, empty droplets aside. Cells with less than half of it come out too low. Other
        modalities of the same AnnData choose their own.
    out_layer
        Write the result to this layer, and leave the counts where they are.

    Returns
    -------
    The copy if `copy=True`, else None. Stores the normalized matrix, and all that
    :func:`~sc_wrench.pp.size_factors` does. With `log`, also `uns["wrench"]["common_depth"]` and, if the result is in
    `X`, scanpy's `uns["log1p"]`.

    Examples
    --------
    >>> import sc_wrench as sw
    >>> adata = sw.datasets.simulate(600)
    >>> sw.pp.normalize(adata, log=True)
    >>> "counts" in adata.layers
    True
    >>> sw.pp.normalize(adata, "group", layer="counts", target_sum=1e4)
    """
    target = Target(log, target_sum, common_depth)
    options |= {} if covariates is None else {"covariates": covariates}
    settings = {"groupby": groupby, "method": method, "fitted_on": fitted_on, "mask_var": mask_var}
    if is_mudata(adata):
        arguments = {**settings, **asdict(target), "size_factors": size_factors, "layer": layer, "use_raw": use_raw}
        arguments |= {"allow_fractional": allow_fractional, "out_layer": out_layer, "key_added": key_added}
        return on_each_modality(normalize, adata, {**arguments, "rng": rng, "n_jobs": n_jobs, **options}, copy=copy)
    source = slots.named(layer, use_raw)
    chosen = method or DEFAULT_METHOD.name
    request = Request(groupby, chosen, fitted_on, source, mask_var, allow_fractional, key_added, rng, n_jobs, options)
    for_estimating = [
        *(name for name, value in {**settings, "rng": rng or None}.items() if value is not None),
        *options,
    ]
    if size_factors is not None and for_estimating:
        raise TypeError(f"With `size_factors` nothing is estimated. Leave out {some(for_estimating)}.")
    check_writable(adata, key_added, record.SIZE_FACTORS, copy=copy)
    adata, given = adata.copy() if copy else adata, None
    if size_factors is not None:
        given = column_factors(adata, source, size_factors, key_added, fractional=allow_fractional, n_jobs=n_jobs)
    elif for_estimating:
        if fitted_on is None:
            warn_of_dropped_choice(adata, key_added, method=method, mask_var=mask_var)
    elif (given := waiting_factors(adata, source, key_added, fractional=allow_fractional, n_jobs=n_jobs)) is None:
        request = replace(request, **settings_to_repeat(adata, source, key_added))
    if given is None:
        destination = _estimate_and_divide(adata, request, out_layer, target)
    else:
        destination = _divide(adata, request, given, out_layer, target)
    info(f"    normalized {slots.describe(destination.result)}; the counts are in {slots.describe(destination.counts)}")
    return adata if copy else None


def _estimate_and_divide(adata: AnnData, request: Request, out_layer: str | None, target: Target) -> Destination:
    plan, n_jobs = request.plan(adata), request.n_jobs
    destination = choose(adata, request.source, out_layer)
    matrix = slots.get(adata, request.source)

    def prepare() -> Room | None:
        destination.check(adata, fractional=request.allow_fractional, n_jobs=n_jobs if is_lazy(matrix) else 1)
        return make_room(matrix)

    # The estimate leaves threads idle, and its errors about the values come first. Dask keeps its workers busy itself.
    with meanwhile(prepare, n_jobs if plan.counts.in_memory else 1) as prepared:
        factors = request.estimate(adata, plan)
        room = prepared()
    given = request.given(adata, plan, factors, destination.result, target_sum=target.target_sum)
    others = request.other_modalities(adata, given, destination.result)
    _add_result(adata, given, others, destination, target, room, n_jobs)
    request.store(adata, given.changes)
    return destination


def _divide(adata: AnnData, request: Request, given: Given, out_layer: str | None, target: Target) -> Destination:
    info(f"dividing by obs[{given.column!r}]")
    destination = choose(adata, request.source, out_layer)
    destination.check(adata, fractional=given.fractional, n_jobs=request.n_jobs)
    others = request.other_modalities(adata, given, destination.result, reuse=True)
    _add_result(adata, given, others, destination, target, None, request.n_jobs)
    given.changes.store(adata)
    return destination


def _add_result(
    adata: AnnData,
    given: Given,
    others: Sequence[Given],
    destination: Destination,
    target: Target,
    room: Room | None,
    n_jobs: int | None,
) -> None:
    if target.log and given.fractional:
        destination.check_not_logged(adata)
    divisors, recorded = given.divisors(target)
    apart: list[Any] = []
    for other in others:
        own, scale = other.divisors(replace(target, common_depth=None))  # a depth is chosen for the genes
        other.changes.uns[other.key] |= scale
        given.changes.include(other.changes)
        apart.append((other.used, own))
    matrix = slots.get(adata, destination.source)
    normalized = divide_rows(matrix, divisors, apart=apart, log=target.log, room=room, n_jobs=n_jobs)
    destination.add_to(given.changes, adata, given.key, normalized, recorded)
