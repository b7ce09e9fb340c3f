"""Estimate size factors and divide by them."""

from __future__ import annotations

import math
from concurrent.futures import ThreadPoolExecutor
from numbers import Real
from typing import TYPE_CHECKING, Any

from .._anndata import record, slots
from .._anndata.destination import plan
from .._counts import divide_rows, make_room
from .._report import info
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
    method: str = "robust",
    layer: str | None = None,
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
    adata, groupby, method, mask_var, allow_fractional, key_added, rng, n_jobs, copy, **options
        As in :func:`~sc_wrench.pp.size_factors`. Every gene is divided, whatever `mask_var` is.
    layer
        The layer that holds raw counts, if `X` does not. The result replaces it, and the counts move to
        `layers["<layer>_counts"]`. With `layer="counts"`, the way to normalize again, the result goes to `X`.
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
    request = Request(groupby, method, layer, mask_var, allow_fractional, key_added, rng, n_jobs, options)
    adata, counts = request.open(adata, copy=copy)
    source = slots.of_layer(layer)
    destination = plan(adata, source, counts.matrix, out_layer)
    with ThreadPoolExecutor(1) as meanwhile:
        room = meanwhile.submit(make_room, counts.matrix)
        factors = request.estimate(adata, counts)
    scale = 1.0 if target_sum is None else target_sum / factors.typical_depth
    normalized = divide_rows(counts.matrix, factors.size / scale, room=room.result(), n_jobs=n_jobs)

    request.store(adata, counts, factors, target_sum=target_sum)
    if slots.get(adata, destination.counts) is None:
        slots.put(adata, destination.counts, slots.get(adata, source))
    slots.put(adata, destination.result, normalized)
    record.store_move(adata, key_added, destination.result, destination.counts, scale)
    if destination.result == slots.X:
        adata.uns.pop("log1p", None)
    info(f"    normalized {slots.describe(destination.result)}; the counts are in {slots.describe(destination.counts)}")
    return adata if copy else None
