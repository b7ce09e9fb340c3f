"""Find and open the counts of an AnnData."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np
from anndata import AnnData

from .._counts import Counts
from .._labels import column
from .._report import some
from .._threads import check_n_jobs
from . import record, slots
from .genes import genes_used


def check_anndata(adata: Any) -> None:
    """Refuse anything but an AnnData with cells and genes."""
    if hasattr(adata, "mod"):
        raise TypeError(f'Got a MuData, with modalities {some(list(adata.mod))}. Pass one, such as `mdata["rna"]`.')
    if not isinstance(adata, AnnData):
        raise TypeError(f"Expected an AnnData, got {type(adata).__name__}. Wrap counts with `anndata.AnnData(counts)`.")
    if 0 in adata.shape:
        raise ValueError(f"The AnnData has no {'genes' if adata.n_obs else 'cells'}. Check the filters applied to it.")


def check_writable(adata: Any, key: str, tool: str, *, copy: bool) -> None:
    """Refuse, before any work is done, if a result of `tool` could not be stored under `key`."""
    check_anndata(adata)
    record.check_key(adata, key, tool)
    if adata.isbacked and (copy or adata.is_view):
        raise ValueError(
            "A result cannot be stored in a copy or a view of a backed AnnData. Pass the whole of it with "
            "`copy=False`, or open the file with `anndata.experimental.read_lazy`."
        )


def open_counts(
    adata: AnnData, slot: str, *, mask_var: Any = None, allow_fractional: bool = False, n_jobs: int | None = None
) -> Counts:
    """Open one matrix, through the genes used."""
    check_n_jobs(n_jobs)
    matrix = slots.get(adata, slot)
    if matrix is None:
        missing = "`adata.X` is None" if slot == slots.X else f"There is no layer {slots.layer_of(slot)!r}"
        raise ValueError(f"{missing}. {slots.advise(adata, slot)}")
    origin = record.normalized_slots(adata).get(slot)
    if origin is not None and not _counts_were_put_back(adata, matrix, origin):
        raise ValueError(
            f"{slots.describe(slot)} is already normalized. Its counts were left in {slots.describe(origin)}: pass "
            f"`layer={slots.layer_of(origin)!r}` to start from them."
        )
    return Counts(
        matrix,
        genes_used(adata, mask_var),
        allow_fractional=allow_fractional,
        n_jobs=n_jobs,
        names=(adata.obs_names, adata.var_names),
        advice=partial(slots.advise, adata, slot),
    )


def recorded_counts(
    adata: AnnData,
    layer: str | None,
    key: str = "wrench",
    *,
    mask_var: Any = None,
    allow_fractional: bool = False,
    n_jobs: int | None = None,
) -> Counts:
    """Open `layer` or, by default, the counts and genes that the factors under `key` came from, wherever they are."""
    check_anndata(adata)
    entry = adata.uns[key] if record.is_record(adata.uns.get(key)) else {}
    slot = slots.of_layer(layer)
    if layer is None:
        for candidate in (entry.get("counts"), record.normalized_slots(adata).get(slots.X)):
            if candidate is not None and slots.get(adata, candidate) is not None:
                slot = candidate
                break
    params = entry.get("params", {})
    if mask_var is None and params.get("explicit_genes"):
        name = f"{key}_used"
        mask_var = column(adata.var, name, "var") if name in adata.var.columns else np.ones(adata.n_vars, bool)
    allow_fractional = allow_fractional or (slot == entry.get("counts") and bool(params.get("allow_fractional")))
    return open_counts(adata, slot, mask_var=mask_var, allow_fractional=allow_fractional, n_jobs=n_jobs)


def _counts_were_put_back(adata: AnnData, matrix: Any, origin: str) -> bool:
    counts = slots.get(adata, origin)
    if counts is None:
        return slots.looks_like_counts(matrix)
    return slots.same_values(matrix, counts) or (slots.looks_like_counts(matrix) and not slots.derives(matrix, counts))
