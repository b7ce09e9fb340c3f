"""The matrices of an AnnData, addressed as "X", "layers/<name>" or "raw"."""

from __future__ import annotations

from typing import Any

import numpy as np
import scipy.sparse as sp
from anndata import AnnData

from ..._counts import is_lazy, is_on_disk, reading, sliceable
from ..._report import some

X = "X"
RAW = "raw"  # over the AnnData's own genes; never written
BACKUP_OF_X = "layers/counts"
BACKUP_SUFFIX = "_counts"
PEEKED_ROWS = 64
START_FROM_RAW = "The counts are in `adata.raw`: pass `use_raw=True` to start from them."


def of_layer(layer: str | None) -> str:
    """Address a layer, or X for None."""
    return X if layer is None else f"layers/{layer}"


def named(layer: str | None, use_raw: bool) -> str:
    """Address the matrix that a call's arguments point to."""
    if not isinstance(layer, str | None):
        raise TypeError(
            "`layer` takes one name. To divide several layers by one set of factors, call "
            "`sw.pp.normalize(adata, layer=name, size_factors=column)` for each."
        )
    if use_raw and layer is not None:
        raise ValueError(f"`use_raw=True` and `layer={layer!r}` both say where the counts are. Pass one of them.")
    return RAW if use_raw else of_layer(layer)


def layer_of(slot: str) -> str | None:
    """Invert `of_layer`."""
    return None if slot == X else slot.removeprefix("layers/")


def describe(slot: str) -> str:
    """Write a slot as users do."""
    return {X: "`adata.X`", RAW: "`adata.raw.X`"}.get(slot, f"`adata.layers[{layer_of(slot)!r}]`")


def choose(slot: str) -> str:
    """Say how a call is pointed at a slot."""
    return {X: "leave `layer=` out", RAW: "pass `use_raw=True`"}.get(slot, f"pass `layer={layer_of(slot)!r}`")


def free_name(adata: AnnData) -> str:
    """Suggest a name for a new layer."""
    names = ("normalized", *(f"normalized_{number}" for number in range(2, len(adata.layers) + 3)))
    return next(name for name in names if name not in adata.layers)


def backup_of(slot: str) -> str:
    """Name the slot to which `normalize` moves the counts of another."""
    return BACKUP_OF_X if slot == X else slot + BACKUP_SUFFIX


def home_of(slot: str) -> str | None:
    """Invert `backup_of`, if the name allows."""
    if slot in (BACKUP_OF_X, RAW):
        return X
    return slot.removesuffix(BACKUP_SUFFIX) if slot.endswith(BACKUP_SUFFIX) else None


def present(adata: AnnData) -> list[str]:
    """List the slots that hold a matrix."""
    own = [slot for slot in (X, *map(of_layer, layer_names(adata))) if get(adata, slot) is not None]
    return [*own, RAW] if _raw_is_readable(adata) else own


def layer_names(adata: AnnData) -> list[str]:
    """List the layers, without the None under which newer anndata keeps X."""
    return [name for name in adata.layers if name is not None]


def get(adata: AnnData, slot: str) -> Any:
    """Return the matrix, or None if there is none."""
    with reading():  # a backed AnnData looks X up in its file
        if slot == RAW:
            return _raw_matrix(adata) if _raw_is_readable(adata) else None
        return adata.X if slot == X else adata.layers.get(layer_of(slot))


def put(adata: AnnData, slot: str, matrix: Any) -> None:
    """Point a slot at a matrix or at none, leaving the buffers that were there as they are."""
    if slot == X:
        adata.X = matrix
    elif matrix is None:
        del adata.layers[layer_of(slot)]
    else:
        adata.layers[layer_of(slot)] = matrix


def columns_in_raw(adata: AnnData) -> np.ndarray | None:
    """Find the AnnData's own genes in `.raw`, if it has them all."""
    if adata.raw is None:
        return None
    names = adata.raw.var_names
    if names.equals(adata.var_names):
        return np.arange(adata.n_vars)
    return names.get_indexer(adata.var_names) if names.is_unique and adata.var_names.isin(names).all() else None


def _raw_is_readable(adata: AnnData) -> bool:
    if columns_in_raw(adata) is None:
        return False
    return adata.raw.var_names.equals(adata.var_names) or not is_on_disk(adata.raw.X)


def _raw_matrix(adata: AnnData) -> Any:
    return adata.raw.X if adata.raw.var_names.equals(adata.var_names) else adata.raw.X[:, columns_in_raw(adata)]


def why_missing(adata: AnnData, slot: str) -> str:
    """Say why `get` finds no matrix, and what to do."""
    if slot == RAW and adata.raw is not None:
        return (
            "`adata.raw` has other genes than `adata`, and is on disk, lacks some or repeats names. Start from it with "
            "`adata = adata.raw.to_adata()`."
        )
    missing = {X: "`adata.X` is None", RAW: "`adata.raw` is None"}.get(slot, f"There is no layer {layer_of(slot)!r}")
    return f"{missing}. {advise(adata, slot)}"


def peek(matrix: Any, n_rows: int = PEEKED_ROWS, *, first: bool = False) -> sp.csr_array:
    """Read a few rows, for advice and for what is true of a table as a whole. They never decide what is replaced."""
    spread = not (first or is_lazy(matrix) or is_on_disk(matrix))
    matrix = matrix.tocsr() if getattr(matrix, "format", "csr") not in ("csr", "csc") else matrix
    with reading():
        matrix = sliceable(matrix)
        rows = matrix[:: matrix.shape[0] // n_rows + 1] if spread else matrix[:n_rows]
        rows = rows.compute() if is_lazy(rows) else rows
    tidy = sp.csr_array(rows.astype(np.float64))
    tidy.sum_duplicates()
    tidy.eliminate_zeros()
    return tidy


def looks_like_counts(matrix: Any) -> bool:
    """Tell from a few rows whether the values are whole and not negative."""
    values = peek(matrix).data
    return bool(np.all((values >= 0) & (values == np.floor(values)) & np.isfinite(values)))


def counts_elsewhere(adata: AnnData, tried: str) -> list[str]:
    """List the other slots that seem to hold counts."""
    return [slot for slot in present(adata) if slot not in (tried, RAW) and looks_like_counts(get(adata, slot))]


def raw_holds_counts(adata: AnnData) -> bool:
    """Tell whether `.raw` seems to hold counts, as in files from CELLxGENE and Seurat."""
    return adata.raw is not None and looks_like_counts(adata.raw.X)


def advise(adata: AnnData, tried: str) -> str:
    """Say where else the counts may be."""
    others = counts_elsewhere(adata, tried)
    if layers := [layer_of(slot) for slot in others if slot != X]:
        return f"Choose the raw counts with `layer=`; these layers hold counts: {some(layers)}."
    if others:
        return f"`adata.X` holds counts: leave `{'use_raw' if tried == RAW else 'layer'}=` out."
    if tried != RAW and raw_holds_counts(adata):
        return START_FROM_RAW
    return "Put the raw counts in a layer and pass it as `layer=`; no layer holds counts now."
