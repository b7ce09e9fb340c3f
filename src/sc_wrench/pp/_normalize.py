"""Estimate size factors and divide by them."""

from __future__ import annotations

import math
from numbers import Real
from typing import TYPE_CHECKING, Any

from .._anndata import slots
from .._anndata.destination import choose
from .._counts import divide_rows, is_lazy, make_room
from .._report import info
from .._threads import meanwhile
from ._size_factors import Request

if TYPE_CHECKING:
    from collections.abc import Sequence

    import numpy as np
    from anndata import AnnData

    from .._anndata.run import Seed


def normalize(
    adata: AnnData,
    groupby: str | Sequence[str] | None = None,
    *,
    covariates: str | Sequence[str] | None = None,
    method: str = "robust",
    layer: str | None = None,
    use_raw: bool = False,
    mask_var: str | np.ndarray | None = None,
    allow_fractional: bool = False,
    target_sum: float | None = None,
    out_layer: str | None = None,
    key_added: str = "wrench",
    rng: Seed = 0,
    n_jobs: int | None = None,
    copy: bool = False,
    **options: Any,
) -> AnnData | None:
    """Divide each cell by a size factor that corrects for depth and for composition.

    Use it in place of :func:`scanpy.pp.normalize_total`. The raw counts are always kept: by default the result goes
    to `X` and they move to `layers["counts"]`. On Dask input the result is lazy.

    Parameters
    ----------
    adata, groupby, covariates, method, mask_var, allow_fractional, key_added, rng, n_jobs, copy, **options
        As in :func:`~sc_wrench.pp.size_factors`. Every gene is divided, whatever `mask_var` is.
    layer
        The layer that holds raw counts, if `X` does not. The result replaces it, and the counts move to
        `layers["<layer>_counts"]`. With `layer="counts"`, the way to normalize again, the result goes to `X`. A
        second matrix of counts in one AnnData needs a `key_added` of its own.
    use_raw
        Read the counts from `.raw`, where they stay. The result goes to `X`, for the genes that `X` has.
    target_sum
        Multiply the result by the one constant at which a cell with a composition factor of 1 sums to this over the
        genes used. By default such a cell sums to the geometric mean of the depths.
    out_layer
        Write the result to this layer, and leave the counts where they are.

    Returns
    -------
    The copy if `copy=True`, else None. Stores the normalized matrix, and all that
    :func:`~sc_wrench.pp.size_factors` does.

    Examples
    --------
    >>> import sc_wrench as sw
    >>> adata = sw.datasets.simulate(600)
    >>> sw.pp.normalize(adata)
    >>> "counts" in adata.layers
    True
    >>> sw.pp.normalize(adata, "group", layer="counts", target_sum=1e4)
    """
    if target_sum is not None and not (isinstance(target_sum, Real) and 0 < target_sum < math.inf):
        raise ValueError(f"`target_sum` must be a positive number, or None; got {target_sum!r}.")
    options |= {} if covariates is None else {"covariates": covariates}
    source = slots.named(layer, use_raw)
    request = Request(groupby, method, source, mask_var, allow_fractional, key_added, rng, n_jobs, options)
    adata, counts = request.open(adata, copy=copy)
    destination = choose(adata, source, out_layer)
    matrix = slots.get(adata, source)

    def prepare() -> Any:
        destination.check(adata, fractional=allow_fractional, n_jobs=n_jobs if is_lazy(counts.matrix) else 1)
        return make_room(matrix)

    # The estimate leaves threads idle, and its errors about the values come first. Dask keeps its workers busy itself.
    with meanwhile(prepare, n_jobs if counts.in_memory else 1) as prepared:
        factors = request.estimate(adata, counts)
        room = prepared()
    scale = 1.0 if target_sum is None else target_sum / factors.typical_depth
    changes = request.changes(adata, counts, factors, destination.result, target_sum=target_sum)
    normalized = divide_rows(matrix, factors.size / scale, room=room, n_jobs=n_jobs)
    destination.add_to(changes, adata, key_added, normalized, scale)
    request.store(adata, changes)
    info(f"    normalized {slots.describe(destination.result)}; the counts are in {slots.describe(destination.counts)}")
    return adata if copy else None
